<script lang="ts">
  import { fleet, type FleetNode } from '$lib/fleet/fleet.svelte';
  import { count } from '$lib/format';
  import { session } from '$lib/session.svelte';
  import { showError } from '$lib/toast.svelte';
  import { Badge, Button, Time } from '$lib/ui';
  import { flowsLink, term } from '../flows/filter';
  import { drain, isDrained, rejoin, revoke } from './nodes';
  import StateBadge from './StateBadge.svelte';

  let { node, onsettings }: { node: FleetNode; onsettings: () => void } = $props();

  const isHere = $derived(node.name === fleet.data?.node);
  const isUp = $derived(node.state === 'up');
  const isMember = $derived(node.state !== 'revoked');
  const announces = $derived(isUp && !!node.cluster && node.cluster !== 'off');
</script>

<tr>
  <th scope="row">
    {#if isHere || !isMember}{node.name}{:else}<a href="{node.url}/fleet" title={node.url}>{node.name}</a>{/if}
    {#if isHere}<small class="muted">this one</small>{/if}
  </th>
  <td>
    <StateBadge state={node.state} />
    {#if !isUp}<small class="muted"><Time value={node.revoked_at ?? node.last_seen} relative /></small>{/if}
    {#if isUp && node.decrypting === false}<Badge tone="bad">Not decrypting</Badge>{/if}
    {#if isUp && node.decrypting === null}<Badge tone="bad">No daemon</Badge>{/if}
  </td>
  <td>
    {#if announces && node.cluster}
      <StateBadge state={node.cluster} />
      {#if node.ordered}<small class="muted">told to {node.ordered}</small>{/if}
    {:else}
      <span class="muted">{isUp && node.cluster ? 'Not announced' : '–'}</span>
    {/if}
  </td>
  <td>{node.version ?? '–'}</td>
  <td class="num">{node.revision ?? '–'}</td>
  <td class="num">{isUp ? count(node.open_flows) : '–'}</td>
  <td class="num">
    {#if node.alarms}
      <a href="/alarms?node={node.name}" aria-label={count(node.alarms, 'alarm')}>{node.alarms}</a>
    {:else}
      0
    {/if}
  </td>
  <td>
    <div class="row">
      {#if announces && session.can('config:write')}
        {#if isDrained(node)}
          <Button size="small" onclick={() => rejoin(node).catch(showError)}>Rejoin</Button>
        {:else}
          <Button size="small" onclick={() => drain(node).catch(showError)}>Drain</Button>
        {/if}
      {/if}
      {#if !isHere && isMember && session.can('admin')}
        <Button size="small" variant="ghost" onclick={() => revoke(node).catch(showError)}>Revoke</Button>
      {/if}
      {#if isMember && session.can('config:read')}
        <Button size="small" variant="ghost" onclick={onsettings}>Own settings</Button>
      {/if}
      {#if session.can('flows:read')}
        <Button size="small" variant="ghost" href={flowsLink(term('node', node.name), { view: 'history' })}
          >Flows</Button
        >
      {/if}
    </div>
  </td>
</tr>

<style>
  th,
  td {
    white-space: nowrap;
  }
  small {
    font-weight: 400;
  }
  .row {
    flex-wrap: nowrap;
    justify-content: flex-end;
  }
</style>
