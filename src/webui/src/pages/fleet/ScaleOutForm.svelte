<script lang="ts">
  import { complaintAt } from '$lib/appliance/edits.svelte';
  import SettingsForm from '$lib/appliance/SettingsForm.svelte';
  import WordsInput from '$lib/appliance/WordsInput.svelte';
  import { Card, Field } from '$lib/ui';
  import Choices from '../ca/Choices.svelte';
  import BgpFields from './BgpFields.svelte';
  import VrrpFields from './VrrpFields.svelte';

  const MODES = [
    { id: 'off', label: 'Off', hint: 'The box announces nothing.' },
    { id: 'bgp', label: 'BGP', hint: 'Routers spread the flows over all nodes.' },
    { id: 'vrrp', label: 'A pair', hint: 'One of two holds an address, by VRRP or CARP.' },
  ] as const;
</script>

<SettingsForm>
  {#snippet children({ cluster }, error)}
    <Card title="Mode">
      <Choices legend="Mode" options={MODES} bind:value={cluster.mode} />
      {#if cluster.mode === 'bgp'}
        <BgpFields bgp={cluster.bgp} {error} />
      {:else if cluster.mode === 'vrrp'}
        <VrrpFields vrrp={cluster.vrrp} {error} />
      {/if}
    </Card>
    {#if cluster.mode !== 'off'}
      <Card title="Among the nodes">
        <Field
          label="The nodes’ addresses"
          hint="On the link that faces the clients. Without them, open flows break when traffic moves."
          error={complaintAt(error, 'cluster.peers')}
        >
          <WordsInput value={cluster.peers} onchange={(typed) => (cluster.peers = typed)} />
        </Field><Field
          label="Service addresses"
          hint="Every node answers on these, such as the proxy’s."
          error={complaintAt(error, 'cluster.service_addresses')}
        >
          <WordsInput value={cluster.service_addresses} onchange={(typed) => (cluster.service_addresses = typed)} />
        </Field><Field
          label="Ports to watch"
          hint="The node steps back while one of these has no link."
          error={complaintAt(error, 'cluster.watch_ports')}
        >
          <WordsInput value={cluster.watch_ports} onchange={(typed) => (cluster.watch_ports = typed)} />
        </Field>
        <Field label="Seconds between self-tests" error={complaintAt(error, 'cluster.self_test_seconds')}>
          <input type="number" required min="1" max="3600" bind:value={cluster.self_test_seconds} />
        </Field>
      </Card>
    {/if}
  {/snippet}
</SettingsForm>
