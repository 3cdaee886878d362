<script lang="ts">
  import { api, ok } from '$lib/api';
  import { appliance } from '$lib/appliance/appliance.svelte';
  import OnAppliance from '$lib/appliance/OnAppliance.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { Page, Tabs } from '$lib/ui';
  import Certificate from './Certificate.svelte';
  import Management from './Management.svelte';
  import Overview from './Overview.svelte';
  import Traffic from './Traffic.svelte';

  const tabs = [
    { id: 'overview', label: 'Overview' },
    { id: 'management', label: 'Management' },
    { id: 'traffic', label: 'Traffic' },
    { id: 'certificate', label: 'Certificate' },
  ];
  const resource = new Resource(() => ok(api.GET('/api/v1/system')), { refreshSeconds: 5 });
</script>

<div class="narrow">
  <Page title="Appliance" description="The box itself: its addresses, clock and power. Changes here skip the draft.">
    <OnAppliance {resource} otherwise="Set its addresses, clock and firewall with the host’s own tools.">
      {#snippet children(system)}
        <Tabs param="tab" {tabs}>
          {#snippet children(tab)}
            {#if tab === 'management'}
              <Management {system} />
            {:else if tab === 'traffic'}
              <Traffic {system} />
            {:else if tab === 'certificate'}
              <Certificate />
            {:else}
              <Overview {system} onchange={resource.reload} />
            {/if}
          {/snippet}
        </Tabs>
      {/snippet}
    </OnAppliance>
    {#if appliance.present === false}<Certificate />{/if}
  </Page>
</div>

<style>
  .narrow {
    max-width: 60rem;
  }
</style>
