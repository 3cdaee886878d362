<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import More from '$lib/editing/More.svelte';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { Field, LinesInput } from '$lib/ui';
  import FormDialog from '$lib/ui/FormDialog.svelte';
  import Choices from '../ca/Choices.svelte';
  import KeyStoreFields, { KeyStoreChoice } from '../ca/KeyStoreFields.svelte';
  import KeyType from '../ca/KeyType.svelte';

  let { onstaged, onclose }: { onstaged: () => unknown; onclose: () => void } = $props();

  const SOURCES = [
    { id: 'own', label: 'Generate one', hint: `${fleet.data?.node} keeps its key.` },
    { id: 'external', label: 'Use your own PKI', hint: 'It signs a request of each node.' },
  ] as const;
  let source = $state<'own' | 'external'>('own');
  let name = $state('');
  let organisation = $state('');
  let algorithm = $state<Schemas['CsrOrder']['algorithm']>('p256');
  let days = $state(3653);
  let exclude = $state<string[]>([]);
  let nodeToken = $state('');
  let store = $state.raw(new KeyStoreChoice());

  async function stage() {
    const body = { organisation: organisation.trim() || null, algorithm, exclude, node_token: nodeToken || null };
    if (source === 'external') await ok(api.POST('/api/v1/fleet/ca/external', { body }));
    else {
      const root = { common_name: name.trim() || null, days, store: store.request() };
      await ok(api.POST('/api/v1/fleet/ca/generate', { body: { ...body, ...root } }));
    }
    onstaged();
  }
</script>

<FormDialog title="New root for the fleet" action="Stage it" submit={stage} {onclose}>
  <Choices legend="Where the root comes from" options={SOURCES} bind:value={source} />
  {#if source === 'own'}
    <Field label="Name" hint="Leave it empty for a unique one."><input maxlength="64" bind:value={name} /></Field>
  {/if}
  <Field label="Organisation (optional)"><input maxlength="64" bind:value={organisation} /></Field>
  <More summary="Keys, lifetime and excluded domains">
    <KeyType bind:value={algorithm} />
    <Field label="Domains that it can never sign for" hint="One a line. Their flows are bypassed.">
      <LinesInput bind:value={exclude} />
    </Field>
    <Field label="PKCS#11 token for the nodes’ keys (optional)" hint="Its label, which is the same on every node.">
      <input bind:value={nodeToken} />
    </Field>
    {#if source === 'own'}
      <Field label="Lifetime in days"><input type="number" required min="1" max="36525" bind:value={days} /></Field>
      <KeyStoreFields bind:choice={store} />
    {/if}
  </More>
</FormDialog>
