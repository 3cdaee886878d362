<!-- How this box asks for traffic. It needs no fleet. -->
<script lang="ts">
  import { api, ok } from '$lib/api';
  import { confirm } from '$lib/confirm.svelte';
  import { count } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Badge, Button, Card, ErrorNotice, Loaded, Notice, Table } from '$lib/ui';
  import StateBadge from './StateBadge.svelte';

  const cluster = new Resource(() => ok(api.GET('/api/v1/cluster')), { refreshSeconds: 2 });
  const task = new Task();

  async function drain() {
    const body = 'New flows go to the other nodes, if any is serving, and open ones finish here.';
    if (!(await confirm({ title: 'Drain this box?', body, action: 'Drain it' }))) return;
    await task.run(() => ok(api.POST('/api/v1/cluster/drain')).then(cluster.reload));
  }

  const rejoin = () => task.run(() => ok(api.POST('/api/v1/cluster/rejoin')).then(cluster.reload));
</script>

<Card title="This box" description="Each node asks the network for traffic by itself, and has its own settings for it.">
  {#snippet actions()}{#if cluster.data}<StateBadge state={cluster.data.state} />{/if}{/snippet}
  <Loaded resource={cluster}>
    {#snippet children({ mode, state, healthy, detail, open_flows, sessions = [], peers = [] })}
      {#if healthy === false}<Notice tone="bad">{detail}</Notice>{:else}<p>{detail}</p>{/if}
      {#if sessions.length || peers.length}
        <Table label="Sessions and peers">
          <thead><tr><th>Address</th><th>Is</th><th>State</th></tr></thead>
          <tbody>
            {#each sessions as link, index (index)}
              <tr>
                <td class="mono">{link.neighbor}</td>
                <td>{mode === 'bgp' ? 'A router' : 'The pair’s address'}</td>
                <td>
                  <!-- In BGP, "active" means that there is no session yet. -->
                  {#if mode === 'bgp' && link.state !== 'established'}
                    <Badge tone="bad">Down ({link.state})</Badge>
                  {:else}
                    <StateBadge state={link.state} />
                  {/if}
                </td>
              </tr>
            {/each}
            {#each peers as peer, index (index)}
              <tr>
                <td class="mono">{peer.address}</td>
                <td>Another node</td>
                <td><StateBadge state={peer.reachable ? 'reachable' : 'unreachable'} /></td>
              </tr>
            {/each}
          </tbody>
        </Table>
      {/if}
      <ErrorNotice error={task.error} />
      {#if state !== 'off'}
        <div class="row">
          {#if session.can('config:write')}
            {#if state === 'draining' || state === 'drained'}
              <Button busy={task.busy} onclick={rejoin}>Rejoin</Button>
            {:else}
              <Button busy={task.busy} onclick={drain}>Drain</Button>
            {/if}
          {/if}
          <span class="muted">{count(open_flows, 'open flow')}</span>
        </div>
      {/if}
    {/snippet}
  </Loaded>
</Card>
