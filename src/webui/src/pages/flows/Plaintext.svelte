<!-- Where a flow's plaintext went. -->
<script lang="ts">
  import type { Schemas } from '$lib/api';
  import { bytes } from '$lib/format';
  import { Facts, Table } from '$lib/ui';

  let { flow }: { flow: Schemas['FlowDetail'] } = $props();

  const VERDICTS: Record<string, string | undefined> = {
    ips_drop: 'Dropped',
    ips_reset: 'Reset',
    ips_down: 'None: the IPS was dead, and its loop fails closed',
  };
  const skipped = $derived(flow.notes.includes('ips_skipped'));
  const verdict = $derived(
    VERDICTS[flow.reason] ??
      (skipped ? 'None for some bytes: the IPS was dead, and its loop fails open' : 'Not stopped'),
  );
  const looped = $derived(flow.loops.length > 0 || skipped || flow.reason in VERDICTS);
  const capped = $derived(flow.outputs.some((output) => output.capped_bytes));
</script>

{#if looped || flow.outputs.length}<h3>Plaintext</h3>{/if}
{#if looped}
  <Facts
    items={[
      ['Inline loops', flow.loops.join(' → ')],
      ['IPS verdict', verdict],
    ]}
  />
{/if}
{#if flow.outputs.length}
  <Table label="Plaintext at each output">
    <thead>
      <tr>
        <th>Output</th><th class="num">Mirrored</th><th class="num">Lost</th>
        {#if capped}<th class="num">Over its cap</th>{/if}
      </tr>
    </thead>
    <tbody>
      {#each flow.outputs as output, at (at)}
        <tr>
          <td><a href="/wiring">{output.name}</a></td>
          <td class="num">{bytes(output.bytes)}</td>
          <td class={['num', { lost: output.lost_bytes }]}>{bytes(output.lost_bytes)}</td>
          {#if capped}<td class="num">{bytes(output.capped_bytes)}</td>{/if}
        </tr>
      {/each}
    </tbody>
  </Table>
  {#if flow.outputs.some((output) => output.lost_bytes)}
    <p class="muted">
      An output was down or too slow, so its sensor saw a gap. The client and the origin lost nothing.
    </p>
  {/if}
{/if}

<style>
  .lost {
    color: var(--bad);
    font-weight: 600;
  }
</style>
