<script lang="ts">
  import Trash from '@lucide/svelte/icons/trash-2';
  import type { ApiError } from '$lib/api';
  import IconButton from '$lib/editing/IconButton.svelte';
  import { Button, Checkbox, Field } from '$lib/ui';
  import { complaintAt } from './edits.svelte';
  import { portLabel } from './ports';
  import type { System, TrafficPort } from './types';
  import WordsInput from './WordsInput.svelte';

  let { ports, present, error }: { ports: TrafficPort[]; present: System['ports']; error?: ApiError } = $props();

  const choices = $derived(present.filter(({ stack }) => stack === 'dataplane'));

  function add() {
    const unused = choices.find(({ name }) => !ports.some((port) => port.name === name));
    ports.push({ name: unused?.name ?? '', vlan: null, addresses: [], clients: !ports.some((port) => port.clients) });
  }
</script>

{#each ports as port, at (port)}
  {@const about = (key: string) => complaintAt(error, `traffic.ports.${at}.${key}`)}
  <fieldset aria-label="Traffic port {at + 1}">
    <div class="fields">
      <Field label="Port" error={about('name')}>
        <select required bind:value={port.name}>
          {#if !choices.some(({ name }) => name === port.name)}
            <option value={port.name}>{port.name ? `${port.name} (absent)` : 'Choose a port'}</option>
          {/if}
          {#each choices as choice (choice.name)}<option value={choice.name}>{portLabel(choice)}</option>{/each}
        </select>
      </Field>
      <Field label="VLAN" error={about('vlan')}>
        <input type="number" min="1" max="4094" placeholder="None" bind:value={port.vlan} />
      </Field>
      <Field label="Addresses" error={about('addresses')}>
        <WordsInput placeholder="Like 10.0.1.1/24" value={port.addresses} onchange={(all) => (port.addresses = all)} />
      </Field>
    </div>
    <div class="row">
      <Checkbox label="Faces the clients" bind:checked={port.clients} />
      <IconButton icon={Trash} label="Remove traffic port {at + 1}" onclick={() => ports.splice(at, 1)} />
    </div>
  </fieldset>
{/each}
<div class="row">
  <Button size="small" disabled={!choices.length} onclick={add}>Add a port</Button>
  {#if !choices.length}<small class="muted">This box has no port besides the one for management.</small>{/if}
</div>

<style>
  fieldset {
    display: grid;
    gap: var(--s2);
    padding: var(--s3) var(--s3) var(--s2);
    border: 1px solid var(--border);
    border-radius: var(--radius);
  }
  fieldset .row {
    justify-content: space-between;
  }
  .fields {
    display: grid;
    grid-template-columns: minmax(0, 1fr) 6rem minmax(0, 1fr);
    align-items: start;
    gap: var(--s3);
  }
  @media (max-width: 600px) {
    .fields {
      grid-template-columns: minmax(0, 1fr) 6rem;
    }
    .fields > :global(:last-child) {
      grid-column: 1 / -1;
    }
  }
</style>
