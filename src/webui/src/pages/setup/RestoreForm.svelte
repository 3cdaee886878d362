<script lang="ts">
  import type { Snippet } from 'svelte';
  import { upload, type Schemas } from '$lib/api';
  import { time } from '$lib/format';
  import { Task } from '$lib/task.svelte';
  import { Button, Checkbox, ErrorNotice, Field, FilePicker, Notice, Progress } from '$lib/ui';
  import PortMap from '../backup/PortMap.svelte';
  import { PortMapping } from '../backup/portMapping.svelte';
  import Warnings from '../ca/Warnings.svelte';

  let { code, codeField }: { code: string; codeField: Snippet<[string | undefined]> } = $props();

  const task = new Task();
  let file = $state.raw<File>();
  let mapping = $state.raw(new PortMapping());
  let passphrase = $state('');
  let configuration = $state(true);
  let sensitive = $state(false);
  let sent = $state(0);
  let restored = $state.raw<Schemas['Restored']>();

  function submit(event: SubmitEvent) {
    event.preventDefault();
    void task.run(async () => {
      if (!file) return;
      const headers = {
        'X-Margay-Setup-Code': code.replace(/[^!-~]/g, ''),
        'X-Margay-Passphrase': encodeURIComponent(passphrase),
      };
      const choices = { configuration: String(configuration), allow_sensitive: String(sensitive) };
      const path = `/api/v1/setup/restore?${new URLSearchParams({ ...choices, ...(configuration && mapping.query) })}`;
      const onProgress = (done: number) => (sent = done);
      restored = await mapping.during(upload<Schemas['Restored']>('POST', path, file, { headers, onProgress }));
    });
  }

  function choose(picked: File) {
    file = picked;
    mapping = new PortMapping();
  }
</script>

{#if restored}
  <Notice tone="good" title="The backup is restored">
    It was made on {restored.node}, {time(restored.created_at)}. Sign in with one of that box’s accounts.
  </Notice>
  <Warnings warnings={restored.warnings} />
  <div class="row"><Button variant="primary" onclick={() => location.assign('/')}>Sign in</Button></div>
{:else}
  <form class="stack" onsubmit={submit}>
    {@render codeField(task.error?.code === 'wrong_code' ? task.error.message : undefined)}
    <FilePicker label="Backup file" onfile={choose} />
    <Field label="Passphrase of the backup">
      <input type="password" required autocomplete="off" bind:value={passphrase} />
    </Field>
    <Checkbox
      label="Restore the configuration too"
      hint="Leave it out if it names addresses that this box lacks."
      bind:checked={configuration}
    />
    <Checkbox
      label="Allow outputs of decrypted traffic, and weaker protections"
      hint="Without this, a mirror in the backup stays off."
      bind:checked={sensitive}
    />
    {#if configuration}<PortMap {mapping} />{/if}
    {#if task.busy}<Progress value={sent} />{/if}
    {#if task.error && !['wrong_code', 'ports_differ'].includes(task.error.code)}<ErrorNotice error={task.error} />{/if}
    <div class="row"><Button type="submit" variant="primary" busy={task.busy} disabled={!file}>Restore</Button></div>
  </form>
{/if}
