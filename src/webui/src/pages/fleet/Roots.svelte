<script lang="ts">
  import { api, ok } from '$lib/api';
  import More from '$lib/editing/More.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Button, Empty, Loaded } from '$lib/ui';
  import RootCard from './RootCard.svelte';
  import RootDialog from './RootDialog.svelte';

  const roots = new Resource(async () => (await ok(api.GET('/api/v1/fleet/ca'))).items, { refreshSeconds: 2 });
  let isAdding = $state(false);
</script>

<div class="row">
  <p class="muted">Clients trust one root. Under it each node signs with a CA whose key never leaves that node.</p>
  {#if session.can('admin')}<Button variant="primary" onclick={() => (isAdding = true)}>New root</Button>{/if}
</div>
<Loaded resource={roots} isEmpty={(all) => !all.length}>
  {#snippet children(all)}
    {@const retired = all.filter(({ state }) => state === 'retired')}
    {#each all.filter(({ state }) => state !== 'retired') as root (root.id)}
      <RootCard {root} onchange={roots.reload} />
    {/each}
    {#if retired.length}
      <More summary="Retired roots">
        {#each retired as root (root.id)}<RootCard {root} onchange={roots.reload} />{/each}
      </More>
    {/if}
  {/snippet}
  {#snippet empty()}
    <Empty title="The fleet has no root yet"
      >Each node still signs with a CA of its own, and clients must trust all of them.</Empty
    >
  {/snippet}
</Loaded>

{#if isAdding}<RootDialog onstaged={roots.reload} onclose={() => (isAdding = false)} />{/if}

<style>
  p {
    flex: 1 1 16rem;
  }
</style>
