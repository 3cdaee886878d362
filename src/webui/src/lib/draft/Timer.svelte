<script lang="ts">
  import type { Snippet } from 'svelte';

  interface Props {
    /** By `performance.now()`. */
    deadline: number;
    /** The sentence around the time that is left. */
    running: Snippet<[Snippet]>;
    /** What is said once the time is up. */
    children: Snippet;
  }
  let { deadline, running, children }: Props = $props();

  let now = $state(performance.now());
  const seconds = $derived(Math.max(0, Math.floor((deadline - now) / 1000)));

  $effect(() => {
    const timer = setInterval(() => (now = performance.now()), 250);
    return () => clearInterval(timer);
  });
</script>

{#snippet left()}
  <strong class="num" role="timer">{Math.floor(seconds / 60)}:{String(seconds % 60).padStart(2, '0')}</strong>
{/snippet}

{#if seconds > 0}{@render running(left)}{:else}{@render children()}{/if}
