<script lang="ts">
  import Pencil from '@lucide/svelte/icons/pencil';
  import Trash from '@lucide/svelte/icons/trash-2';
  import { confirm } from '$lib/confirm.svelte';
  import DraftBadge from '$lib/editing/DraftBadge.svelte';
  import IconButton from '$lib/editing/IconButton.svelte';
  import { session } from '$lib/session.svelte';
  import type { Task } from '$lib/task.svelte';
  import { Badge, Button } from '$lib/ui';
  import { flowsLink, term } from '../flows/filter';
  import { askToRemove, putServer, remove, switchServer, type Server } from './requests';
  import { serverSummary, STATES } from './wording';

  let { entry, task, onedit }: { entry: Server; task: Task; onedit: () => void } = $props();

  const { name, virtual_server: server, in_force: live } = $derived(entry);
  const isOff = $derived(live?.state === 'off');

  async function toggle() {
    const enable = isOff;
    const question = { title: `Disable ${name}?`, body: 'From now on it takes no new connections.', action: 'Disable' };
    if (!enable && !(await confirm({ ...question, danger: true }))) return;
    await task.run(() => switchServer(name, enable), `${name} is ${enable ? 'enabled' : 'disabled'}`);
  }
</script>

<tr>
  <td class="what">
    <div class="row"><strong>{name}</strong><DraftBadge state={entry.state} /></div>
    <p class="muted">{serverSummary(server)}</p>
  </td>
  <td class="state">
    {#if live}
      <Badge tone={STATES[live.state][0]}>{STATES[live.state][1]}</Badge>
      {#if live.state === 'down' && live.detail}<p class="muted">{live.detail}</p>{/if}
    {/if}
  </td>
  <td class="mono whole">{server.listen}</td>
  <td class="whole">
    {server.root ? `Folder ${server.root}` : `${server.kind === 'stream' ? 'Cache of' : 'Pool'} ${server.pool}`}
  </td>
  <td>
    <div class="actions">
      {#if live?.kind === 'tls' && session.can('flows:read')}
        <Button size="small" variant="ghost" href={flowsLink(term('virtual_server', name))}>Flows</Button>
      {/if}
      {#if !session.can('config:write')}
        <Button size="small" onclick={onedit}>Settings</Button>
      {:else}
        {#if live}
          {@const verb = isOff ? 'Enable' : 'Disable'}
          <Button size="small" aria-label="{verb} {name}" onclick={toggle}>{verb}</Button>
        {/if}
        {#if entry.state === 'removed'}
          <Button size="small" onclick={() => task.run(() => putServer(server), 'Saved to the draft')}>Keep it</Button>
        {:else}
          <IconButton icon={Pencil} label="Edit {name}" onclick={onedit} />
          <IconButton
            icon={Trash}
            label="Remove {name}"
            onclick={() => askToRemove(task, name, () => remove('virtual-servers', name))}
          />
        {/if}
      {/if}
    </div>
  </td>
</tr>

<style>
  td {
    vertical-align: middle;
  }
  .what {
    min-width: 12rem;
  }
  .state p {
    min-width: 9rem;
    overflow-wrap: anywhere;
  }
  .whole {
    white-space: nowrap;
  }
  p {
    margin: 0;
    font-size: 0.8125rem;
  }
  .actions {
    display: flex;
    align-items: center;
    justify-content: end;
    gap: var(--s1);
  }
</style>
