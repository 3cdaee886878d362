<script lang="ts">
  import { complaintAt } from '$lib/appliance/edits.svelte';
  import { portLabel } from '$lib/appliance/ports';
  import Routes from '$lib/appliance/Routes.svelte';
  import SettingsForm from '$lib/appliance/SettingsForm.svelte';
  import type { System } from '$lib/appliance/types';
  import WordsInput from '$lib/appliance/WordsInput.svelte';
  import { Card, Checkbox, Field } from '$lib/ui';

  let { system }: { system: System } = $props();

  const own = $derived(system.ports.find(({ stack }) => stack === 'management'));
  const whereabouts = $derived(own && `It is now on ${own.name}, at ${own.addresses.join(', ') || 'no address'}.`);
</script>

<SettingsForm>
  {#snippet children(settings, error)}
    {@const { management, dns, time } = settings}
    <Card title="The console’s address" description={whereabouts}>
      <div class="grid">
        <Field label="Port" error={complaintAt(error, 'management.port')}>
          <select bind:value={management.port}>
            <option value={null}>The first one</option>
            {#each system.ports as port (port.name)}<option value={port.name}>{portLabel(port)}</option>{/each}
          </select>
        </Field>
        <Field
          label="Fixed addresses"
          hint="With their prefix, like 192.0.2.10/24. Part several by commas."
          error={complaintAt(error, 'management.addresses')}
        >
          <WordsInput value={management.addresses} onchange={(all) => (management.addresses = all)} />
        </Field>
      </div>
      <Checkbox label="Take an address by DHCP" bind:checked={management.dhcp} />
      <Routes routes={management.routes} path="management.routes" {error} />
    </Card>
    <Card title="Names and time">
      <div class="grid">
        <Field label="Host name" error={complaintAt(error, 'hostname')}>
          <input
            class="mono"
            required
            spellcheck="false"
            autocapitalize="off"
            bind:value={() => settings.hostname, (name) => (settings.hostname = name.trim())}
          />
        </Field>
        <Field
          label="Time servers"
          hint="NTP. Certificates can be judged only with a right clock."
          error={complaintAt(error, 'time.servers')}
        >
          <WordsInput value={time.servers} onchange={(all) => (time.servers = all)} />
        </Field>
        <Field label="DNS servers" hint="If empty, those that DHCP names." error={complaintAt(error, 'dns.servers')}>
          <WordsInput value={dns.servers} onchange={(all) => (dns.servers = all)} />
        </Field>
        <Field label="Search domains" error={complaintAt(error, 'dns.search')}>
          <WordsInput value={dns.search} onchange={(all) => (dns.search = all)} />
        </Field>
      </div>
    </Card>
  {/snippet}
</SettingsForm>

<style>
  .grid {
    --column: 20rem;
    align-items: start;
  }
</style>
