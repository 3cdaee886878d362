<script lang="ts">
  import { untrack } from 'svelte';
  import { api, ok, type Schemas } from '$lib/api';
  import { Task } from '$lib/task.svelte';
  import { Checkbox, Field } from '$lib/ui';
  import FormDialog from '$lib/ui/FormDialog.svelte';
  import PemField from '$lib/ui/PemField.svelte';
  import { FEED_NAMES, FEEDS, KINDS, type Destination } from './kinds';

  let { existing, onsaved, onclose }: { existing?: Destination; onsaved: () => void; onclose: () => void } = $props();

  const before = untrack(() => existing);
  const form = $state({
    name: before?.name ?? '',
    kind: before?.kind ?? 'syslog',
    url: before?.url ?? '',
    format: before?.format ?? 'json',
    index: before?.index ?? '',
    username: before?.username ?? '',
    mechanism: before?.mechanism ?? 'scram-sha-512',
    secret: '',
    ca: before?.ca ?? '',
    client_certificate: before?.client_certificate ?? '',
    client_key: '',
    feeds: Object.fromEntries(FEED_NAMES.map((feed) => [feed, before?.feeds?.includes(feed) ?? true])) as Record<
      Schemas['FeedName'],
      boolean
    >,
    fromOldest: false,
    forgetSecret: false,
  });
  const task = new Task();
  const errors = $derived(task.error?.fields ?? {});
  const isSyslog = $derived(form.kind === 'syslog');
  const isSearch = $derived(form.kind === 'elasticsearch');
  const isKafka = $derived(form.kind === 'kafka');
  const username = $derived(((isSearch || isKafka) && form.username) || null);
  const takesSecret = $derived(isKafka ? Boolean(username) : !isSyslog);
  const secretLabel = $derived(username ? 'Password' : isSearch ? 'API key' : 'HTTP Event Collector token');
  const keptHint = 'Left empty, the stored one is kept, unless the kind, address, CA, user name or mechanism changes.';

  let showsCertificates = $state(Boolean(before?.ca || before?.client_certificate));
  $effect(() => {
    if (errors.ca || errors.client_certificate || errors.client_key) showsCertificates = true;
  });

  function input(): Schemas['DestinationInput'] {
    const url = form.url.trim();
    return {
      name: form.name.trim(),
      kind: form.kind,
      url: url.includes('://') ? url : `${isSyslog || isKafka ? 'tls' : 'https'}://${url}`,
      enabled: before?.enabled ?? true,
      feeds: FEED_NAMES.filter((feed) => form.feeds[feed]),
      start: form.fromOldest ? 'oldest' : 'now',
      format: isSyslog ? form.format : 'json',
      index: (!isSyslog && form.index.trim()) || null,
      username,
      mechanism: isKafka && username ? form.mechanism : null,
      secret: takesSecret ? form.secret || (isSearch && form.forgetSecret ? '' : null) : null,
      ca: form.ca.trim() || null,
      client_certificate: form.client_certificate.trim() || null,
      client_key: form.client_key.trim() || null,
    };
  }

  async function save() {
    const body = input();
    if (before) await ok(api.PUT('/api/v1/destinations/{id}', { params: { path: { id: before.id } }, body }));
    else await ok(api.POST('/api/v1/destinations', { body }));
    onsaved();
  }
</script>

<FormDialog
  title={before ? `Edit ${before.name}` : 'Add a destination'}
  action="Save"
  done="Destination saved"
  {task}
  submit={save}
  {onclose}
>
  <Field label="Name" error={errors.name}><input required maxlength="128" bind:value={form.name} /></Field>
  <Field label="Kind">
    <select bind:value={form.kind}>
      {#each Object.entries(KINDS) as [kind, { label }] (kind)}<option value={kind}>{label}</option>{/each}
    </select>
  </Field>
  <Field label="Address" error={errors.url}>
    <input required spellcheck="false" placeholder={KINDS[form.kind].example} bind:value={form.url} />
  </Field>
  {#if isSyslog}
    <Field label="Format">
      <select bind:value={form.format}>
        <option value="json">JSON (Elastic Common Schema)</option>
        <option value="cef">CEF (Common Event Format)</option>
      </select>
    </Field>
  {:else}
    {#if isSearch || isKafka}
      <Field
        label="User name"
        hint="Leave it empty to use {isKafka ? 'a client certificate' : 'an API key'}."
        error={errors.username}
      >
        <input autocomplete="off" bind:value={form.username} />
      </Field>
    {/if}
    {#if isKafka && username}
      <Field label="SASL mechanism" error={errors.mechanism}>
        <select bind:value={form.mechanism}>
          <option value="scram-sha-512">SCRAM-SHA-512</option>
          <option value="scram-sha-256">SCRAM-SHA-256</option>
          <option value="plain">PLAIN</option>
        </select>
      </Field>
    {/if}
    {#if takesSecret}
      <Field label={secretLabel} hint={before?.has_secret ? keptHint : undefined} error={errors.secret}>
        <input type="password" autocomplete="new-password" bind:value={form.secret} />
      </Field>
    {/if}
    {#if isSearch && before?.has_secret && !form.secret}
      <Checkbox label="Remove the stored credential" bind:checked={form.forgetSecret} />
    {/if}
    <Field
      label={isKafka ? 'Topic prefix' : isSearch ? 'Index prefix' : 'Index'}
      hint={isSearch || isKafka
        ? `Flows go to ${form.index || 'margay'}-flows.`
        : "Left empty, the token's default index."}
      error={errors.index && 'Use lower-case letters, digits, and _ . - after the first.'}
    >
      <input bind:value={form.index} />
    </Field>
  {/if}
  <fieldset class="stack">
    <legend>What to send</legend>
    <div class="row">
      {#each FEED_NAMES as feed (feed)}<Checkbox label={FEEDS[feed]} bind:checked={form.feeds[feed]} />{/each}
    </div>
    <Checkbox
      label="Also send what is already logged"
      hint="Otherwise a newly chosen feed starts from now."
      bind:checked={form.fromOldest}
    />
  </fieldset>
  <details bind:open={showsCertificates}>
    <summary>Certificates</summary>
    <div class="stack">
      <PemField label="Trusted CA" hint="Left empty, the system's roots." error={errors.ca} bind:value={form.ca} />
      <PemField
        label="Client certificate"
        hint="If the destination asks for one."
        error={errors.client_certificate}
        bind:value={form.client_certificate}
      />
      <PemField
        label="Client key"
        kind="PRIVATE KEY"
        hint={before?.client_certificate ? 'Left empty, the stored one is kept.' : undefined}
        error={errors.client_key}
        bind:value={form.client_key}
      />
    </div>
  </details>
</FormDialog>
