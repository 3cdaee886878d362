<script lang="ts">
  import Pencil from '@lucide/svelte/icons/pencil';
  import Trash from '@lucide/svelte/icons/trash-2';
  import DraftBadge from '$lib/editing/DraftBadge.svelte';
  import IconButton from '$lib/editing/IconButton.svelte';
  import { count } from '$lib/format';
  import { session } from '$lib/session.svelte';
  import { Badge, Button, Time } from '$lib/ui';
  import type { Row } from './backends';
  import type { BackendState } from './requests';
  import { standing } from './wording';

  interface Props {
    row: Row;
    editable: boolean;
    busy: boolean;
    onswitch: (state: BackendState) => void;
    onedit: () => void;
    onremove: () => void;
  }
  let { row, editable, busy, onswitch, onedit, onremove }: Props = $props();

  const { address, drafted, live } = $derived(row);
  const settings = $derived(drafted ?? live);
</script>

{#snippet verb(label: string, state: BackendState, variant?: 'ghost')}
  <Button size="small" {variant} aria-label="{label} {address}" onclick={() => busy || onswitch(state)}>{label}</Button>
{/snippet}

<tr>
  <td class="backend">
    <div class="row">
      <span class="mono">{address}</span>
      {#if settings?.emergency}<Badge>Emergency</Badge>{/if}
      <DraftBadge state={row.state} />
    </div>
  </td>
  <td class="state">
    {#if live}
      {@const [tone, label] = standing(live)}
      <Badge {tone}>{label}</Badge>
      {#if live.state === 'active' && live.since}<small class="muted"><Time value={live.since} relative /></small>{/if}
      {#if live.detail}<p class="muted">{live.detail}</p>{/if}
    {/if}
  </td>
  <td class="num">{settings?.weight ?? 1}</td>
  <td class="num">{count(live?.connections)}</td>
  <td class="num">{count(live?.total)}</td>
  <td>
    <div class="actions">
      {#if live && session.can('config:write')}
        {@render verb(live.state === 'active' ? 'Drain' : 'Enable', live.state === 'active' ? 'drain' : 'active')}
        {#if live.state !== 'disabled'}{@render verb('Disable', 'disabled', 'ghost')}{/if}
      {/if}
      {#if editable && drafted}
        <span>
          <IconButton icon={Pencil} label="Edit {address}" onclick={onedit} />
          <IconButton icon={Trash} label="Remove {address}" onclick={onremove} />
        </span>
      {/if}
    </div>
  </td>
</tr>

<style>
  td {
    vertical-align: middle;
  }
  .backend {
    width: 27%;
    white-space: nowrap;
  }
  .state {
    width: 30%;
    min-width: 11rem;
  }
  .num {
    width: 7%;
  }
  p {
    margin: var(--s1) 0 0;
    font-size: 0.8125rem;
    overflow-wrap: anywhere;
  }
  .actions {
    display: flex;
    align-items: center;
    gap: var(--s1);
    padding-left: var(--s3);
  }
  .actions span {
    display: flex;
    margin-left: auto;
  }
</style>
