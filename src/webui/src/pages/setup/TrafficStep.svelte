<script lang="ts">
  import { api, ok } from '$lib/api';
  import { appliance } from '$lib/appliance/appliance.svelte';
  import { edits } from '$lib/appliance/edits.svelte';
  import { draft } from '$lib/draft/draft.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { status } from '$lib/status.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, ErrorNotice, Field, Notice } from '$lib/ui';
  import Choices from '../ca/Choices.svelte';
  import { ARRIVALS, isLoopback, listenersOf, portOf, type Arrival } from './arrivals';
  import BridgeForm from './BridgeForm.svelte';
  import { commitPatch } from './commit';
  import TrafficAddresses from './TrafficAddresses.svelte';

  let { arrival }: { arrival: Arrival } = $props();

  const task = new Task();
  const listeners = $derived(listenersOf(arrival));
  const first = $derived(listeners[0]);
  const bridge = new Resource(() => ok(api.GET('/api/v1/bridge')));
  const pairs = $derived(bridge.data?.pairs ?? []);
  const ready = $derived(arrival.id === 'bridge' ? pairs.length > 0 : !!first && !edits.changed.includes('traffic'));
  let address = $derived(arrival.suggested ?? '');
  let blocked = $state(false);

  /** Commits only its own change: anything else in the draft is for /changes. */
  async function listen(table: 'proxy' | 'transparent') {
    await draft.reload();
    blocked = draft.changes > 0;
    if (blocked) return;
    const wanted = address.trim();
    const before = draft.document?.[table]?.listen;
    const kept = (before ?? []).filter((other) => portOf(other) !== portOf(wanted));
    const patch = { [table]: { listen: [...kept, wanted] } };
    await commitPatch(patch, { [table]: { listen: before ?? null } }, `Listen on ${wanted}`);
    await status.reload();
  }

  function submit(event: SubmitEvent) {
    event.preventDefault();
    const table = arrival.id;
    if (table !== 'bridge') void task.run(() => listen(table));
  }
</script>

<Card title="How will traffic arrive?" description="One box can do all of these, so start with any.">
  <div class="stack">
    <Choices
      legend="How traffic arrives"
      options={ARRIVALS}
      bind:value={() => arrival.id, (way) => router.setQuery({ way }, { replace: true })}
    />
    {#if first}
      {@const isUseless = appliance.present && isLoopback(first)}
      <Notice tone={isUseless ? 'warn' : 'good'} title="Listening on {listeners.join(', ')}">
        {#if isUseless}
          Clients cannot reach that address.
        {:else if isLoopback(first)}
          Only programs on this box can reach it. That is enough for a first try.
        {:else if arrival.id === 'proxy'}
          Clients in private networks may use it, unless proxy.clients says otherwise.
        {:else}
          Now send the clients’ connections to it.
        {/if}
      </Notice>
    {/if}
    {#if arrival.id === 'bridge'}
      <BridgeForm {pairs} onchange={bridge.reload} />
    {:else if !first || isLoopback(first)}
      <form class="stack" onsubmit={submit}>
        <Field
          label={first ? 'For other machines, listen on' : 'Listen on'}
          hint="An address of this box and a port. 0.0.0.0 and [::] stand for all its addresses."
        >
          <input class="mono" required spellcheck="false" bind:value={address} />
        </Field>
        {#if blocked}
          <Notice tone="warn"
            >The draft holds other changes. <a href="/changes">Commit or discard them</a> first.</Notice
          >
        {/if}
        {#if task.error}<ErrorNotice error={task.error} />{/if}
        <div class="row">
          <Button type="submit" variant={first ? 'secondary' : 'primary'} busy={task.busy}>Start listening</Button>
        </div>
      </form>
    {/if}
    {#if appliance.present && arrival.id !== 'bridge'}
      <TrafficAddresses transparent={arrival.id === 'transparent'} />
    {:else if first && arrival.Preparation}
      <arrival.Preparation port={portOf(first)} />
    {/if}
    <div class="row">
      <Button onclick={() => router.setQuery({ step: null })}>Back</Button>
      <Button variant="primary" disabled={!ready} onclick={() => router.setQuery({ step: 'flow' })}>Continue</Button>
    </div>
  </div>
</Card>
