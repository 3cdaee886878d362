<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import NodeSelect from '$lib/fleet/NodeSelect.svelte';
  import { count } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { Empty, Loaded, Notice, Page, Time } from '$lib/ui';
  import History from './History.svelte';
  import { alarmKind } from './kinds';

  const node = $derived(router.query.get('node') || undefined);
  const alarms = new Resource(() => ok(api.GET('/api/v1/alarms', { params: { query: { node } } })), {
    refreshSeconds: 5,
  });
  const explained = (alarm: Schemas['ActiveAlarm']) => ({ ...alarm, ...alarmKind(alarm.kind) });

  /** These pages show only the node that serves them. */
  const OF_ONE_NODE = /^\/(status|appliance|firmware|bridge|ca)\b|tab=scale-out/;

  function linkAt(name: string, href: string): string {
    const isElsewhere = name !== fleet.data?.node && OF_ONE_NODE.test(href);
    return isElsewhere ? (fleet.nodes.find((other) => other.name === name)?.url ?? '') + href : href;
  }
</script>

<Page title="Alarms" description="An alarm clears by itself once its cause is gone.">
  {#snippet actions()}
    {#if fleet.member || node}
      <NodeSelect
        aria-label="Node"
        value={node ?? ''}
        onchange={(event) => router.setQuery({ node: event.currentTarget.value, before: null })}
      />
    {/if}
  {/snippet}
  <div class="stack">
    <Loaded resource={alarms} isEmpty={({ items }) => !items.length}>
      {#snippet children({ items })}
        <ul class="stack" aria-label="Current alarms">
          {#each items.map(explained) as { title, remedy, link, ...alarm } (`${alarm.node} ${alarm.source} ${alarm.kind}`)}
            <li>
              <Notice tone="warn" {title}>
                <p class="mono detail">{alarm.detail}</p>
                <p>
                  {remedy}
                  {#if link}<a href={linkAt(alarm.node, link.href)}>{link.label}</a>{/if}
                </p>
                <p class="muted">
                  Raised <Time value={alarm.first} relative /> on {alarm.node}{#if alarm.count > 1}; seen
                    {count(alarm.count)} times, last <Time value={alarm.last} relative />{/if}.
                </p>
              </Notice>
            </li>
          {/each}
        </ul>
      {/snippet}
      {#snippet empty()}
        <Empty title="No alarms">Nothing needs your attention.</Empty>
      {/snippet}
    </Loaded>
    <History {node} />
  </div>
</Page>

<style>
  ul {
    margin: 0;
    padding: 0;
    list-style: none;
  }
  p {
    margin: var(--s1) 0 0;
  }
  .detail {
    overflow-wrap: anywhere;
  }
</style>
