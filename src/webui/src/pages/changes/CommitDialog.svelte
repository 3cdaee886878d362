<script lang="ts">
  import { api, ok } from '$lib/api';
  import CommitFields from '$lib/draft/CommitFields.svelte';
  import { draft } from '$lib/draft/draft.svelte';
  import Findings from '$lib/draft/Findings.svelte';
  import { count } from '$lib/format';
  import { status } from '$lib/status.svelte';
  import { Task } from '$lib/task.svelte';
  import { toast } from '$lib/toast.svelte';
  import { Button, Dialog, ErrorNotice } from '$lib/ui';
  import CheckResult from './CheckResult.svelte';
  import type { Review } from './review';

  const TRIAL_SECONDS = 120;
  const LISTED = 5;

  let { open = $bindable(), review }: { open: boolean; review: Review } = $props();

  const form = $props.id();
  const task = new Task();
  const locksOut = $derived(review.check?.locks_out ?? false);
  const rest = $derived(review.diff.total - LISTED);
  let comment = $state('');
  let chosen = $state<number | null>(TRIAL_SECONDS);
  const seconds = $derived(chosen ?? (locksOut ? TRIAL_SECONDS : null));

  async function commit(event: SubmitEvent) {
    event.preventDefault();
    const request = { params: { header: { 'if-match': review.etag } }, body: { comment, confirm_seconds: seconds } };
    await task.run(async () => {
      const { revision, pending, rollout } = await draft.writeOnce(() =>
        ok(api.POST('/api/v1/config/commit', request)),
      );
      const where = rollout ? ' here, and goes to the other nodes' : '';
      toast(`Revision ${revision.number} is in force${where}${pending ? '. Confirm it to keep it.' : ''}`);
      open = false;
      comment = '';
      void status.reload();
    });
  }
</script>

<Dialog bind:open title="Commit the draft">
  <form id={form} class="stack" onsubmit={commit}>
    <Findings
      tone="info"
      title="What goes into force"
      items={review.diff.changes.slice(0, LISTED).map((change) => change.text)}
      advice={rest > 0 ? `And ${count(rest)} more.` : undefined}
    />
    {#if review.refusal || locksOut || review.check?.sensitive.length}<CheckResult {review} />{/if}
    <CommitFields bind:comment bind:seconds={() => seconds, (to) => (chosen = to)} trialOnly={locksOut} />
    <ErrorNotice error={task.error} />
  </form>
  {#snippet footer()}
    <Button onclick={() => (open = false)}>Cancel</Button>
    <Button variant="primary" type="submit" {form} busy={task.busy} disabled={!review.check?.may_commit}>Commit</Button>
  {/snippet}
</Dialog>
