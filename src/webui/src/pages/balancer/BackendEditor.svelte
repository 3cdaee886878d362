<script lang="ts">
  import { untrack } from 'svelte';
  import type { Schemas } from '$lib/api';
  import { draft } from '$lib/draft/draft.svelte';
  import { same, type Tree } from '$lib/draft/tree';
  import EditorDialog from '$lib/editing/EditorDialog.svelte';
  import { sparse } from '$lib/editing/fields';
  import { Task } from '$lib/task.svelte';
  import { sameAddress } from './backends';
  import { nameTaken } from './form';
  import Inputs from './Inputs.svelte';
  import { putBackend } from './requests';

  interface Props {
    pool: string;
    /** Without one, it adds one. */
    backend?: Schemas['Backend'];
    isDirect: boolean;
    onclose: () => void;
  }
  let { pool, backend, isDirect, onclose }: Props = $props();

  const original: Tree = untrack(() => backend ?? {});
  const task = new Task();
  let table = $state.raw(original);
  const keys = $derived([
    ...(backend ? [] : ['address', 'state']),
    'weight',
    ...(isDirect || original.mac ? ['mac'] : []),
    'emergency',
  ]);

  async function save() {
    const backends = draft.document?.pools?.find(({ name }) => name === pool)?.backends;
    const known = backends?.find(({ address }) => sameAddress(address, String(table.address)));
    if (!backend && known) throw nameTaken('address');
    // It may have been drained while this form was open.
    await putBackend(pool, sparse(known ? { ...table, state: known.state } : table));
  }
</script>

<EditorDialog
  title={backend ? `Backend ${backend.address}` : `New backend in ${pool}`}
  action="Save to draft"
  dirty={!same(table, original)}
  {task}
  {save}
  {onclose}
>
  <Inputs section="pools.backends" {keys} bind:table error={task.error} />
</EditorDialog>
