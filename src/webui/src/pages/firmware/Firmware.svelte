<script lang="ts">
  import { api, ok } from '$lib/api';
  import OnAppliance from '$lib/appliance/OnAppliance.svelte';
  import { shutDown } from '$lib/appliance/power.svelte';
  import type { Slot } from '$lib/appliance/types';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { Resource, whileVisible } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Button, Card, Facts, Notice, Page } from '$lib/ui';
  import { install } from './installation.svelte';
  import Install from './Install.svelte';
  import SlotCard from './SlotCard.svelte';
  import Standing from './Standing.svelte';

  const resource = new Resource(() => ok(api.GET('/api/v1/firmware')), { refreshSeconds: 3 });
  const installing = $derived(install.sent !== undefined || !!resource.data?.progress);

  $effect(() => (installing ? whileVisible(0.5, resource.refresh) : undefined));

  const rollBack = ({ version }: Slot) =>
    shutDown(
      'reboot',
      {
        title: `Roll back to ${version}?`,
        body: 'The box reboots and gives that release a trial, like a new one. No traffic passes until it is back.',
        action: 'Roll back and reboot',
      },
      () => ok(api.POST('/api/v1/firmware/rollback')),
    ).then(resource.reload);
</script>

<div class="narrow">
  <Page title="Firmware" description="The box holds two releases. If a new one fails, it goes back by itself.">
    <OnAppliance {resource} otherwise="Upgrade it in the way that you installed it.">
      {#snippet children(firmware)}
        {#if fleet.member}<Notice
            >This page is about this node alone. A <a href="/fleet?tab=rollouts">rollout</a> upgrades all of them in turn.</Notice
          >{/if}
        {#if !installing}<Standing {firmware} onchange={resource.reload} />{/if}
        <div class="grid">
          {#each firmware.slots as held (held.name)}
            <SlotCard {held} running={held.name === firmware.running}>
              {#if held.state === 'previous' && !firmware.on_trial && !installing && session.can('admin')}
                <div class="row"><Button size="small" onclick={() => rollBack(held)}>Roll back to it</Button></div>
              {/if}
            </SlotCard>
          {/each}
        </div>
        {#if session.can('admin')}<Install {firmware} onchange={resource.reload} />{/if}
        <Card title="What this box accepts">
          <Facts
            items={[
              ['Platform', firmware.platform],
              ['Signing keys', firmware.trusted_keys.join('\n')],
            ]}
          />
        </Card>
      {/snippet}
    </OnAppliance>
  </Page>
</div>

<style>
  .narrow {
    max-width: 60rem;
  }
</style>
