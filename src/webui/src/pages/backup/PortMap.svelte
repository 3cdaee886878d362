<script lang="ts">
  import { portLabel } from '$lib/appliance/ports';
  import { Field, Notice } from '$lib/ui';
  import type { PortMapping } from './portMapping.svelte';

  let { mapping }: { mapping: PortMapping } = $props();
</script>

{#if mapping.theirs.length}
  <Notice title="This box has other ports">
    Say which port stands for each of the backup’s, and restore again. Nothing has changed yet.
  </Notice>
  {#each mapping.theirs as { name, use } (name)}
    <Field label="{name}, {use}">
      <select required bind:value={() => mapping.chosen[name], (port) => mapping.choose(name, port)}>
        <option value="" disabled>Choose a port</option>
        {#each mapping.ours as port (port.name)}<option value={port.name}>{portLabel(port)}</option>{/each}
        {#if !mapping.ours.some((port) => port.name === name)}
          <option value={name}>Keep the name, for a port that comes later</option>
        {/if}
      </select>
    </Field>
  {/each}
{/if}
