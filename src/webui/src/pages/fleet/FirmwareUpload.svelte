<script lang="ts" module>
  import { Install } from '../firmware/installation.svelte';

  const choices = $state({ drainMinutes: 10, allowsDowngrade: false });
  const install = new Install((agreed) => {
    const drain = Math.round(choices.drainMinutes * 60);
    return `/api/v1/fleet/firmware?allow_downgrade=${agreed || choices.allowsDowngrade}&drain_seconds=${drain}`;
  });
</script>

<script lang="ts">
  import { confirm } from '$lib/confirm.svelte';
  import More from '$lib/editing/More.svelte';
  import { percent } from '$lib/format';
  import { Button, Checkbox, Field, FilePicker, Notice, Progress } from '$lib/ui';
  import { explain } from '../firmware/refusals';

  let { onstart }: { onstart: () => unknown } = $props();

  async function submit(event: SubmitEvent) {
    event.preventDefault();
    const body =
      'One after another, each node drains, installs it, reboots, tests itself and rejoins. A failure stops it.';
    if (!(await confirm({ title: 'Upgrade every node?', body, action: 'Start the upgrade' }))) return;
    await install.start();
    onstart();
  }
</script>

<More summary="Upgrade the firmware of every node" used={!!install.file}>
  {#if install.sent !== undefined}
    <Progress label="Sending" value={install.sent} />
    <div class="row">
      <span class="muted">{install.sent < 1 ? `Sending: ${percent(install.sent)}` : 'Storing it in the database'}</span>
      {#if install.sent < 1}<Button size="small" onclick={() => install.cancel()}>Cancel</Button>{/if}
    </div>
  {:else}
    <form class="stack" onsubmit={submit}>
      <FilePicker label="Firmware bundle (.mfw)" chosen={install.file} onfile={(file) => install.choose(file)} />
      <Field label="Minutes that a node waits for its open flows" hint="Those that last longer are cut by the reboot.">
        <input type="number" required min="0" max="1440" bind:value={choices.drainMinutes} />
      </Field>
      <Checkbox label="Allow an older release" bind:checked={choices.allowsDowngrade} />
      {#if install.error}
        {@const { title, advice } = explain(install.error)}
        <Notice tone="bad" {title}>
          <p>{advice}</p>
          <p class="muted">{install.error.message}</p>
        </Notice>
      {/if}
      <div class="row"><Button type="submit" variant="primary" disabled={!install.file}>Upgrade</Button></div>
    </form>
  {/if}
</More>

<style>
  form {
    max-width: 36rem;
  }
</style>
