<script lang="ts">
  import { onDestroy, tick } from 'svelte';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { bytes, duration, time } from '$lib/format';
  import { ActionBadge, VirtualList } from '$lib/ui';
  import { keyOf, type Row } from './feeds.svelte';
  import { hostOf, result } from './wording';

  interface Props {
    rows: Row[];
    selected: string | null;
    /** Whether the user points at the list, has scrolled it, or is in it by keyboard. */
    browsing: boolean;
    onselect: (flow: string) => void;
  }
  let { rows, selected, browsing = $bindable(), onselect }: Props = $props();

  const ONE_LINE_WIDTH = 860;
  const clock = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
  const day = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short' });

  let element: HTMLElement;
  let list: VirtualList<Row>;
  let width = $state(ONE_LINE_WIDTH);
  let height = $state(0);
  const attention = { pointer: false, scroll: false, keyboard: false };
  const compact = $derived(width < ONE_LINE_WIDTH);
  const nodes = $derived(fleet.member && rows[0]?.id !== null);

  onDestroy(() => (browsing = false));

  export const isShown = () => element.offsetParent !== null;

  export const toTop = () => list.reveal(0);

  export function move(step: number) {
    const from = rows.findIndex((row) => keyOf(row) === selected);
    const row = rows[from < 0 ? 0 : from + step];
    if (!row) return;
    onselect(keyOf(row));
    void focus(keyOf(row));
  }

  export async function focus(flow: string | null) {
    const index = rows.findIndex((row) => keyOf(row) === flow);
    if (index < 0) return;
    await tick();
    list.reveal(index);
    // The list keeps the focus, because a row's element goes when it scrolls out of view.
    element.querySelector<HTMLElement>('[tabindex="0"]')?.focus({ preventScroll: true });
  }

  function attend(kind: keyof typeof attention, is: boolean) {
    attention[kind] = is;
    browsing = Object.values(attention).includes(true);
  }

  function onkeydown(event: KeyboardEvent) {
    if (event.key !== 'ArrowDown' && event.key !== 'ArrowUp') return;
    event.preventDefault();
    move(event.key === 'ArrowDown' ? 1 : -1);
  }

  const momentOf = (flow: Row) => (flow.id === null ? flow.start : flow.time);

  function when(moment: string): string {
    const date = new Date(moment);
    const today = date.toDateString() === new Date().toDateString();
    return today ? clock.format(date) : `${day.format(date)} ${clock.format(date).slice(0, 5)}`;
  }
</script>

{#if !compact}
  <div class={['columns head muted', { nodes }]} aria-hidden="true">
    <span>{rows[0]?.id === null ? 'Began' : 'Ended'}</span>
    <span>Action</span>
    <span>Host</span>
    <span>Client</span>
    <span>Result</span>
    {#if nodes}<span>Node</span>{/if}
    <span class="right">Data</span>
    <span class="right">Duration</span>
  </div>
{/if}
<div
  class="rows"
  role="presentation"
  bind:this={element}
  bind:clientWidth={width}
  bind:clientHeight={height}
  onpointermove={(event) => attend('pointer', event.pointerType === 'mouse')}
  onpointerdown={() => attend('pointer', true)}
  onpointerleave={() => attend('pointer', false)}
  onscrollcapture={(event) => attend('scroll', (event.target as Element).scrollTop > 0)}
  onfocusin={(event) => attend('keyboard', (event.target as Element).matches(':focus-visible'))}
  onfocusout={() => queueMicrotask(() => attend('keyboard', false))}
  {onkeydown}
>
  <VirtualList bind:this={list} items={rows} rowHeight={compact ? 54 : 36} height="{height}px" label="Flows">
    {#snippet row(flow)}
      <button
        type="button"
        class={['columns', { compact, nodes }]}
        tabindex="-1"
        data-flow={keyOf(flow)}
        aria-current={keyOf(flow) === selected}
        onclick={() => onselect(keyOf(flow))}
      >
        <span class="time muted" title={time(momentOf(flow))}>{when(momentOf(flow))}</span>
        <span class="action"><ActionBadge action={flow.action} /></span>
        <span class="host truncate">
          {hostOf(flow)}{#if flow.port && flow.port !== 443}<span class="muted">:{flow.port}</span>{/if}
        </span>
        <span class="client truncate muted">{flow.client}</span>
        <span class={['result truncate', { failed: flow.outcome === 'failure' }]}>{result(flow.reason)}</span>
        {#if !compact}
          {#if nodes}<span class="truncate muted">{flow.node}</span>{/if}
          <span class="right muted">{bytes(flow.client_bytes + flow.origin_bytes)}</span>
          <span class="right muted">{duration(flow.duration_ms / 1000)}</span>
        {/if}
      </button>
    {/snippet}
  </VirtualList>
</div>

<style>
  .rows {
    flex: 1;
    min-height: 0;
  }
  .columns {
    display: grid;
    grid-template-columns: 5.75rem 6rem minmax(0, 3fr) minmax(0, 1.5fr) minmax(0, 2.5fr) 4.25rem 5.25rem;
    align-items: center;
    column-gap: var(--s3);
    padding: 0 var(--s3);
    border: 0;
    border-bottom: 1px solid var(--border);
    font-variant-numeric: tabular-nums;
    white-space: nowrap;
  }
  .nodes:not(.compact) {
    grid-template-columns: 5.75rem 6rem minmax(0, 3fr) minmax(0, 1.5fr) minmax(0, 2.5fr) minmax(0, 1fr) 4.25rem 5.25rem;
  }
  .head {
    flex: none;
    height: 2rem;
    overflow: hidden;
    scrollbar-gutter: stable;
    font-size: 0.8125rem;
  }
  .rows > :global(*) {
    scrollbar-gutter: stable;
  }
  button {
    outline-offset: -2px;
    background: none;
    color: inherit;
    text-align: left;
    cursor: pointer;
  }
  button:hover {
    background: var(--surface-2);
  }
  button[aria-current='true'] {
    background: color-mix(in srgb, var(--accent) 8%, var(--surface));
    box-shadow: inset 3px 0 var(--accent);
  }
  .host {
    font-weight: 500;
  }
  .result {
    color: var(--muted);
  }
  .failed {
    color: var(--bad);
  }
  .right {
    text-align: right;
  }
  .compact {
    grid-template: 'host host action' auto 'client result time' auto / fit-content(40%) minmax(0, 1fr) auto;
    align-content: center;
  }
  .compact .host {
    grid-area: host;
  }
  .compact .action {
    grid-area: action;
    justify-self: end;
  }
  .compact .client {
    grid-area: client;
  }
  .compact .result {
    grid-area: result;
  }
  .compact .time {
    grid-area: time;
    justify-self: end;
  }
  .compact :is(.client, .result, .time) {
    font-size: 0.8125rem;
  }
</style>
