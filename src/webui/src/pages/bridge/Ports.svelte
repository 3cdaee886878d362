<script lang="ts">
  import type { Schemas } from '$lib/api';
  import { bitsPerSecond, bytes, count, words } from '$lib/format';
  import { choiceLabel } from '$lib/settings/labels';
  import { Badge, Table } from '$lib/ui';

  let { ports }: { ports: Schemas['Port'][] } = $props();

  function use({ role, pair, addresses, usable, used_by }: Schemas['Port']): string {
    if (pair !== null) return `Pair ${pair + 1}, ${role}`;
    if (role) return [words(role), used_by].filter(Boolean).join(': ');
    return usable ? 'Free' : addresses.join(', ') || 'Cannot be bridged';
  }
</script>

<Table label="Ports">
  <thead>
    <tr>
      <th>Port</th><th>Link</th><th>Use</th><th>Driver</th><th>MAC</th><th class="num">MTU</th>
      <th class="num">Received</th><th class="num">Sent</th>
    </tr>
  </thead>
  <tbody>
    {#each ports as port (port.name)}
      <tr>
        <td class="mono">{port.name}</td>
        <td>
          {#if port.link}
            <Badge tone="good">Up</Badge>
            {#if port.speed_mbit}{bitsPerSecond(port.speed_mbit * 1e6)}{/if}
          {:else if port.held_down}
            <Badge tone="warn">Down with its partner</Badge>
          {:else}
            <Badge tone={port.role ? 'bad' : undefined}>Down</Badge>
          {/if}
        </td>
        <td class="use">{use(port)}</td>
        <td>{port.driver ? choiceLabel('bridge.driver', port.driver) : '–'}{port.zero_copy ? ', zero copy' : ''}</td>
        <td class="mono">{port.mac ?? '–'}</td>
        <td class="num">{port.mtu}</td>
        <td class="num" title={count(port.frames_in, 'frame')}>{bytes(port.bytes_in)}</td>
        <td class="num" title={count(port.frames_out, 'frame')}>{bytes(port.bytes_out)}</td>
      </tr>
    {/each}
  </tbody>
</Table>

<style>
  td:not(.use) {
    white-space: nowrap;
  }
  @media (max-width: 600px) {
    tr > :nth-child(n + 4) {
      display: none;
    }
  }
</style>
