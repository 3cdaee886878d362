<!-- A form in a dialog, open for as long as it is mounted. A failure is shown in it, and keeps what was typed. -->
<script lang="ts">
  import type { Snippet } from 'svelte';
  import { Task } from '$lib/task.svelte';
  import Button from './Button.svelte';
  import Dialog from './Dialog.svelte';
  import ErrorNotice from './ErrorNotice.svelte';

  interface Props {
    title: string;
    /** The submit button's label. */
    action: string;
    /** The toast on success. */
    done?: string;
    danger?: boolean;
    task?: Task;
    /** The code of a refusal that the form shows in its own way. */
    handles?: string;
    submit: () => Promise<unknown>;
    onclose: () => void;
    children: Snippet;
  }
  let { title, action, done, danger, task = new Task(), handles, submit, onclose, children }: Props = $props();

  const id = $props.id();
  let open = $state(true);
  let failure = $state<HTMLElement>();

  $effect(() => {
    if (!open && !task.busy) onclose();
  });
  $effect(() => failure?.scrollIntoView({ block: 'nearest' }));

  async function onsubmit(event: SubmitEvent) {
    event.preventDefault();
    if (task.busy) return;
    if (await task.run(submit, done)) open = false;
  }
</script>

<Dialog bind:open {title}>
  <form {id} class="stack" {onsubmit}>
    {@render children()}
    {#if task.error && task.error.code !== handles}<div bind:this={failure}>
        <ErrorNotice error={task.error} />
      </div>{/if}
  </form>
  {#snippet footer()}
    <Button disabled={task.busy} onclick={() => (open = false)}>Cancel</Button>
    <Button type="submit" form={id} variant={danger ? 'danger' : 'primary'} busy={task.busy}>{action}</Button>
  {/snippet}
</Dialog>
