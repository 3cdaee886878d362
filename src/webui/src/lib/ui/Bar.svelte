<!-- A strip across the top of every page, for something that waits for a decision. -->
<script lang="ts">
  import type { Snippet } from 'svelte';

  let { label, urgent = false, children }: { label: string; urgent?: boolean; children: Snippet } = $props();
</script>

<section class={{ urgent }} aria-label={label}>{@render children()}</section>

<style>
  section {
    --tone: var(--accent);
    display: flex;
    flex-wrap: wrap;
    align-items: center;
    justify-content: space-between;
    gap: var(--s2) var(--s4);
    padding: var(--s2) var(--s4);
    border-block: 1px solid color-mix(in srgb, var(--tone) 35%, var(--surface));
    background: color-mix(in srgb, var(--tone) 9%, var(--surface));
    overflow-wrap: anywhere;
  }
  .urgent {
    --tone: var(--warn);
  }
</style>
