<script lang="ts">
  import { api, ok } from '$lib/api';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { session } from '$lib/session.svelte';
  import { Button, Empty, Loaded } from '$lib/ui';
  import FirmwareUpload from './FirmwareUpload.svelte';
  import RolloutCard from './RolloutCard.svelte';

  const cursor = $derived(Number(router.query.get('before')) || undefined);
  const rollouts = new Resource(
    () => ok(api.GET('/api/v1/fleet/rollouts', { params: { query: { cursor, limit: 20 } } })),
    { refreshSeconds: 2 },
  );
</script>

{#if session.can('admin')}<FirmwareUpload onstart={rollouts.reload} />{/if}
<Loaded resource={rollouts} isEmpty={({ items }) => !items.length}>
  {#snippet children({ items, next_cursor })}
    {#each items as rollout (rollout.id)}
      <RolloutCard
        {rollout}
        isNewest={!cursor && items.find(({ kind }) => kind === rollout.kind) === rollout}
        onchange={rollouts.reload}
      />
    {/each}
    <div class="row">
      {#if cursor}<Button onclick={() => router.setQuery({ before: null })}>Newest</Button>{/if}
      {#if next_cursor}<Button onclick={() => router.setQuery({ before: next_cursor })}>Older</Button>{/if}
    </div>
  {/snippet}
  {#snippet empty()}
    <Empty title="No rollouts"
      >Each commit, new root and firmware upgrade shows here as it goes from node to node.</Empty
    >
  {/snippet}
</Loaded>
