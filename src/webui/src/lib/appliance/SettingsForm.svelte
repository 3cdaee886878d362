<!-- A form over the system settings. All of them share one set of edits. -->
<script lang="ts">
  import { untrack, type Snippet } from 'svelte';
  import type { ApiError } from '$lib/api';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, ErrorNotice, Loaded, Notice } from '$lib/ui';
  import { appliance } from './appliance.svelte';
  import { edits } from './edits.svelte';
  import type { Settings } from './types';

  interface Props {
    /** For a form that cannot shut its user out: no trial, unless other edits wait too. */
    trafficOnly?: boolean;
    children: Snippet<[Settings, ApiError | undefined]>;
  }
  let { trafficOnly = false, children }: Props = $props();

  const NAMES = {
    hostname: 'host name',
    management: 'management',
    dns: 'DNS',
    time: 'time',
    traffic: 'traffic',
    cluster: 'scale-out',
  };
  const task = new Task();
  let confirmSeconds = $state<number | null>(180);
  const offersTrial = $derived(!trafficOnly || edits.changed.includes('management'));
  const dirty = $derived(edits.changed.length > 0);

  $effect(() => {
    void appliance.data;
    untrack(() => edits.conflicted || edits.rebase());
  });

  async function submit(event: SubmitEvent) {
    event.preventDefault();
    const seconds = offersTrial ? confirmSeconds : null;
    await task.run(() => edits.apply(seconds), seconds ? undefined : 'The settings are in force');
    if (task.error?.code === 'stale') await appliance.reload();
  }

  $effect(() => {
    if (!dirty) task.error = undefined;
  });
</script>

<Loaded resource={appliance}>
  {#if edits.value}
    <form class="stack" onsubmit={submit}>
      {#if !session.can('admin')}<Notice>Only an administrator can change these settings.</Notice>{/if}
      <fieldset class="stack" disabled={!session.can('admin')}>{@render children(edits.value, task.error)}</fieldset>
      {#if dirty}
        <div class="apply stack">
          {#if edits.conflicted}
            <Notice tone="warn" title="These settings changed while you were editing">
              Keep your edits to replace that change, or undo them to see it.
              {#snippet actions()}<Button onclick={() => edits.rebase()}>Keep mine</Button>{/snippet}
            </Notice>
          {:else if !appliance.trial}
            <ErrorNotice error={task.error} />
          {/if}
          <div class="row">
            <Button type="submit" variant="primary" busy={task.busy} disabled={edits.conflicted || !!appliance.trial}>
              Apply
            </Button>
            {#if offersTrial}
              <select aria-label="Safety net" bind:value={confirmSeconds}>
                {#each [1, 3, 10] as minutes (minutes)}
                  <option value={minutes * 60}>Revert unless confirmed in {minutes} min</option>
                {/each}
                <option value={null}>Never revert</option>
              </select>
            {/if}
            <Button variant="ghost" onclick={() => edits.discard()}>Undo edits</Button>
            <span class="muted" role="status">
              {#if appliance.trial}
                First confirm the settings on trial, or let them revert.
              {:else}
                Edited: {edits.changed.map((key) => NAMES[key]).join(', ')}
              {/if}
            </span>
          </div>
        </div>
      {/if}
    </form>
  {/if}
</Loaded>

<style>
  .apply {
    position: sticky;
    bottom: 0;
    padding-block: var(--s3);
    border-top: 1px solid var(--border);
    background: var(--behind, var(--bg));
  }
</style>
