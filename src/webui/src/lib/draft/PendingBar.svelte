<script lang="ts">
  import { untrack } from 'svelte';
  import { whileVisible } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { session } from '$lib/session.svelte';
  import { Button } from '$lib/ui';
  import Bar from '$lib/ui/Bar.svelte';
  import Countdown from './Countdown.svelte';
  import { draft } from './draft.svelte';

  const POLL_SECONDS = 3;

  const allowed = $derived(session.can('config:read'));
  const pending = $derived(draft.status?.pending);
  const summary = $derived(draft.status?.draft);
  const reviewing = $derived(router.path === '/changes');

  $effect(() => {
    if (!allowed) return;
    let asking = false;
    async function poll() {
      if (asking) return;
      asking = true;
      await draft.poll().finally(() => (asking = false));
    }
    void untrack(poll);
    return whileVisible(POLL_SECONDS, poll);
  });
</script>

{#if allowed && pending && draft.deadline !== undefined}
  <Bar label="Commit on trial" urgent>
    <Countdown revision={pending.revision} deadline={draft.deadline} />
  </Bar>
{/if}
{#if allowed && summary?.changes && (summary.returned_from || !reviewing)}
  <Bar label="Pending changes" urgent={!!summary.returned_from}>
    <p role="status">
      {#if summary.returned_from}
        <strong>Revision {summary.returned_from} was reverted.</strong> Its edits are back in the draft.
      {:else}
        <strong>{summary.changes} pending {summary.changes === 1 ? 'change' : 'changes'}</strong>
        {#if summary.editors.length}by {summary.editors.join(', ')},{/if} not yet in force
      {/if}
    </p>
    {#if !reviewing}
      <Button variant="primary" href="/changes">{session.can('config:write') ? 'Review and commit' : 'Review'}</Button>
    {/if}
  </Bar>
{/if}
