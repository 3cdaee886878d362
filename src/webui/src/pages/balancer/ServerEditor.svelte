<script lang="ts">
  import { untrack } from 'svelte';
  import { draft } from '$lib/draft/draft.svelte';
  import OutputChoice from '$lib/draft/OutputChoice.svelte';
  import { same, type Tree } from '$lib/draft/tree';
  import EditorDialog from '$lib/editing/EditorDialog.svelte';
  import { complaint } from '$lib/editing/fields';
  import More from '$lib/editing/More.svelte';
  import { session } from '$lib/session.svelte';
  import { itemsOf } from '$lib/settings/input';
  import { Task } from '$lib/task.svelte';
  import { Field } from '$lib/ui';
  import { handshakeSettings, kindSettings, nameTaken, toServer } from './form';
  import Inputs from './Inputs.svelte';
  import { putServer, type Server } from './requests';

  /** Without an entry, it adds one. */
  let { entry, onclose }: { entry?: Server; onclose: () => void } = $props();

  const section = 'virtual_servers';
  const pools = $derived(draft.document?.pools ?? []);
  const original: Tree = untrack(() => entry?.virtual_server ?? { pool: pools.at(-1)?.name, certificates: [{}] });
  const task = new Task();
  let table = $state.raw(original);
  const kind = $derived(table.kind ?? 'tls');
  const error = $derived(task.error);
  const protocols = $derived(
    itemsOf(table.protocols ?? ['tcp'])
      .toSorted()
      .join(),
  );

  const set = (key: string, value: unknown) => (table = { ...table, [key]: value });
  const uses = (keys: string[]) => keys.some((key) => key in original);

  async function save() {
    if (!entry && draft.document?.virtual_servers?.some(({ name }) => name === table.name)) throw nameTaken();
    await putServer(toServer(table));
  }
</script>

<EditorDialog
  title={entry ? `Virtual server ${entry.name}` : 'New virtual server'}
  action="Save to draft"
  dirty={!same(table, original)}
  readonly={!session.can('config:write')}
  wide
  {task}
  {save}
  {onclose}
>
  <Inputs {section} keys={[...(entry ? [] : ['name']), 'kind', 'listen']} bind:table {error}>
    <Field
      label="Pool"
      hint={kind === 'stream' ? 'An origin whose answers are cached.' : pools.length ? undefined : 'Add a pool first.'}
      error={complaint(error, 'pool')}
    >
      <select required={kind !== 'stream'} bind:value={() => table.pool ?? '', (to) => set('pool', to || undefined)}>
        <option value="">{kind === 'stream' ? 'None: serve a content folder' : 'Choose a pool'}</option>
        {#each pools as { name } (name)}<option value={name}>{name}</option>{/each}
      </select>
    </Field>
    {#if kind === 'dsr'}
      <Field label="Protocols">
        <select bind:value={() => protocols, (to) => set('protocols', to === 'tcp' ? undefined : to.split(','))}>
          <option value="tcp">TCP</option>
          <option value="udp">UDP</option>
          <option value="tcp,udp">TCP and UDP</option>
        </select>
      </Field>
    {/if}
  </Inputs>
  {#if kind !== 'tls'}<Inputs {section} keys={kindSettings(table)} bind:table {error} />{/if}
  {#if kind !== 'dsr'}
    <Inputs {section} keys={['certificates']} bind:table {error} />
    <More summary="The handshake" used={uses(handshakeSettings(original))}>
      <Inputs {section} keys={handshakeSettings(table)} bind:table {error} />
    </More>
  {/if}
  <More summary="Who may connect" used={uses(['allow', 'deny'])}>
    <Inputs {section} keys={['allow', 'deny']} bind:table {error} />
  </More>
  {#if kind === 'tls'}
    <More summary="Where the plaintext goes" used={uses(['outputs'])}>
      <p class="muted">Nowhere, unless you choose here. Only an administrator can commit a new output.</p>
      <OutputChoice bind:chosen={() => itemsOf(table.outputs).map(String), (to) => set('outputs', to)} />
    </More>
  {/if}
</EditorDialog>
