<script lang="ts">
  import { shutDown } from '$lib/appliance/power.svelte';
  import type { System } from '$lib/appliance/types';
  import { bytes, duration, time, words } from '$lib/format';
  import { session } from '$lib/session.svelte';
  import { showError } from '$lib/toast.svelte';
  import { Badge, Button, Card, Facts, Notice, Progress, Table, Time } from '$lib/ui';
  import { alarmKind } from '../alarms/kinds';
  import { dismissNotice } from './notices';

  let { system, onchange }: { system: System; onchange: () => unknown } = $props();

  const DISKS: Record<string, string | undefined> = { cfg: 'Configuration', data: 'Data' };
  const NEARLY_FULL = 0.9;

  const reboot = () =>
    shutDown('reboot', {
      title: `Reboot ${system.hostname}?`,
      body: 'Open connections end, and no traffic passes until the box is back.',
      action: 'Reboot',
    });
  const powerOff = () =>
    shutDown('power-off', {
      title: `Power off ${system.hostname}?`,
      body: 'No traffic passes until someone switches it on again. That cannot be done from here.',
      action: 'Power off',
    });
</script>

{#each system.notices as notice (notice.kind)}
  {@const { title, remedy } = alarmKind(notice.kind)}
  <Notice tone="warn" {title}>
    <p>{notice.detail} <span class="muted">(<Time value={notice.time} relative />)</span></p>
    <p>{remedy}</p>
    {#snippet actions()}
      {#if session.can('admin')}
        <Button size="small" onclick={() => dismissNotice(notice.kind).then(onchange, showError)}>Dismiss</Button>
      {/if}
    {/snippet}
  </Notice>
{/each}

<div class="grid">
  <Card title={system.hostname}>
    <Facts
      items={[
        ['Release', `${system.version} (${system.platform})`],
        ['Up for', duration(system.uptime_seconds)],
        ['Clock', time(system.time)],
        ['Time server', system.time_synchronised ? 'Synchronised' : 'Not synchronised'],
      ]}
    />
    {#if session.can('admin')}
      <div class="row"><Button onclick={reboot}>Reboot</Button><Button onclick={powerOff}>Power off</Button></div>
    {/if}
  </Card>
  <Card title="Storage">
    {#each system.disks as disk (disk.name)}
      {@const name = DISKS[disk.name] ?? words(disk.name)}
      {@const used = 1 - disk.free_bytes / disk.bytes}
      <div class="disk">
        <div class="row">{name}<span class="muted">{bytes(disk.free_bytes)} free of {bytes(disk.bytes)}</span></div>
        <Progress label="{name}: share in use" value={used} tone={used > NEARLY_FULL ? 'bad' : undefined} />
      </div>
    {/each}
  </Card>
</div>

<Card title="Ports" description="The console cannot be reached from a traffic port.">
  <Table label="Ports">
    <thead><tr><th>Port</th><th>For</th><th>Link</th><th>Addresses</th><th>Hardware address</th></tr></thead>
    <tbody>
      {#each system.ports as port (port.name)}
        <tr>
          <th scope="row">{port.name}</th>
          <td>{port.stack === 'management' ? 'Management' : 'Traffic'}</td>
          <td><Badge tone={port.link ? 'good' : 'neutral'}>{port.link ? 'Up' : 'No link'}</Badge></td>
          <td class="mono lines">{port.addresses.join('\n') || '–'}</td>
          <td class="mono">{port.mac}</td>
        </tr>
      {/each}
    </tbody>
  </Table>
</Card>

<style>
  .disk {
    display: grid;
    gap: var(--s2);
  }
  .disk .row {
    justify-content: space-between;
  }
  .lines {
    white-space: pre;
  }
</style>
