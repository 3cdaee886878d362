<!-- Waits for a box that reboots or is off. It then loads the console afresh, as the release may be another. -->
<script lang="ts">
  import { duration } from '$lib/format';
  import { Button, Dialog, Notice, Steps } from '$lib/ui';
  import { power, probe, type Absence } from './power.svelte';

  let { absence }: { absence: Absence } = $props();

  const LONG_SECONDS = 300;
  const rebooting = $derived(absence.kind === 'reboot');
  let away = $state(false);
  let waited = $state(0);

  $effect(() => {
    const started = performance.now();
    let asking = false;
    const timer = setInterval(async () => {
      waited = Math.round((performance.now() - started) / 1000);
      if (asking) return;
      asking = true;
      const state = await probe(absence);
      if (state === 'back') return location.reload();
      away = state === 'away';
      asking = false;
    }, 1000);
    return () => clearInterval(timer);
  });

  const close = () => (power.absence = undefined);
</script>

<Dialog open title={rebooting ? 'Rebooting' : 'Powering off'} onclose={close}>
  <Steps steps={rebooting ? ['Shutting down', 'Starting', 'Back'] : ['Shutting down', 'Off']} current={Number(away)} />
  <p role="status">
    {#if !away}
      The box is ending its connections and saving its state.
    {:else if rebooting}
      The box does not answer yet. This page reloads as soon as it does.
    {:else}
      The box no longer answers. Unplug it only once its lights are off. This page reloads if it is switched on again.
    {/if}
  </p>
  {#if rebooting}
    <p class="muted">Waiting for {duration(waited)}</p>
    {#if waited > LONG_SECONDS}
      <Notice tone="warn" title="This is taking long">
        A release that fails its trial needs a second boot to fall back. With DHCP the box may have another address,
        which its screen and its serial port show.
      </Notice>
    {/if}
  {/if}
  {#snippet footer()}<Button onclick={close}>Stop waiting</Button>{/snippet}
</Dialog>
