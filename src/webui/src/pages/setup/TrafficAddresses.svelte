<!-- On an appliance, traffic has ports of its own, which have no address at first. -->
<script lang="ts">
  import { api, ok } from '$lib/api';
  import Redirection from '$lib/appliance/Redirection.svelte';
  import Routes from '$lib/appliance/Routes.svelte';
  import SettingsForm from '$lib/appliance/SettingsForm.svelte';
  import TrafficPorts from '$lib/appliance/TrafficPorts.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { Loaded } from '$lib/ui';

  let { transparent }: { transparent: boolean } = $props();

  const system = new Resource(() => ok(api.GET('/api/v1/system')), { refreshSeconds: 5 });
</script>

<div class="stack">
  <div>
    <h3>Addresses for traffic</h3>
    <p class="muted">
      Traffic never uses the console’s port. Give another port an address, and add a route to the origins.
    </p>
  </div>
  <Loaded resource={system}>
    {#snippet children({ ports: present })}
      <SettingsForm trafficOnly>
        {#snippet children({ traffic }, error)}
          <TrafficPorts ports={traffic.ports} {present} {error} />
          <Routes routes={traffic.routes} path="traffic.routes" {error} />
        {/snippet}
      </SettingsForm>
    {/snippet}
  </Loaded>
  {#if transparent}<Redirection />{/if}
</div>

<style>
  .stack {
    --behind: var(--surface);
  }
</style>
