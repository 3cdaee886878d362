<!-- Where an upgrade stands: fallen back, on trial, or waiting for its reboot. -->
<script lang="ts">
  import { api, ok } from '$lib/api';
  import { shutDown } from '$lib/appliance/power.svelte';
  import type { Firmware } from '$lib/appliance/types';
  import { session } from '$lib/session.svelte';
  import { status } from '$lib/status.svelte';
  import { showError } from '$lib/toast.svelte';
  import { Button, Notice, Time } from '$lib/ui';
  import { dismissNotice } from '../appliance/notices';

  let { firmware, onchange }: { firmware: Firmware; onchange: () => unknown } = $props();

  const FALLBACK = 'firmware_fallback';
  const running = $derived(firmware.slots.find(({ name }) => name === firmware.running)?.version);
  const other = $derived(firmware.slots.find(({ name }) => name !== firmware.running));
  const alarm = $derived(status.alarms.find(({ kind }) => kind === FALLBACK));

  const rollBack = () => ok(api.POST('/api/v1/firmware/rollback'));

  const rebootIntoTrial = () =>
    shutDown('reboot', {
      title: `Reboot into ${other?.version}?`,
      body: `No traffic passes until the box is back. If the release fails its checks, the box returns to ${running} by itself.`,
      action: 'Reboot',
    });

  const giveUp = () =>
    shutDown(
      'reboot',
      {
        title: `Give up the trial of ${running}?`,
        body: `The box reboots into ${other?.version}. No traffic passes until it is back.`,
        action: 'Give up and reboot',
      },
      rollBack,
    );
</script>

{#if firmware.fallback && alarm}
  {@const { version, time } = firmware.fallback}
  <Notice tone="bad" title="{version ?? 'The new release'} was not kept">
    <p>{alarm.detail} <span class="muted">(<Time value={time} relative />)</span></p>
    <p>
      Settings, keys and logs are kept. If the power failed or someone rebooted during the trial, install the release
      again. Otherwise wait for a mended one, or watch the box’s screen or serial port during another try.
    </p>
    {#snippet actions()}
      {#if session.can('admin')}
        <Button size="small" onclick={() => dismissNotice(FALLBACK).catch(showError)}>Dismiss</Button>
      {/if}
    {/snippet}
  </Notice>
{/if}

{#if firmware.on_trial}
  <Notice tone="warn" title="{running} is on trial">
    The box confirms it once the API answers and a test flow is decrypted. If that fails, or at any reboot before then,
    it goes back to {other?.version}. You need do nothing.
    {#snippet actions()}
      {#if session.can('admin')}<Button onclick={giveUp}>Give up the trial</Button>{/if}
    {/snippet}
  </Notice>
{:else if other?.state === 'armed'}
  <Notice title="{other.version} is ready for its trial">
    It starts at the next reboot, whenever that is. Until then {running} goes on running.
    {#snippet actions()}
      {#if session.can('admin')}<Button onclick={() => rollBack().then(onchange, showError)}>Withdraw</Button><Button
          variant="primary"
          onclick={rebootIntoTrial}>Reboot into {other.version}</Button
        >{/if}
    {/snippet}
  </Notice>
{/if}
