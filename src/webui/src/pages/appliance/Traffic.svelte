<script lang="ts">
  import { complaintAt } from '$lib/appliance/edits.svelte';
  import Redirection from '$lib/appliance/Redirection.svelte';
  import Routes from '$lib/appliance/Routes.svelte';
  import SettingsForm from '$lib/appliance/SettingsForm.svelte';
  import TrafficPorts from '$lib/appliance/TrafficPorts.svelte';
  import type { System } from '$lib/appliance/types';
  import WordsInput from '$lib/appliance/WordsInput.svelte';
  import { Card, Checkbox, Field } from '$lib/ui';

  let { system }: { system: System } = $props();

  // A range stays text.
  const asPorts = (typed: string[]) => typed.map((word) => (/^[1-9]\d{0,8}$/.test(word) ? +word : word));
</script>

<SettingsForm trafficOnly>
  {#snippet children({ traffic }, error)}
    <Card
      title="Traffic ports"
      description="The proxy and transparent mode need addresses. The ports of a bridge, a mirror or a loop need none."
    >
      <TrafficPorts ports={traffic.ports} present={system.ports} {error} />
    </Card>
    <Card title="Routes for traffic" description="To the origins, and to clients beyond a router.">
      <Routes routes={traffic.routes} path="traffic.routes" {error} />
      <Field label="Fetch lists and revocation data through" error={complaintAt(error, 'traffic.fetch_via')}>
        <select bind:value={traffic.fetch_via}>
          <option value="management">The management port</option>
          <option value="traffic">The traffic ports</option>
        </select>
      </Field>
    </Card>
    <Card title="Transparent mode">
      <Redirection />
      <Field
        label="TCP ports to intercept"
        hint="Like 443, 8000-8100."
        error={complaintAt(error, 'traffic.intercept_ports')}
      >
        <WordsInput
          placeholder="All"
          value={traffic.intercept_ports.map(String)}
          onchange={(typed) => (traffic.intercept_ports = asPorts(typed))}
        />
      </Field>
      <Checkbox
        label="Reject QUIC"
        hint="Browsers then use TCP at once. QUIC that is let through is not inspected."
        bind:checked={traffic.reject_quic}
      />
    </Card>
  {/snippet}
</SettingsForm>
