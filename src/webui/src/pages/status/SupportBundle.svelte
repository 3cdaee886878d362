<script lang="ts">
  import { download } from '$lib/api/transfer';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, ErrorNotice } from '$lib/ui';

  const task = new Task();
  const save = () => task.run(() => download('/api/v1/support-bundle', { method: 'POST' }));
</script>

<Card title="Support bundle">
  <div class="stack">
    <p>
      One file with this box's state, counters and settings, for whoever helps you. It has the box's own names and
      addresses, but no secret, no plaintext and no browsing history.
    </p>
    <div class="row">
      <Button busy={task.busy} disabled={!session.can('admin')} onclick={save}>Download a support bundle</Button>
      {#if !session.can('admin')}<span class="muted">Only an administrator can make one.</span>{/if}
    </div>
    <ErrorNotice error={task.error} />
  </div>
</Card>
