<script lang="ts">
  import { api, ApiError, ok } from '$lib/api';
  import CommitFields from '$lib/draft/CommitFields.svelte';
  import { draft } from '$lib/draft/draft.svelte';
  import Findings from '$lib/draft/Findings.svelte';
  import { count } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { status } from '$lib/status.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Checkbox, Dialog, ErrorNotice, Loaded, Notice } from '$lib/ui';

  const LISTED = 10;
  const NEEDS_CONSENT = 409;

  let { open = $bindable(), number }: { open: boolean; number: number } = $props();

  const form = $props.id();
  const task = new Task();
  const against = $derived(draft.status?.revision.number);
  const outcome = new Resource(async () => {
    if (!open) return null;
    return ok(api.GET('/api/v1/config/revisions/{number}/diff', { params: { path: { number }, query: { against } } }));
  });

  let comment = $state('');
  let seconds = $state<number | null>(null);
  let sensitive = $state<string[]>([]);
  let consents = $state(false);

  async function send(etag: string) {
    const body = { comment, confirm_seconds: seconds, allow_sensitive: consents };
    const params = { path: { number }, header: { 'if-match': etag } };
    try {
      return await ok(api.POST('/api/v1/config/revisions/{number}/rollback', { params, body }));
    } catch (error) {
      if (!(error instanceof ApiError && error.code === 'sensitive' && error.status === NEEDS_CONSENT)) throw error;
      // The API names the findings only in its refusal, after a lead-in that is meant for programmers.
      sensitive = error.message.slice(error.message.indexOf(': ') + 2).split('; ');
      return undefined;
    }
  }

  async function rollBack(event: SubmitEvent) {
    event.preventDefault();
    await task.run(async () => {
      const done = await draft.writeOnce(send);
      if (!done) return;
      open = false;
      void status.reload();
      router.go(`/history?revision=${done.revision.number}`);
    });
  }
</script>

<Dialog bind:open title="Roll back to revision {number}">
  <form id={form} class="stack" onsubmit={rollBack}>
    <p>Its settings go into force at once, as a new revision. Pending changes stay in the draft.</p>
    <Loaded resource={outcome}>
      {#snippet children(diff)}
        {#if diff?.total}
          <Findings
            tone="info"
            title="What changes"
            items={diff.changes.slice(0, LISTED).map((change) => change.text)}
            advice={diff.total > LISTED ? `And ${count(diff.total - LISTED)} more.` : undefined}
          />
        {:else if diff}
          <Notice tone="info">The same settings are already in force.</Notice>
        {/if}
      {/snippet}
    </Loaded>
    {#if draft.status?.pending}
      <Notice tone="warn">Confirm or revert revision {draft.status.pending.revision} first.</Notice>
    {/if}
    <CommitFields bind:comment bind:seconds />
    {#if sensitive.length}
      <Findings tone="warn" title="Not rolled back yet: this is a sensitive change" items={sensitive} />
      <Checkbox label="Allow these sensitive changes" bind:checked={consents} />
    {/if}
    <ErrorNotice error={task.error} />
  </form>
  {#snippet footer()}
    <Button onclick={() => (open = false)}>Cancel</Button>
    <Button
      variant="danger"
      type="submit"
      {form}
      busy={task.busy}
      disabled={!outcome.data?.total || !!draft.status?.pending || (sensitive.length > 0 && !consents)}
    >
      Roll back
    </Button>
  {/snippet}
</Dialog>
