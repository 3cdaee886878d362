<script lang="ts">
  import Upload from '@lucide/svelte/icons/upload';
  import { bytes } from '$lib/format';

  interface Props {
    label: string;
    onfile: (file: File) => unknown;
    accept?: string;
    disabled?: boolean;
    /** The file to name, for an owner that remembers it longer than this does. */
    chosen?: File;
  }
  let { label, onfile, accept, disabled = false, chosen = $bindable() }: Props = $props();

  let over = $state(false);

  function take({ currentTarget: input }: { currentTarget: HTMLInputElement }) {
    const file = input.files?.[0];
    // So that the same file can be chosen again, once it is mended.
    input.value = '';
    if (file) onfile((chosen = file));
  }
</script>

<div class={{ over, disabled }}>
  <input
    type="file"
    aria-label={label}
    {accept}
    {disabled}
    onchange={take}
    ondragenter={() => (over = true)}
    ondragleave={() => (over = false)}
    ondrop={() => (over = false)}
  />
  <Upload size={16} />
  <strong>{label}</strong>
  <span class="muted truncate"
    >{chosen ? `${chosen.name} (${bytes(chosen.size)})` : 'Choose a file, or drop it here'}</span
  >
</div>

<style>
  div {
    position: relative;
    display: flex;
    flex-wrap: wrap;
    align-items: center;
    justify-content: center;
    gap: var(--s1) var(--s2);
    padding: var(--s4);
    border: 1px dashed var(--border-strong);
    border-radius: var(--radius);
  }
  div:hover:not(.disabled),
  .over {
    border-color: var(--accent);
    background: var(--selected);
  }
  div:has(:focus-visible) {
    outline: 2px solid var(--accent);
  }
  .disabled {
    color: var(--muted);
  }
  input {
    position: absolute;
    inset: 0;
    width: 100%;
    height: 100%;
    opacity: 0;
    cursor: pointer;
  }
  strong {
    font-weight: 500;
  }
</style>
