<!-- What the firewall does under the settings in force. -->
<script lang="ts">
  import { status } from '$lib/status.svelte';
  import { Notice } from '$lib/ui';
  import { appliance } from './appliance.svelte';

  const traffic = $derived(appliance.data?.settings.traffic);
  const listening = $derived(status.data?.listeners.some(({ kind }) => kind === 'transparent'));
  const facing = $derived(
    (traffic?.ports ?? []).filter((port) => port.clients).map(({ name, vlan }) => (vlan ? `${name}.${vlan}` : name)),
  );
</script>

{#if !listening}
  <Notice tone="neutral">
    Once Margay <a href="/welcome?step=traffic&way=transparent">listens in transparent mode</a>, the firewall sets
    itself up.
  </Notice>
{:else if traffic && facing.length}
  <Notice tone="good" title="The firewall is set up by itself">
    It hands {traffic.intercept_ports.length ? `TCP to port ${traffic.intercept_ports.join(', ')}` : 'all TCP'} from
    {facing.join(', ')} to Margay, and {traffic.reject_quic ? 'rejects QUIC' : 'lets QUIC through uninspected'}. Make
    this box the clients’ gateway.
  </Notice>
{:else}
  <Notice tone="warn" title="No port faces the clients">
    Nothing is intercepted until one does. The firewall then sets itself up.
  </Notice>
{/if}
