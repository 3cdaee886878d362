<script lang="ts">
  import type { Snippet } from 'svelte';
  import type { Slot } from '$lib/appliance/types';
  import { words } from '$lib/format';
  import { Badge, Time, type Tone } from '$lib/ui';

  let { held, running, children }: { held: Slot; running: boolean; children?: Snippet } = $props();

  const STATES: Record<string, [Tone, label: string, meaning: string] | undefined> = {
    confirmed: ['good', 'Confirmed', 'The box boots this release.'],
    trial: ['warn', 'On trial', 'It has yet to pass its checks.'],
    armed: ['info', 'Armed', 'The next boot tries it, once.'],
    previous: ['neutral', 'Previous', 'The box can go back to it.'],
    failed: ['bad', 'Failed', 'It did not pass its trial.'],
    empty: ['neutral', 'Empty', 'The next release goes here.'],
  };
  const [tone, label, meaning] = $derived(STATES[held.state] ?? ['neutral' as Tone, words(held.state), '']);
  const title = $derived(`Slot ${held.name.toUpperCase()}`);
</script>

<section class={{ running }} aria-label={title}>
  <div class="row">
    <h2 class="muted">{title}</h2>
    {#if running}<Badge colour="var(--accent)">Running</Badge>{/if}
    <Badge {tone}>{label}</Badge>
  </div>
  <p class={['version', { muted: !held.version }]}>{held.version ?? 'No release'}</p>
  <p class="muted">
    {meaning}
    {#if held.installed}Installed <Time value={held.installed} relative />.{/if}
  </p>
  {@render children?.()}
</section>

<style>
  section {
    display: flex;
    flex-direction: column;
    gap: var(--s2);
    padding: var(--s4);
    border: 1px solid var(--border);
    border-radius: var(--radius);
    background: var(--surface);
    box-shadow: var(--shadow);
  }
  .running {
    border-color: var(--accent);
  }
  h2 {
    margin-right: auto;
    font-size: 0.875rem;
  }
  .version {
    font-size: 1.75rem;
    font-weight: 600;
    letter-spacing: -0.02em;
    line-height: 1.2;
    overflow-wrap: anywhere;
  }
</style>
