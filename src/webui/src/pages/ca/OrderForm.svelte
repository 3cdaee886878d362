<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import { Task } from '$lib/task.svelte';
  import { Button, ErrorNotice, Field, LinesInput } from '$lib/ui';
  import KeyStoreFields, { KeyStoreChoice } from './KeyStoreFields.svelte';
  import KeyType from './KeyType.svelte';

  let { way, ondone }: { way: 'generate' | 'csr'; ondone: (change: Schemas['CaChange']) => void } = $props();

  const task = new Task();
  let name = $state('');
  let organisation = $state('');
  let algorithm = $state<Schemas['CsrOrder']['algorithm']>('p256');
  let days = $state(3653);
  let exclude = $state<string[]>([]);
  let store = $state.raw(new KeyStoreChoice());

  function submit(event: SubmitEvent) {
    event.preventDefault();
    void task.run(async () => {
      const names = { common_name: name.trim() || null, organisation: organisation.trim() || null };
      const body = { ...names, algorithm, exclude, store: store.request() };
      const sent =
        way === 'csr'
          ? api.POST('/api/v1/ca/csr', { body })
          : api.POST('/api/v1/ca/generate', { body: { ...body, days } });
      ondone(await ok(sent));
    });
  }
</script>

<form class="stack" onsubmit={submit}>
  <Field label="Name" hint="Users see it as the issuer of every inspected site. Leave it empty for a unique one.">
    <input maxlength="64" bind:value={name} />
  </Field>
  <Field label="Organisation (optional)"><input maxlength="64" bind:value={organisation} /></Field>
  <details>
    <summary>Key, lifetime and excluded domains</summary>
    <div class="stack">
      <KeyType bind:value={algorithm} />
      {#if way === 'generate'}
        <Field label="Lifetime in days"><input type="number" required min="1" max="36525" bind:value={days} /></Field>
      {/if}
      <Field label="Domains that it can never sign for" hint="One a line. Their flows are bypassed.">
        <LinesInput bind:value={exclude} />
      </Field>
      <KeyStoreFields bind:choice={store} />
    </div>
  </details>
  {#if task.error}<ErrorNotice error={task.error} />{/if}
  <div class="row">
    <Button type="submit" variant="primary" busy={task.busy}>
      {way === 'csr' ? 'Create the request' : 'Generate the root'}
    </Button>
  </div>
</form>

<style>
  details > div {
    margin-top: var(--s3);
  }
</style>
