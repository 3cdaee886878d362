<script lang="ts">
  import type { Schemas } from '$lib/api';
  import { words } from '$lib/format';
  import { Card, Table } from '$lib/ui';

  const KINDS: Record<string, string | undefined> = {
    proxy: 'HTTP and SOCKS5 proxy',
    transparent: 'Redirected traffic',
    balancer: 'A virtual server that terminates TLS',
    stream: 'A virtual server that streams',
    ca: 'CA certificates and CRLs',
  };

  let { listeners }: { listeners: Schemas['Listener'][] } = $props();
</script>

<Card title="Listeners">
  {#if listeners.length}
    <Table label="Listeners">
      <thead><tr><th>Serves</th><th>Address</th></tr></thead>
      <tbody>
        {#each listeners as { kind, address } (address)}
          <tr><td>{KINDS[kind] ?? words(kind)}</td><td class="mono">{address}</td></tr>
        {/each}
      </tbody>
    </Table>
  {:else}
    <p class="muted">Margay listens on no port. <a href="/welcome">Choose how traffic arrives.</a></p>
  {/if}
</Card>
