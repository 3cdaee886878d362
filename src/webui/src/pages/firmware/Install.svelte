<script lang="ts">
  import type { Firmware } from '$lib/appliance/types';
  import { bytes, percent } from '$lib/format';
  import { Button, Card, FilePicker, Notice, Progress, Steps } from '$lib/ui';
  import { install } from './installation.svelte';
  import { explain } from './refusals';

  let { firmware, onchange }: { firmware: Firmware; onchange: () => unknown } = $props();

  const STEPS = ['Sending', 'Checking', 'Arming'];
  const idle = $derived(firmware.slots.find(({ name }) => name !== firmware.running));
  const mine = $derived(install.sent !== undefined);

  /** The box's own account, which also covers an install from elsewhere. The browser knows more of the sending. */
  const stage = $derived.by(() => {
    const { phase, done = 0, total = 0 } = firmware.progress ?? {};
    const share = total ? done / total : 0;
    if (phase === 'arming') return { step: 2, share: 1, text: 'Arming one trial boot' };
    if (phase === 'checking') return { step: 1, share, text: `Reading it back from the disk: ${percent(share)}` };
    if (install.sent === 1) return { step: 0, share: 1, text: 'Sent. The box is writing the rest.' };
    const size = install.file?.size ?? 0;
    if (install.sent !== undefined) {
      return { step: 0, share: install.sent, text: `${bytes(install.sent * size)} of ${bytes(size)}` };
    }
    return phase && { step: 0, share, text: `${bytes(done)} of ${bytes(total)}, from another session` };
  });
</script>

<Card title="Install a release" description="It is written to the idle slot while traffic goes on.">
  {#if stage}
    <Steps steps={STEPS} current={stage.step} />
    <Progress label={STEPS[stage.step]} value={stage.share} />
    <div class="row ends">
      <span class="muted">{stage.text}</span>
      {#if mine && install.sent !== 1}<Button size="small" onclick={() => install.cancel()}>Cancel</Button>{/if}
    </div>
  {:else if firmware.on_trial}
    <p class="muted">Not during a trial: the other slot is the way back.</p>
  {:else}
    <FilePicker label="Firmware bundle (.mfw)" chosen={install.file} onfile={(file) => install.choose(file)} />
    {#if install.error}
      {@const { title, advice } = explain(install.error)}
      <Notice tone="bad" {title}>
        <p>{advice} The running release is untouched.</p>
        <p class="muted detail">{install.error.message}</p>
      </Notice>
    {/if}
    <div class="row">
      <Button
        variant={install.file ? 'primary' : 'secondary'}
        disabled={!install.file}
        onclick={() => install.start().then(onchange)}>Install</Button
      >
      {#if idle?.version}
        <span class="muted">This replaces {idle.version} in slot {idle.name.toUpperCase()}.</span>
      {/if}
    </div>
  {/if}
</Card>

<style>
  .ends {
    justify-content: space-between;
    font-variant-numeric: tabular-nums;
  }
  .detail {
    overflow-wrap: anywhere;
  }
</style>
