<script lang="ts">
  import { untrack } from 'svelte';
  import { draft } from '$lib/draft/draft.svelte';
  import { same, type Tree } from '$lib/draft/tree';
  import EditorDialog from '$lib/editing/EditorDialog.svelte';
  import { complaint, splitWords } from '$lib/editing/fields';
  import More from '$lib/editing/More.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Field } from '$lib/ui';
  import { checkSettings, nameTaken, toPool, treeOf, trustSettings } from './form';
  import Inputs from './Inputs.svelte';
  import { putPool, type Pool } from './requests';

  /** Without an entry, it adds one. */
  let { entry, onclose }: { entry?: Pool; onclose: () => void } = $props();

  const LIMITS = ['max_pending', 'retries', 'connect_millis'];
  const original: Tree = untrack(() => entry?.pool ?? {});
  const task = new Task();
  let table = $state.raw(original);
  let health = $state.raw(treeOf(original.health));
  let addresses = $state('');
  const error = $derived(task.error);

  async function save() {
    const known = draft.document?.pools?.find(({ name }) => name === table.name);
    if (!entry && known) throw nameTaken();
    // As they are now: one may have been drained while this form was open.
    const backends = entry ? known?.backends : splitWords(addresses).map((address) => ({ address }));
    await putPool(toPool({ ...table, backends }, health));
  }
</script>

<EditorDialog
  title={entry ? `Pool ${entry.name}` : 'New pool'}
  action="Save to draft"
  dirty={!same(table, original) || !same(health, treeOf(original.health)) || addresses !== ''}
  readonly={!session.can('config:write')}
  wide
  {task}
  {save}
  {onclose}
>
  <Inputs section="pools" keys={[...(entry ? [] : ['name']), 'method']} bind:table {error} />
  {#if !entry}
    <Field label="Backends" hint="One on each line, like 192.0.2.11:80." error={complaint(error, 'backends')}>
      <textarea rows="3" spellcheck="false" bind:value={addresses}></textarea>
    </Field>
  {/if}
  <Inputs section="pools.health" keys={checkSettings(health)} bind:table={health} {error} />
  <Inputs section="pools" keys={['proxy_protocol', 'tls', ...trustSettings(table, health)]} bind:table {error} />
  <More summary="Limits and retries" used={LIMITS.some((key) => key in original)}>
    <Inputs section="pools" keys={LIMITS} bind:table {error} />
  </More>
</EditorDialog>
