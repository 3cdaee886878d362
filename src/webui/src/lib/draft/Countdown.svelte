<script lang="ts">
  import { api, ok } from '$lib/api';
  import { session } from '$lib/session.svelte';
  import { status } from '$lib/status.svelte';
  import { Task } from '$lib/task.svelte';
  import { showError } from '$lib/toast.svelte';
  import { Button } from '$lib/ui';
  import { draft } from './draft.svelte';
  import Timer from './Timer.svelte';

  let { revision, deadline }: { revision: number; deadline: number } = $props();

  const task = new Task();

  async function decide(choice: 'confirm' | 'revert', done: string) {
    await task.run(() => ok(api.POST(`/api/v1/config/${choice}`, { body: { revision } })), done);
    if (task.error) showError(task.error);
    await Promise.all([draft.reload(), status.reload()]);
  }
</script>

<p>
  <a href="/history?revision={revision}">Revision {revision}</a> is on trial.
  <Timer {deadline}>
    {#snippet running(left)}Unless confirmed, it reverts in {@render left()}.{/snippet}
    Its time is up, and Margay reverts it.
  </Timer>
</p>
{#if session.can('config:write')}
  <div class="row">
    <Button disabled={task.busy} onclick={() => decide('revert', `Revision ${revision} reverted`)}>Revert now</Button>
    <Button variant="primary" disabled={task.busy} onclick={() => decide('confirm', `Revision ${revision} confirmed`)}>
      Confirm
    </Button>
  </div>
{/if}
