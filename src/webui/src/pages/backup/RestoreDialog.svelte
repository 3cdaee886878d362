<script lang="ts">
  import { api, ok, upload, type Schemas } from '$lib/api';
  import { draft } from '$lib/draft/draft.svelte';
  import { bytes, time } from '$lib/format';
  import { status } from '$lib/status.svelte';
  import { Task } from '$lib/task.svelte';
  import { Checkbox, Field, Progress } from '$lib/ui';
  import FormDialog from '$lib/ui/FormDialog.svelte';
  import PortMap from './PortMap.svelte';
  import { PortMapping } from './portMapping.svelte';

  interface Props {
    source: File | Schemas['Backup'];
    onrestored: (result: Schemas['Restored']) => void;
    onclose: () => void;
  }
  let { source, onrestored, onclose }: Props = $props();

  const CONFIRM_SECONDS = 300;
  const task = new Task();
  const mapping = new PortMapping();
  let passphrase = $state('');
  let configuration = $state(true);
  let allowSensitive = $state(false);
  let mustConfirm = $state(false);
  let sent = $state(0);

  // The API's refusals name its parameters, so these say which box to tick.
  const ADVICE: Record<string, string> = {
    sensitive: 'To go ahead, tick “Allow plaintext outputs and weaker protection”.',
    locks_out: 'To go ahead, tick “Revert unless I confirm”, and confirm from an address that the backup admits.',
  };
  const advice = $derived(ADVICE[task.error?.code ?? '']);

  function send(): Promise<Schemas['Restored']> {
    const choices = {
      configuration,
      allow_sensitive: allowSensitive,
      ...(mustConfirm && { confirm_seconds: CONFIRM_SECONDS }),
    };
    sent = source instanceof File ? 0 : 1;
    if (!(source instanceof File)) {
      const params = { path: { name: source.name } };
      return ok(
        api.POST('/api/v1/backups/{name}/restore', {
          params,
          body: { ...choices, passphrase, port_map: configuration ? mapping.map : undefined },
        }),
      );
    }
    const query = new URLSearchParams(
      Object.entries({ ...choices, ...(configuration && mapping.query) }).map(([key, value]) => [key, String(value)]),
    );
    return upload('POST', `/api/v1/backups/restore?${query}`, source, {
      headers: { 'X-Margay-Passphrase': encodeURIComponent(passphrase) },
      onProgress: (fraction) => (sent = fraction),
    });
  }

  async function restore() {
    onrestored(await mapping.during(send()));
    void draft.reload();
    void status.reload();
  }
</script>

<FormDialog title="Restore a backup" action="Restore" danger {task} handles="ports_differ" submit={restore} {onclose}>
  <p>
    {#if source instanceof File}
      <strong>{source.name}</strong> ({bytes(source.size)})
    {:else}
      The backup of <strong>{time(source.created_at)}</strong>
    {/if}
    replaces the log's settings. Missing CAs are added, and missing users and SIEM destinations come back disabled.
  </p>
  <Field label="Passphrase">
    <input type="password" required minlength="12" autocomplete="off" bind:value={passphrase} />
  </Field>
  <Checkbox
    label="Restore the configuration"
    hint="It takes effect as a new revision, which you can roll back."
    bind:checked={configuration}
  />
  {#if configuration}
    <Checkbox
      label="Allow plaintext outputs and weaker protection"
      hint="Otherwise a mirror that is off stays off, and a backup that weakens a protected list or a test is refused."
      bind:checked={allowSensitive}
    />
    <Checkbox
      label="Revert unless I confirm"
      hint="The configuration reverts after five minutes, in case it shuts you out."
      bind:checked={mustConfirm}
    />
    <PortMap {mapping} />
  {/if}
  {#if task.busy}
    <div class="stack" role="status">
      {#if source instanceof File}<Progress value={sent} />{/if}
      <p class="muted">{sent < 1 ? 'Uploading…' : 'Checking and restoring. With logs, this can take minutes.'}</p>
    </div>
  {:else if advice}
    <p><strong>{advice}</strong></p>
  {/if}
</FormDialog>
