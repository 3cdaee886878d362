<!-- An output or a loop of the draft, with the buttons that edit it. -->
<script lang="ts">
  import type { Schemas } from '$lib/api';
  import { confirm } from '$lib/confirm.svelte';
  import type { Tree } from '$lib/draft/tree';
  import DraftBadge from '$lib/editing/DraftBadge.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Badge, Button, ErrorNotice } from '$lib/ui';
  import OutputRow from './OutputRow.svelte';
  import { keep, put, remove, sectionOf, summary, tableOf, type Entry } from './outputs';

  interface Props {
    entry: Entry;
    /** A mirror's interface. */
    port?: Schemas['Port'] | null;
    /** A loop's place in the chain, from 0. */
    place?: number;
    onedit: () => void;
  }
  let { entry, port, place = 0, onedit }: Props = $props();

  const task = new Task();
  const table = $derived(tableOf(entry));
  const enabled = $derived(table.enabled ?? true);
  const output = $derived('output' in entry ? entry.output : undefined);
  const newHardware = $derived(
    port?.mac && port.tied_mac && ![port.tied_mac, output?.hardware_address].includes(port.mac) ? port.mac : undefined,
  );

  const change = (settings: Tree, position?: number) =>
    task.run(() => put(sectionOf(entry), { ...table, ...settings }, position), 'Saved to the draft');

  async function drop() {
    const question = { title: `Remove ${entry.name}?`, body: 'It goes on working until the draft is committed.' };
    if (!(await confirm({ ...question, action: 'Remove', danger: true }))) return;
    await task.run(() => remove(sectionOf(entry), entry.name), 'Removed from the draft');
  }
</script>

<OutputRow name={entry.name} summary={summary(entry)} status={entry.in_force}>
  {#snippet badges()}
    {#if output?.allow_plaintext && !output.tls}<Badge tone="warn">Unencrypted, by waiver</Badge>{/if}
    <DraftBadge state={entry.state} />
  {/snippet}
  {#if entry.used_by.length}
    <p class="muted">
      Named by
      {#each entry.used_by as rule, at (at)}{at ? ', ' : ''}<a href="/policy?rule={encodeURIComponent(rule)}">{rule}</a
        >{/each}
    </p>
  {/if}
  <ErrorNotice error={task.error} />
  {#snippet actions()}
    {#if !session.can('config:write')}
      <Button size="small" onclick={onedit}>Settings</Button>
    {:else if entry.state === 'removed'}
      <Button size="small" onclick={() => task.run(() => keep(entry), 'Saved to the draft')}>Keep it</Button>
    {:else}
      {#if newHardware}
        <Button size="small" onclick={() => change({ hardware_address: newHardware })}>Accept {newHardware}</Button>
      {/if}
      <Button size="small" onclick={onedit}>Edit</Button>
      <Button size="small" variant="ghost" onclick={() => change({ enabled: !enabled })}>
        Switch {enabled ? 'off' : 'on'}
      </Button>
      {#if place > 0}<Button size="small" variant="ghost" onclick={() => change({}, place)}>Move earlier</Button>{/if}
      <Button size="small" variant="ghost" onclick={drop}>Remove</Button>
    {/if}
  {/snippet}
</OutputRow>
