<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import { portLabel } from '$lib/appliance/ports';
  import { draft } from '$lib/draft/draft.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, ErrorNotice, Field, Loaded, Notice } from '$lib/ui';
  import { commitPatch } from './commit';

  let { pairs, onchange }: { pairs: Schemas['PairState'][]; onchange: () => Promise<void> } = $props();

  const task = new Task();
  const ports = new Resource(() => ok(api.GET('/api/v1/ports')), { refreshSeconds: 3 });
  const free = $derived(ports.data?.items.filter((port) => port.usable) ?? []);
  let inside = $state('');
  let outside = $state('');
  let blocked = $state(false);

  async function bridge() {
    await draft.reload();
    blocked = draft.changes > 0;
    if (blocked) return;
    const patch = { bridge: { pairs: [{ inside, outside }] } };
    await commitPatch(patch, { bridge: { pairs: null } }, `Bridge ${inside} and ${outside}`);
    await onchange();
  }

  function submit(event: SubmitEvent) {
    event.preventDefault();
    void task.run(bridge);
  }
</script>

{#snippet options(taken: string)}
  <option value="" disabled>Choose a port</option>
  {#each free as port (port.name)}
    <option value={port.name} disabled={port.name === taken}>{portLabel(port)}</option>
  {/each}
{/snippet}

{#if pairs.length}
  <Notice tone="good" title="Bridging {pairs.map((pair) => `${pair.inside.name} and ${pair.outside.name}`).join(', ')}">
    Now cut those ports into the link. The <a href="/bridge">Bridge page</a> shows their state.
  </Notice>
{:else}
  <Loaded resource={ports}>
    {#if free.length < 2}
      <Notice tone="warn" title="This box has no two free ports">
        A bridge needs two Ethernet ports without addresses, and a daemon that was started as root.
      </Notice>
    {:else}
      <form class="stack" onsubmit={submit}>
        <Field label="Inside port" hint="Towards the clients.">
          <select required bind:value={inside}>{@render options(outside)}</select>
        </Field>
        <Field label="Outside port" hint="Towards the origins.">
          <select required bind:value={outside}>{@render options(inside)}</select>
        </Field>
        <p class="muted">All TLS on that link is then intercepted, so clients without the CA get warnings.</p>
        {#if blocked}
          <Notice tone="warn"
            >The draft holds other changes. <a href="/changes">Commit or discard them</a> first.</Notice
          >
        {/if}
        {#if task.error}<ErrorNotice error={task.error} />{/if}
        <div class="row"><Button type="submit" variant="primary" busy={task.busy}>Start bridging</Button></div>
      </form>
    {/if}
  </Loaded>
{/if}
