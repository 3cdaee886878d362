<script lang="ts">
  import { api, ok } from '$lib/api';
  import { draft } from '$lib/draft/draft.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Button, Card, Empty, Loaded, Page } from '$lib/ui';
  import Capture from './Capture.svelte';
  import DraftedRow from './DraftedRow.svelte';
  import FrontPanel from './FrontPanel.svelte';
  import OutputEditor from './OutputEditor.svelte';
  import OutputRow from './OutputRow.svelte';
  import type { Entry } from './outputs';
  import PortDialog from './PortDialog.svelte';
  import { portReader } from './ports';

  function following<T>(read: () => Promise<T>, refreshSeconds: number): Resource<T> {
    return new Resource(
      () => {
        void draft.etag;
        return read();
      },
      { refreshSeconds },
    );
  }

  const panel = following(portReader(), 2);
  const loops = following(() => ok(api.GET('/api/v1/loops')), 3);
  const outputs = following(async () => {
    const [drafted, live] = await Promise.all([ok(api.GET('/api/v1/outputs')), ok(api.GET('/api/v1/status/outputs'))]);
    return { entries: drafted.items, file: live.items.find(({ name, state }) => name === 'pcap' && state !== 'off') };
  }, 3);

  let chosen = $state<string>();
  let editing = $state.raw<{ entry?: Entry }>();
  const portNamed = (name?: string | null) => panel.data?.ports.find((port) => port.name === name);
  const port = $derived(portNamed(chosen));
</script>

<Page
  title="Wiring"
  description="What each port is for, and where plaintext goes. Changes wait in the draft until it is committed."
>
  <Card title="Ports" description="Choose a port to give it a role. Amber ports carry plaintext.">
    <Loaded resource={panel}>
      {#snippet children({ ports, rates })}<FrontPanel {ports} {rates} onchoose={(name) => (chosen = name)} />{/snippet}
    </Loaded>
  </Card>

  <Card title="Outputs" description="Copies of the plaintext, for an IDS. A slow or dead sensor never slows traffic.">
    {#snippet actions()}
      {#if session.can('config:write')}<Button onclick={() => (editing = {})}>Add a network output</Button>{/if}
    {/snippet}
    <Loaded resource={outputs} isEmpty={({ entries, file }) => !entries.length && !file}>
      {#snippet children({ entries, file })}
        <ul class="stack">
          {#each entries as entry (entry.name)}
            <DraftedRow {entry} port={portNamed(entry.output.port)?.interface} onedit={() => (editing = { entry })} />
          {/each}
          {#if file}
            <OutputRow name={file.name} summary="The rotating file" status={file}>
              {#snippet actions()}<Button size="small" href="/settings?tab=outputs">Settings</Button>{/snippet}
            </OutputRow>
          {/if}
        </ul>
      {/snippet}
      {#snippet empty()}
        <Empty title="No outputs">Make a free port a mirror, or send to a sensor by VXLAN or PCAP-over-IP.</Empty>
      {/snippet}
    </Loaded>
  </Card>

  <Card
    title="Inline loops"
    description="No byte goes on before the IPS has passed it. Loops are chained in this order."
  >
    <Loaded resource={loops} isEmpty={({ items }) => !items.length}>
      {#snippet children({ items })}
        <ul class="stack">
          {#each items as entry, place (entry.name)}
            <DraftedRow {entry} {place} onedit={() => (editing = { entry })} />
          {/each}
        </ul>
      {/snippet}
      {#snippet empty()}<Empty title="No loops">Cable an IPS between two free ports, and make them a loop.</Empty
        >{/snippet}
    </Loaded>
  </Card>

  {#if session.can('admin')}<Capture />{/if}
</Page>

{#if port}<PortDialog {port} ports={panel.data?.ports ?? []} onclose={() => (chosen = undefined)} />{/if}
{#if editing}<OutputEditor entry={editing.entry} onclose={() => (editing = undefined)} />{/if}

<style>
  ul {
    padding: 0;
    list-style: none;
  }
</style>
