<script lang="ts">
  import { api, ok } from '$lib/api';
  import { draft } from '$lib/draft/draft.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, Empty, ErrorNotice, Loaded, Page, Table } from '$lib/ui';
  import Content from './Content.svelte';
  import PoolCard from './PoolCard.svelte';
  import PoolEditor from './PoolEditor.svelte';
  import type { Server } from './requests';
  import ServerEditor from './ServerEditor.svelte';
  import ServerRow from './ServerRow.svelte';

  const balancer = new Resource(
    async () => {
      void draft.etag;
      const [servers, pools] = await Promise.all([
        ok(api.GET('/api/v1/virtual-servers')),
        ok(api.GET('/api/v1/pools')),
      ]);
      return { servers: servers.items, pools: pools.items };
    },
    { refreshSeconds: 2 },
  );
  const task = new Task();
  let editing = $state.raw<{ entry?: Server }>();
  let addingPool = $state(false);
</script>

<Page
  title="Balancer"
  description="The services that this box publishes. Drain, Disable and Enable act at once; edits wait in the draft."
>
  {#snippet actions()}
    {#if session.can('config:write')}
      <Button onclick={() => (addingPool = true)}>Add a pool</Button>
      <Button variant="primary" onclick={() => (editing = {})}>Add a virtual server</Button>
    {/if}
  {/snippet}
  <Loaded resource={balancer}>
    {#snippet children({ servers, pools })}
      <div class="stack">
        <Card title="Virtual servers">
          <ErrorNotice error={task.error} />
          {#if servers.length}
            <Table label="Virtual servers">
              <thead>
                <tr>
                  <th>Name</th>
                  <th>State</th>
                  <th>Address</th>
                  <th>Served from</th>
                  <th><span class="visually-hidden">Actions</span></th>
                </tr>
              </thead>
              <tbody>
                {#each servers as entry (entry.name)}
                  <ServerRow {entry} {task} onedit={() => (editing = { entry })} />
                {/each}
              </tbody>
            </Table>
          {:else}
            <Empty title="No virtual servers">
              Put your servers in a pool, then give it an address with a virtual server. One that streams files needs no
              pool.
            </Empty>
          {/if}
        </Card>
        {#each pools as entry (entry.name)}
          <PoolCard
            {entry}
            isDirect={servers.some(({ virtual_server: it }) => it.kind === 'dsr' && it.pool === entry.name)}
          />
        {/each}
        <Content folders={[...new Set(servers.flatMap(({ virtual_server: it }) => it.root ?? []))]} />
      </div>
    {/snippet}
  </Loaded>
</Page>

{#if editing}<ServerEditor entry={editing.entry} onclose={() => (editing = undefined)} />{/if}
{#if addingPool}<PoolEditor onclose={() => (addingPool = false)} />{/if}
