<script lang="ts">
  import { untrack } from 'svelte';
  import { ApiError } from '$lib/api';
  import { draft } from '$lib/draft/draft.svelte';
  import { outputNames } from '$lib/draft/outputs';
  import { same, type Tree } from '$lib/draft/tree';
  import EditorDialog from '$lib/editing/EditorDialog.svelte';
  import { complaint, sparse } from '$lib/editing/fields';
  import More from '$lib/editing/More.svelte';
  import { session } from '$lib/session.svelte';
  import SettingInput from '$lib/settings/SettingInput.svelte';
  import { Task } from '$lib/task.svelte';
  import { Field } from '$lib/ui';
  import { portMapText, settingOf, toOutput, toPortMap, wayOf } from './form';
  import { KINDS, put, sectionOf, tableOf, unusedName, type Entry } from './outputs';

  /** Without an entry, it adds a network output. */
  let { entry, onclose }: { entry?: Entry; onclose: () => void } = $props();

  const section = untrack(() => (entry ? sectionOf(entry) : 'outputs'));
  const original: Tree = untrack(() =>
    entry ? tableOf(entry) : { name: unusedName('sensor'), kind: 'pcap_over_ip', tls: true },
  );
  const isOnNetwork = section === 'outputs' && (original.kind ?? 'port') !== 'port';
  const options = section === 'loops' ? ['vlan', 'driver'] : ['vlan', 'flow_bytes', 'mtu', 'client_mac', 'origin_mac'];
  const task = new Task();
  let table = $state({ ...original });
  let serves = $state(Boolean(original.listen));
  let portMap = $state(portMapText(original.port_map));

  const help: Record<string, string> = $derived({
    address: table.kind === 'vxlan' ? 'Like 192.0.2.7:4789.' : 'Like 192.0.2.7:57012.',
    listen: 'An address of this box, like 192.0.2.1:57012.',
    tls: 'Without it, a reader on another host needs the waiver.',
    allow_plaintext: `${table.kind === 'vxlan' ? 'VXLAN has no encryption. ' : ''}Anyone on the path to another host can read passwords and all. The waiver is audited.`,
    clients: 'Networks, one on each line. With none, only this box may read.',
    tls_ca: serves
      ? 'With it, a reader must show a certificate from this CA.'
      : 'Without it, the system’s roots verify the reader.',
    tls_certificate: serves ? 'Required. With its chain.' : 'Only if the reader asks for one.',
    tls_name: 'The name in its certificate, if that is not its address.',
    tls_key: 'Unless it is in the certificate’s file.',
    group: 'Members of one group share the flows.',
    on_failure: 'Five unanswered heartbeats in a row mean that it is dead.',
  });
  const main = $derived(
    section === 'loops' ? ['inside', 'outside', 'on_failure', 'hold_millis', 'heartbeat_millis'] : wayOf(table, serves),
  );

  async function save() {
    const refuse = (field: string, detail: string) => new ApiError(422, { detail, errors: [{ field, detail }] });
    if (!entry && outputNames(draft.document).some(({ name }) => name === table.name)) {
      throw refuse('name', 'An output, a loop or a group has this name already.');
    }
    const port_map = toPortMap(portMap);
    if (!port_map) throw refuse('port_map', 'Write the port map like 443:80, 8443:8080.');
    await put(section, section === 'loops' ? sparse({ ...table, port_map }) : toOutput({ ...table, port_map }, serves));
  }
</script>

{#snippet input(key: string)}
  {@const setting = settingOf(section, key, help[key])}
  {@const error = complaint(task.error, key)}
  <div class={{ whole: setting.kind === 'switch' }}>
    <SettingInput
      {setting}
      path={key}
      errors={error ? { [key]: error } : {}}
      value={table[key]}
      onchange={(to) => (table[key] = to)}
    />
  </div>
{/snippet}

<EditorDialog
  title={entry ? `${section === 'loops' ? 'Loop' : 'Output'} ${entry.name}` : 'New network output'}
  action="Save to draft"
  dirty={!same(table, original) || portMap !== portMapText(original.port_map)}
  readonly={!session.can('config:write')}
  wide
  {task}
  {save}
  {onclose}
>
  <div class="inputs">
    {#if !entry}{@render input('name')}{/if}
    {@render input('group')}
    {#if isOnNetwork}
      <Field label="Protocol">
        <select bind:value={table.kind}>
          <option value="pcap_over_ip">{KINDS.pcap_over_ip}</option>
          <option value="vxlan">{KINDS.vxlan}</option>
        </select>
      </Field>
    {/if}
    {#if table.kind === 'pcap_over_ip'}
      <Field label="Who connects">
        <select bind:value={serves}>
          <option value={false}>Margay connects to the reader</option>
          <option value={true}>Readers connect to Margay</option>
        </select>
      </Field>
    {/if}
    {#each main as key (key)}{@render input(key)}{/each}
  </div>
  <More summary="How frames look" used={['port_map', ...options].some((key) => key in original)}>
    <div class="inputs">
      <Field
        label="Port map"
        hint="443:80 shows the origin’s port 443 as 80."
        error={complaint(task.error, 'port_map')}
      >
        <input type="text" spellcheck="false" autocomplete="off" bind:value={portMap} />
      </Field>
      {#each options as key (key)}{@render input(key)}{/each}
    </div>
  </More>
</EditorDialog>

<style>
  .inputs {
    display: grid;
    grid-template-columns: repeat(auto-fill, minmax(min(100%, 17rem), 1fr));
    align-items: start;
    gap: var(--s4);
  }
  .whole {
    grid-column: 1 / -1;
  }
</style>
