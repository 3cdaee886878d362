<script lang="ts">
  import { confirm } from '$lib/confirm.svelte';
  import DraftBadge from '$lib/editing/DraftBadge.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Badge, Button, Card, ErrorNotice, Table } from '$lib/ui';
  import BackendEditor from './BackendEditor.svelte';
  import BackendRow from './BackendRow.svelte';
  import { rowsOf, type Row } from './backends';
  import PoolEditor from './PoolEditor.svelte';
  import { askToRemove, putPool, remove, removeBackend, switchBackend, type BackendState, type Pool } from './requests';
  import { poolSummary, STATES } from './wording';

  /** `isDirect` is whether it serves direct server return. */
  let { entry, isDirect }: { entry: Pool; isDirect: boolean } = $props();

  const DONE = { active: 'is active', drain: 'gets no new connections', disabled: 'is disabled' };
  const task = new Task();
  const rows = $derived(rowsOf(entry));
  const editable = $derived(session.can('config:write') && entry.state !== 'removed');
  let editing = $state(false);
  let chosen = $state.raw<{ row?: Row }>();

  async function change({ address, live }: Row, state: BackendState) {
    const serving = entry.in_force?.backends.filter((it) => it.state === 'active' && it.healthy !== false) ?? [];
    if (state !== 'active' && serving.length === 1 && serving[0] === live) {
      const body = `It is the last backend of ${entry.name} that works, so new connections will fail.`;
      const action = state === 'drain' ? 'Drain' : 'Disable';
      if (!(await confirm({ title: `${action} ${address}?`, body, action, danger: true }))) return;
    }
    await task.run(() => switchBackend(entry.name, address, state), `${address} ${DONE[state]}`);
  }
</script>

<Card title="Pool {entry.name}">
  {#snippet actions()}
    {#if editable}
      <Button size="small" onclick={() => (chosen = {})}>Add a backend</Button>
      <Button size="small" aria-label="Edit pool {entry.name}" onclick={() => (editing = true)}>Edit</Button>
      <Button
        size="small"
        variant="ghost"
        aria-label="Remove pool {entry.name}"
        onclick={() => askToRemove(task, `the pool ${entry.name}`, () => remove('pools', entry.name))}
      >
        Remove
      </Button>
    {:else if session.can('config:write')}
      <Button size="small" onclick={() => task.run(() => putPool(entry.pool), 'Saved to the draft')}>Keep it</Button>
    {:else}
      <Button size="small" onclick={() => (editing = true)}>Settings</Button>
    {/if}
  {/snippet}
  <div class="row">
    {#if entry.in_force}<Badge tone={STATES[entry.in_force.state][0]}>{STATES[entry.in_force.state][1]}</Badge>{/if}
    <DraftBadge state={entry.state} />
    <span class="muted">
      {poolSummary(entry.pool, isDirect)} · {entry.used_by.length ? `serves ${entry.used_by.join(', ')}` : 'not in use'}
    </span>
  </div>
  <ErrorNotice error={task.error} />
  {#if rows.length}
    <Table label="Backends of {entry.name}">
      <thead>
        <tr>
          <th>Backend</th>
          <th>State</th>
          <th class="num">Weight</th>
          <th class="num">Open</th>
          <th class="num">Total</th>
          <th><span class="visually-hidden">Actions</span></th>
        </tr>
      </thead>
      <tbody>
        {#each rows as row (row.address)}
          <BackendRow
            {row}
            {editable}
            busy={task.busy}
            onswitch={(state) => change(row, state)}
            onedit={() => (chosen = { row })}
            onremove={() => askToRemove(task, row.address, () => removeBackend(entry.name, row.address))}
          />
        {/each}
      </tbody>
    </Table>
  {:else}
    <p class="muted">It has no backends.</p>
  {/if}
</Card>

{#if editing}<PoolEditor {entry} onclose={() => (editing = false)} />{/if}
{#if chosen}
  <BackendEditor pool={entry.name} backend={chosen.row?.drafted} {isDirect} onclose={() => (chosen = undefined)} />
{/if}
