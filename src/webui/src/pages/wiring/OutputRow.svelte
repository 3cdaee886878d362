<!-- An output or a loop: how it stands, and what can be done with it. -->
<script lang="ts">
  import type { Snippet } from 'svelte';
  import type { Schemas } from '$lib/api';
  import { bytes, count, duration, percent } from '$lib/format';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Badge, Button, Copy, ErrorNotice, Notice } from '$lib/ui';
  import { sendTest } from './outputs';

  interface Props {
    name: string;
    summary: string;
    /** Null until it is committed. */
    status: Schemas['OutputStatus'] | null;
    badges?: Snippet;
    actions?: Snippet;
    children?: Snippet;
  }
  let { name, summary, status, badges, actions, children }: Props = $props();

  const STATES = { up: ['good', 'Up'], down: ['bad', 'Down'], off: ['neutral', 'Off'] } as const;
  const isLoop = $derived(status?.kind === 'loop');
  const testing = new Task();
  let marker = $state<string>();

  async function test() {
    marker = undefined;
    marker = (await sendTest(isLoop ? 'loops' : 'outputs', name)).marker;
  }
</script>

{#snippet figure(label: string, value: string, bad = false)}
  <div>
    <dt class="muted">{label}</dt>
    <dd class={{ bad }}>{value}</dd>
  </div>
{/snippet}

<li aria-label={name}>
  <div class="line">
    <div class="what">
      <div class="row">
        <h3>{name}</h3>
        {#if status}<Badge tone={STATES[status.state][0]}>{STATES[status.state][1]}</Badge>{/if}
        {@render badges?.()}
      </div>
      <p class="muted">{summary}</p>
    </div>
    {#if status}
      {@const lost = status.lost_bytes}
      <dl>
        {@render figure('Flows', count(status.flows))}
        {@render figure('Sent', bytes(status.bytes))}
        {#if isLoop}
          {@render figure('Stopped', count(status.dropped_flows))}
          {@render figure('Round trip', duration(status.round_trip_micros && status.round_trip_micros / 1e6))}
        {:else}
          {@render figure(
            'Lost',
            lost ? `${bytes(lost)} (${percent(lost / (lost + status.bytes))})` : 'None',
            lost > 0,
          )}
        {/if}
      </dl>
    {/if}
  </div>
  {#if status?.state === 'down' && status.detail}<Notice tone="warn">{status.detail}</Notice>{/if}
  {@render children?.()}
  <div class="row">
    {#if session.can('config:write') && status && status.state !== 'off'}
      <Button size="small" busy={testing.busy} onclick={() => testing.run(test)}>Send a test flow</Button>
    {/if}
    {@render actions?.()}
  </div>
  <ErrorNotice error={testing.error} />
  {#if marker}
    <Notice tone="good" title={isLoop ? 'The test flow came back through the IPS' : 'The test flow was sent'}>
      <p>
        Look for <code>GET /{marker}</code><Copy text={marker} label="Copy the marker" /> from 192.0.2.1 to 192.0.2.2.
      </p>
    </Notice>
  {/if}
</li>

<style>
  li {
    display: grid;
    grid-template-columns: minmax(0, 1fr);
    gap: var(--s2);
    padding-top: var(--s3);
    border-top: 1px solid var(--border);
    overflow-wrap: anywhere;
  }
  .line {
    display: flex;
    flex-wrap: wrap;
    gap: var(--s2) var(--s5);
  }
  .what {
    flex: 1 1 20rem;
    min-width: 0;
  }
  dl {
    display: grid;
    flex: 0 1 28rem;
    grid-auto-columns: 1fr;
    grid-auto-flow: column;
    gap: var(--s2);
    font-variant-numeric: tabular-nums;
  }
  dt {
    font-size: 0.75rem;
  }
  .bad {
    color: var(--bad);
    font-weight: 600;
  }
</style>
