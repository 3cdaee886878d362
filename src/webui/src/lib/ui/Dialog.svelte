<script lang="ts">
  import X from '@lucide/svelte/icons/x';
  import { Dialog } from 'bits-ui';
  import type { Snippet } from 'svelte';
  import Button from './Button.svelte';

  interface Props {
    open?: boolean;
    title: string;
    children: Snippet;
    footer?: Snippet;
    wide?: boolean;
    /** At the side of the window, and closed by a click outside. */
    drawer?: boolean;
    /** False if the user must deal with it. */
    closable?: boolean;
    onclose?: () => void;
  }

  let {
    open = $bindable(),
    title,
    children,
    footer,
    wide = false,
    drawer = false,
    closable = true,
    onclose,
  }: Props = $props();
  let body = $state<HTMLElement>();

  function close() {
    open = false;
    onclose?.();
  }

  function focusFirstField(event: Event) {
    const field = body?.querySelector<HTMLElement>(':is(input, select, textarea):enabled:not([readonly])');
    if (!field) return;
    event.preventDefault();
    // Among radio buttons the focus belongs on the chosen one, from which the arrows move.
    const chosen = field.matches('[type=radio]') && field.closest('fieldset')?.querySelector<HTMLElement>(':checked');
    (chosen || field).focus();
  }
</script>

<!-- Mounted on opening, so that the latest dialog lies on top. A stray click outside must not discard a form, and
     the library's scroll lock writes a style attribute, which the content security policy forbids. -->
{#if open}
  <Dialog.Root bind:open={() => true, close}>
    <Dialog.Portal>
      <div class={['backdrop', { drawer }]}>
        <Dialog.Content
          preventScroll={false}
          interactOutsideBehavior={drawer ? 'close' : 'ignore'}
          escapeKeydownBehavior={closable ? 'close' : 'ignore'}
          onOpenAutoFocus={focusFirstField}
        >
          {#snippet child({ props })}
            <div {...props} class={['dialog', { wide }]}>
              <div class="head">
                <Dialog.Title level={2}>{title}</Dialog.Title>
                {#if closable}
                  <Button variant="ghost" size="small" aria-label="Close" onclick={close}><X size={16} /></Button>
                {/if}
              </div>
              <div class="body" bind:this={body}><div class="stack">{@render children()}</div></div>
              {#if footer}<div class="foot row">{@render footer()}</div>{/if}
            </div>
          {/snippet}
        </Dialog.Content>
      </div>
    </Dialog.Portal>
  </Dialog.Root>
{/if}

<style>
  .backdrop {
    position: fixed;
    z-index: 50;
    inset: 0;
    display: flex;
    align-items: center;
    justify-content: center;
    padding: var(--s3);
    background: rgb(10 13 20 / 55%);
  }
  .dialog {
    display: flex;
    flex-direction: column;
    width: 500px;
    max-width: 100%;
    max-height: 100%;
    border: 1px solid var(--border);
    border-radius: 12px;
    outline: none;
    background: var(--surface);
    box-shadow: var(--shadow-raised);
  }
  .wide {
    width: 860px;
  }
  .drawer {
    align-items: stretch;
    justify-content: flex-start;
    padding: 0;
  }
  .drawer .dialog {
    width: 280px;
    border-radius: 0;
  }
  .head {
    display: flex;
    align-items: center;
    justify-content: space-between;
    gap: var(--s3);
    padding: var(--s4) var(--s3) var(--s2) 20px;
    font-size: 1rem;
    font-weight: 600;
    overflow-wrap: anywhere;
  }
  .body {
    position: relative;
    padding: var(--s1) 20px 20px;
    overflow-y: auto;
    overscroll-behavior: contain;
  }
  .foot {
    justify-content: flex-end;
    padding: var(--s3) 20px;
    border-top: 1px solid var(--border);
  }
  :global(html:has([data-dialog-content])) {
    overflow: hidden;
  }
</style>
