<script lang="ts">
  import { api, ok } from '$lib/api';
  import { confirm } from '$lib/confirm.svelte';
  import { complaint } from '$lib/editing/fields';
  import { ago, time } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, ErrorNotice, Facts, Field, Loaded, Notice } from '$lib/ui';
  import FormDialog from '$lib/ui/FormDialog.svelte';
  import PemField from '$lib/ui/PemField.svelte';
  import { fingerprint } from '../ca/authority';

  const PATH = '/api/v1/system/certificate';
  const served = new Resource(() => ok(api.GET(PATH)));
  const replacing = new Task();
  const removing = new Task();
  let form = $state<{ certificate: string; key: string; passphrase: string }>();
  let changed = $state(false);

  function open() {
    replacing.error = undefined;
    form = { certificate: '', key: '', passphrase: '' };
  }

  // From the answer, since the browser may refuse the next connection until the page is reloaded.
  function show(now: typeof served.data) {
    served.data = now;
    changed = true;
  }

  async function replace() {
    if (form) show(await ok(api.PUT(PATH, { body: { ...form, passphrase: form.passphrase || null } })));
  }

  async function remove() {
    const body = 'Your certificate and its key are deleted from the box, and browsers warn again.';
    if (!(await confirm({ title: 'Go back to the box’s own certificate?', body, action: 'Go back', danger: true })))
      return;
    await removing.run(async () => show(await ok(api.DELETE(PATH))));
  }
</script>

<Card
  title="The console’s certificate"
  description="For this console and the API. Traffic is signed by the CA instead."
>
  <Loaded resource={served}>
    {#snippet children({ uploaded, names, chain: [leaf] })}
      {#if changed}
        <Notice tone="good" title="This certificate is served from now on">
          If the console loses its connection, reload the page. The browser may then ask about the certificate.
        </Notice>
      {/if}
      {#if leaf.expired}<Notice tone="warn" title="It has expired">Browsers warn until you replace it.</Notice>{/if}
      <Facts
        items={[
          ['Origin', uploaded ? 'Uploaded' : 'Made by this box, so browsers warn'],
          ['For', names.join(', ')],
          ['Issued by', leaf.self_issued ? 'Itself' : leaf.issuer],
          ['Valid until', `${time(leaf.not_after)} (${ago(leaf.not_after)})`],
          ['Key', leaf.key],
          ['SHA-256', fingerprint(leaf.sha256)],
        ]}
      />
      <ErrorNotice error={removing.error} />
      {#if session.can('admin')}
        <div class="row">
          <Button onclick={open}>Upload a certificate</Button>
          {#if uploaded}<Button variant="ghost" busy={removing.busy} onclick={remove}>Use the box’s own</Button>{/if}
        </div>
      {/if}
    {/snippet}
  </Loaded>
</Card>

{#if form}
  <FormDialog
    title="Upload a certificate"
    action="Use it"
    task={replacing}
    submit={replace}
    onclose={() => (form = undefined)}
  >
    <PemField label="Certificate" hint="With its issuers, in any order." bind:value={form.certificate} />
    <PemField label="Private key" kind="PRIVATE KEY" hint="Unless it is with the certificate." bind:value={form.key} />
    {#if form.passphrase || `${form.key}${form.certificate}`.includes('ENCRYPTED') || complaint(replacing.error, 'passphrase')}
      <Field label="Passphrase"><input type="password" autocomplete="off" bind:value={form.passphrase} /></Field>
    {/if}
  </FormDialog>
{/if}
