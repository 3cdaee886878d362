<script lang="ts">
  import type { Snippet } from 'svelte';
  import { confirm } from '$lib/confirm.svelte';
  import type { Task } from '$lib/task.svelte';
  import { toast } from '$lib/toast.svelte';
  import { Button, Dialog, ErrorNotice } from '$lib/ui';

  interface Props {
    title: string;
    action: string;
    /** Closing then asks first. */
    dirty: boolean;
    readonly?: boolean;
    /** The form says why it cannot be saved as it is. */
    blocked?: boolean;
    wide?: boolean;
    task: Task;
    /** Returns false to stay open for another step. */
    save: () => Promise<unknown>;
    onclose: () => void;
    children: Snippet;
  }
  const {
    title,
    action,
    dirty,
    readonly = false,
    blocked,
    wide = false,
    task,
    save,
    onclose,
    children,
  }: Props = $props();
  const id = $props.id();

  async function close() {
    const question = { title: 'Discard your edits?', body: 'They are not in the draft yet.', action: 'Discard' };
    if (!dirty || (await confirm({ ...question, danger: true }))) onclose();
  }

  function submit(event: SubmitEvent) {
    event.preventDefault();
    if (task.busy) return;
    void task.run(async () => {
      if ((await save()) === false) return;
      toast('Saved to the draft');
      onclose();
    });
  }
</script>

<Dialog bind:open={() => true, (open) => open || close()} {title} {wide}>
  <form {id} class="stack" onsubmit={submit}>
    <fieldset class="stack" disabled={readonly}>{@render children()}</fieldset>
    {#if task.error}
      <div {@attach (notice) => notice.scrollIntoView({ block: 'nearest' })}><ErrorNotice error={task.error} /></div>
    {/if}
  </form>
  {#snippet footer()}
    <Button onclick={close}>{readonly ? 'Close' : 'Cancel'}</Button>
    {#if !readonly}<Button type="submit" form={id} variant="primary" busy={task.busy} disabled={blocked}
        >{action}</Button
      >{/if}
  {/snippet}
</Dialog>

<style>
  fieldset {
    min-width: 0;
    margin: 0;
    padding: 0;
    border: 0;
  }
</style>
