<script lang="ts">
  import { api, ok } from '$lib/api';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { Badge, Button, Card, Loaded, Table, Time } from '$lib/ui';
  import { alarmKind } from './kinds';

  let { node }: { node?: string } = $props();

  const cursor = $derived(router.query.get('before') ?? undefined);
  const history = new Resource(
    () => ok(api.GET('/api/v1/alarms/history', { params: { query: { cursor, node, limit: 50 } } })),
    { refreshSeconds: 5 },
  );
  const older = $derived(history.data?.next_cursor ?? null);
</script>

<Card title="History">
  {#snippet actions()}
    {#if cursor}<Button onclick={() => router.setQuery({ before: null })}>Newest</Button>{/if}
    {#if older}<Button onclick={() => router.setQuery({ before: older })}>Older</Button>{/if}
  {/snippet}
  <Loaded resource={history} isEmpty={({ items }) => !items.length}>
    {#snippet children({ items })}
      <Table label="Alarm history">
        <thead
          ><tr
            ><th>Time</th>{#if fleet.member}<th>Node</th>{/if}<th>Change</th><th>Alarm</th></tr
          ></thead
        >
        <tbody>
          {#each items as event, index (index)}
            <tr>
              <td><Time value={event.time} /></td>
              {#if fleet.member}<td class="node">{event.node}</td>{/if}
              <td>
                {#if event.change === 'raised'}
                  <Badge tone="warn">Raised</Badge>
                {:else}
                  <Badge tone="good">Cleared</Badge>
                {/if}
              </td>
              <td class="alarm">
                {alarmKind(event.kind).title}
                <div class="muted">{event.detail}</div>
              </td>
            </tr>
          {/each}
        </tbody>
      </Table>
    {/snippet}
    {#snippet empty()}<p class="muted">{cursor ? 'There is nothing older.' : 'No alarm has been raised.'}</p>{/snippet}
  </Loaded>
</Card>

<style>
  .node {
    white-space: nowrap;
  }
  .alarm {
    width: 100%;
    min-width: 16rem;
    overflow-wrap: anywhere;
    white-space: normal;
  }
</style>
