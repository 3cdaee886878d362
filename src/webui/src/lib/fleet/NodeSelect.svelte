<!-- One node of the fleet, or all as the empty value. -->
<script lang="ts">
  import type { HTMLSelectAttributes } from 'svelte/elements';
  import { fleet } from './fleet.svelte';

  let { value, ...rest }: HTMLSelectAttributes & { value: string } = $props();

  // A link may name a node that the fleet does not list.
  const names = $derived([...new Set([...fleet.nodes.map(({ name }) => name), value])].filter(Boolean));
</script>

<select {value} {...rest}>
  <option value="">All nodes</option>
  {#each names as name (name)}<option>{name}</option>{/each}
</select>
