<script lang="ts">
  import Download from '@lucide/svelte/icons/download';
  import X from '@lucide/svelte/icons/x';
  import { tick, untrack } from 'svelte';
  import { download } from '$lib/api';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import NodeSelect from '$lib/fleet/NodeSelect.svelte';
  import { router } from '$lib/router.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Empty, ErrorNotice, Page, Tabs } from '$lib/ui';
  import FeedStatus from './FeedStatus.svelte';
  import { LiveFeed, OpenFeed, PastFeed } from './feeds.svelte';
  import { grouped, isFilterError, splitNode, withNode } from './filter';
  import FilterBox from './FilterBox.svelte';
  import FlowList from './FlowList.svelte';
  import LoggedFlow from './LoggedFlow.svelte';
  import NoFlows from './NoFlows.svelte';
  import OpenFlow from './OpenFlow.svelte';
  import TimeRange from './TimeRange.svelte';

  const VIEWS = [
    { id: 'live', label: 'Live' },
    { id: 'history', label: 'History' },
    { id: 'open', label: 'Open now' },
  ];
  const FAILURES = 'outcome:failure';

  const filter = $derived(router.query.get('filter') ?? '');
  const since = $derived(router.query.get('since') || undefined);
  const until = $derived(router.query.get('until') || undefined);
  const selected = $derived(router.query.get('flow'));
  const view = $derived(router.query.get('view') ?? (since || until ? 'history' : 'live'));

  let visibility = $state<DocumentVisibilityState>();
  let searches = $state(0);
  let paused = $state(false);
  let browsing = $state(false);
  let filterBox: FilterBox;
  let list = $state<FlowList>();
  let pane = $state<HTMLElement>();

  const reading = $derived(browsing || selected !== null);
  const feed = $derived.by(() => {
    void searches;
    if (view === 'history') return new PastFeed({ filter, since, until });
    return view === 'open' ? new OpenFeed(filter) : new LiveFeed(filter, () => paused || reading);
  });
  const problem = $derived(isFilterError(feed.error) ? feed.error.message : undefined);
  const failuresOnly = $derived(filter.split(/\s+/).at(-1) === FAILURES);
  const exporting = new Task();

  // A hidden tab gives its stream back: a box has only a few.
  $effect(() => {
    const current = feed;
    if (visibility !== 'hidden') return untrack(() => current.start());
  });

  function apply(text: string) {
    if (text === filter) searches++;
    else router.setQuery({ filter: text || null, flow: null });
  }

  function toggleFailures() {
    if (failuresOnly) return apply(filter.slice(0, -FAILURES.length).trim());
    apply(`${grouped(filter)} ${FAILURES}`.trim());
  }

  async function select(flow: string) {
    // Back closes the detail, and does not walk through every flow that was read.
    router.setQuery({ flow }, { replace: selected !== null });
    await tick();
    if (!list?.isShown()) pane?.focus();
  }

  async function close() {
    const was = selected;
    router.setQuery({ flow: null }, { replace: true });
    await tick();
    list?.focus(was);
  }

  function exportCsv() {
    const search = new URLSearchParams({
      filter,
      ...(view === 'history' && since ? { since } : {}),
      ...(view === 'history' && until ? { until } : {}),
    });
    void exporting.run(() => download(`/api/v1/flows/export?${search}`));
  }

  function onkeydown(event: KeyboardEvent) {
    const isBusy = (event.target as Element).closest(
      'input, select, textarea, [role$="dialog"], [role="menu"], dialog',
    );
    if (isBusy || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === 'j' || event.key === 'k') list?.move(event.key === 'j' ? 1 : -1);
    else if (event.key === '/') filterBox.focus();
    else if (event.key === 'Escape' && selected) void close();
    else return;
    event.preventDefault();
  }
</script>

<svelte:document bind:visibilityState={visibility} />
<svelte:window {onkeydown} />

<Page title="Flows">
  {#snippet actions()}
    {#if view !== 'open'}
      <Button busy={exporting.busy} disabled={Boolean(problem)} onclick={exportCsv}>
        <Download size={16} /> Export CSV
      </Button>
    {/if}
  {/snippet}

  <div class={['stack flows', { split: selected }]}>
    <div class="stack controls">
      <Tabs param="view" tabs={VIEWS} current={view} clears={['since', 'until', 'flow']} />
      <div class="row search">
        <FilterBox bind:this={filterBox} {filter} {problem} onapply={apply} />
        {#if view === 'history'}
          <TimeRange {since} {until} onchange={(range) => router.setQuery({ ...range, view, flow: null })} />
        {/if}
        {#if fleet.member && view !== 'open'}
          <NodeSelect
            aria-label="Node"
            value={splitNode(filter).node}
            onchange={(event) => apply(withNode(filter, event.currentTarget.value))}
          />
        {/if}
        {#if view !== 'open'}
          <Button variant={failuresOnly ? 'primary' : 'secondary'} aria-pressed={failuresOnly} onclick={toggleFailures}>
            Failures only
          </Button>
        {/if}
      </div>
      {#if fleet.member && view === 'open'}<p class="muted">
          Only those of {fleet.data?.node}. Each node’s console shows its own.
        </p>{/if}
      <ErrorNotice error={exporting.error} />
      {#if !problem}<ErrorNotice error={feed.error} onretry={() => feed.load()} />{/if}
    </div>

    <div class="panes">
      <div class="pane list">
        <FeedStatus {feed} {reading} bind:paused onshow={() => list?.toTop()} />
        {#if feed.rows.length}
          {#key feed}
            <FlowList bind:this={list} bind:browsing rows={feed.rows} {selected} onselect={select} />
          {/key}
        {:else}
          <NoFlows {feed} {filter} onclear={() => apply('')} />
        {/if}
      </div>
      {#if selected}
        {#key selected}
          <section class="pane detail" aria-label="Flow detail" tabindex="-1" bind:this={pane}>
            <div class="close">
              <Button variant="ghost" aria-label="Close the detail" onclick={close}><X size={16} /></Button>
            </div>
            {#if /^\d{1,15}$/.test(selected)}
              <LoggedFlow id={Number(selected)} />
            {:else if feed instanceof OpenFeed}
              <OpenFlow id={selected} {feed} />
            {:else}
              <Empty title="Choose a flow">The flow in this link is not in this list.</Empty>
            {/if}
          </section>
        {/key}
      {/if}
    </div>
  </div>
</Page>

<style>
  .flows {
    container-type: inline-size;
  }
  .search {
    align-items: flex-start;
  }
  .panes {
    --height: max(26rem, 100dvh - 14.5rem);
    display: grid;
    grid-template-columns: minmax(0, 1fr);
    gap: var(--s3);
  }
  .pane {
    border: 1px solid var(--border);
    border-radius: var(--radius);
    background: var(--surface);
  }
  .list {
    display: flex;
    flex-direction: column;
    height: var(--height);
    overflow: hidden;
  }
  .list > :global(.empty) {
    border: 0;
  }
  .detail {
    position: relative;
    padding: var(--s4);
    outline: none;
  }
  .close {
    position: absolute;
    top: var(--s2);
    right: var(--s2);
  }
  @container (width < 56rem) {
    .split .list,
    .split .controls {
      display: none;
    }
  }
  @container (width >= 56rem) {
    .split .panes {
      grid-template-columns: repeat(2, minmax(0, 1fr));
    }
    .detail {
      height: var(--height);
      overflow-y: auto;
    }
  }
</style>
