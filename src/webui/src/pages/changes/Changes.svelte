<script lang="ts">
  import { onMount } from 'svelte';
  import { api, ok } from '$lib/api';
  import { confirm } from '$lib/confirm.svelte';
  import DiffView from '$lib/draft/DiffView.svelte';
  import { draft } from '$lib/draft/draft.svelte';
  import ExportDialog from '$lib/draft/ExportDialog.svelte';
  import Findings from '$lib/draft/Findings.svelte';
  import { ago, count } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, Empty, ErrorNotice, Loaded, Notice, Page } from '$lib/ui';
  import CheckResult from './CheckResult.svelte';
  import CommitDialog from './CommitDialog.svelte';
  import ImportDialog from './ImportDialog.svelte';
  import Replay from './Replay.svelte';
  import { readReview } from './review';

  const review = new Resource(() => readReview(draft.etag));
  const discarding = new Task();
  const writable = $derived(session.can('config:write'));
  const summary = $derived(draft.status?.draft);
  const edited = $derived(
    summary?.updated_at && summary.editors.length
      ? `Edited by ${summary.editors.join(', ')}; last ${ago(summary.updated_at)}.`
      : undefined,
  );
  const pending = $derived(draft.status?.pending);

  let committing = $state(false);
  let importing = $state(false);
  let exporting = $state(false);

  onMount(() => void draft.reload());

  async function discard() {
    const etag = review.data?.etag;
    const agreed = await confirm({
      title: 'Discard the draft?',
      body: `This drops everybody’s pending changes, and cannot be undone. ${edited ?? ''}`,
      action: 'Discard',
      danger: true,
    });
    if (!agreed) return;
    const send = () => ok(api.DELETE('/api/v1/config/draft', { params: { header: { 'if-match': etag } } }));
    await discarding.run(() => draft.writeOnce(send), 'Draft discarded');
  }
</script>

<Page title="Changes" description="Everybody’s edits wait in one draft. None reaches traffic before a commit.">
  {#snippet actions()}
    <Button variant="ghost" onclick={() => (exporting = true)}>Export…</Button>
    {#if writable}
      <Button variant="ghost" onclick={() => (importing = true)}>Import…</Button>
      {#if review.data?.diff.total}
        <Button busy={discarding.busy} onclick={discard}>Discard…</Button>
        <Button
          variant="primary"
          disabled={!review.data.etag || !review.data.check?.may_commit || !!pending}
          onclick={() => (committing = true)}
        >
          Commit…
        </Button>
      {/if}
    {/if}
  {/snippet}

  <ErrorNotice error={discarding.error} />
  <Loaded resource={review} isEmpty={(data) => !data.diff.total}>
    {#snippet empty()}
      <Empty title="No pending changes">
        Edits to the <a href="/policy">policy</a>, <a href="/lists">lists</a> and <a href="/settings">settings</a>
        appear here for review. Earlier commits are in the <a href="/history">history</a>.
      </Empty>
    {/snippet}
    {#snippet children(data)}
      <div class="stack">
        {#if !writable}
          <Notice tone="info">Your role can review these changes, but not commit them.</Notice>
        {:else if pending}
          <Notice tone="info">Confirm or revert revision {pending.revision} before the next commit.</Notice>
        {/if}
        <CheckResult review={data} />
        <Findings
          tone="warn"
          title="Also changed in force since this draft began"
          items={summary?.conflicts ?? []}
          advice="A commit replaces those values with the draft’s."
        />
        <Card
          title="{count(data.diff.total)} pending {data.diff.total === 1 ? 'change' : 'changes'}"
          description={edited}
        >
          <DiffView diff={data.diff} />
        </Card>
        {#if data.check && session.can('flows:read')}<Replay etag={data.etag} />{/if}
      </div>
    {/snippet}
  </Loaded>
</Page>

{#if review.data}<CommitDialog bind:open={committing} review={review.data} />{/if}
<ImportDialog bind:open={importing} />
<ExportDialog bind:open={exporting} />
