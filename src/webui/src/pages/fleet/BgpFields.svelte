<script lang="ts">
  import Trash from '@lucide/svelte/icons/trash-2';
  import type { ApiError } from '$lib/api';
  import { complaintAt } from '$lib/appliance/edits.svelte';
  import type { Settings } from '$lib/appliance/types';
  import WordsInput from '$lib/appliance/WordsInput.svelte';
  import IconButton from '$lib/editing/IconButton.svelte';
  import { Button, Checkbox, Field } from '$lib/ui';

  let { bgp, error }: { bgp: Settings['cluster']['bgp']; error?: ApiError } = $props();

  const add = () => bgp.neighbors.push({ address: '', as: bgp.neighbors.at(-1)?.as ?? 65000, password: null });
</script>

<div class="grid">
  <Field label="The nodes’ AS" hint="The same on all of them." error={complaintAt(error, 'cluster.bgp.local_as')}>
    <input type="number" required min="1" bind:value={bgp.local_as} />
  </Field>
  <Field
    label="Router ID"
    hint="An IPv4 address; another on each node."
    error={complaintAt(error, 'cluster.bgp.router_id')}
  >
    <input class="mono" required bind:value={() => bgp.router_id, (id) => (bgp.router_id = id?.trim() || null)} />
  </Field>
</div>
<Field
  label="Prefixes to announce"
  hint="The destinations to intercept, like 0.0.0.0/0."
  error={complaintAt(error, 'cluster.bgp.prefixes')}
>
  <WordsInput value={bgp.prefixes} onchange={(typed) => (bgp.prefixes = typed)} />
</Field>
{#each bgp.neighbors as neighbor, at (neighbor)}
  {@const path = `cluster.bgp.neighbors.${at}`}
  <fieldset aria-label="Router {at + 1}">
    <Field label="Router’s address" error={complaintAt(error, `${path}.address`)}>
      <input class="mono" required bind:value={() => neighbor.address, (to) => (neighbor.address = to.trim())} />
    </Field>
    <Field label="Its AS" error={complaintAt(error, `${path}.as`)}>
      <input type="number" required min="1" bind:value={neighbor.as} />
    </Field>
    <Field label="MD5 password (optional)" error={complaintAt(error, `${path}.password`)}>
      <input
        type="password"
        autocomplete="new-password"
        bind:value={() => neighbor.password, (typed) => (neighbor.password = typed || null)}
      />
    </Field>
    <span><IconButton icon={Trash} label="Remove router {at + 1}" onclick={() => bgp.neighbors.splice(at, 1)} /></span>
  </fieldset>
{/each}
<div class="row"><Button size="small" onclick={add}>Add a router</Button></div>
<Checkbox
  label="Use BFD"
  hint="Routers then drop a dead node within a second, instead of nine."
  bind:checked={bgp.bfd}
/>

<style>
  fieldset {
    display: flex;
    flex-wrap: wrap;
    align-items: start;
    gap: var(--s3);
  }
  fieldset > :global(.field) {
    flex: 1 1 11rem;
  }
  span {
    margin-top: 27px;
  }
</style>
