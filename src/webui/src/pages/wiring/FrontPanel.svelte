<script lang="ts">
  import Jack from './Jack.svelte';
  import type { Port, Rate } from './ports';

  let { ports, rates, onchoose }: { ports: Port[]; rates: Map<string, Rate>; onchoose: (name: string) => void } =
    $props();

  function onkeydown(event: KeyboardEvent & { currentTarget: HTMLElement }) {
    const jacks = [...event.currentTarget.querySelectorAll('button')];
    const at = jacks.findIndex((jack) => jack === event.target);
    const row = jacks.filter((jack) => jack.offsetTop === jacks[0].offsetTop).length;
    const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - row, ArrowDown: at + row };
    const next = { ...moves, Home: 0, End: jacks.length - 1 }[event.key];
    if (next === undefined || event.altKey) return;
    event.preventDefault();
    jacks[next]?.focus();
  }
</script>

<div class="chassis">
  <span class="ear"></span>
  <!-- svelte-ignore a11y_no_noninteractive_element_interactions (the keys come from its buttons) -->
  <div class="jacks" role="group" aria-label="Front panel" {onkeydown}>
    {#each ports as port (port.name)}
      <Jack {port} rate={rates.get(port.name)} onclick={() => onchoose(port.name)} />
    {:else}
      <p class="muted">This box shows no port.</p>
    {/each}
  </div>
  <span class="ear"></span>
</div>

<style>
  .chassis {
    display: flex;
    border: 1px solid var(--border-strong);
    border-radius: var(--radius);
    background: var(--surface-2);
  }
  .ear {
    --screw: radial-gradient(circle, var(--border-strong) 4px, transparent 5px);
    flex: none;
    width: 28px;
    background:
      var(--screw) center top / 28px 36px no-repeat,
      var(--screw) center bottom / 28px 36px no-repeat;
  }
  .jacks {
    display: grid;
    flex: 1;
    grid-template-columns: repeat(auto-fill, minmax(120px, 1fr));
    gap: var(--s2);
    min-width: 0;
    padding: var(--s3);
    border-inline: 1px solid var(--border);
  }
  @media (max-width: 600px) {
    .ear {
      display: none;
    }
    .jacks {
      padding: var(--s2);
      border: 0;
    }
  }
</style>
