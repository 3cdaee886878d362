<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import { time } from '$lib/format';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, Code, ErrorNotice, Notice, Table } from '$lib/ui';
  import NodeRow from './NodeRow.svelte';
  import OwnSettings from './OwnSettings.svelte';

  const inviting = new Task();
  let issued = $state<Schemas['IssuedJoinToken']>();
  let opened = $state<string>();

  const invite = () => inviting.run(async () => (issued = await ok(api.POST('/api/v1/fleet/tokens', { body: {} }))));
</script>

<Card title="Nodes" description="They share the database {fleet.data?.database}.">
  {#snippet actions()}
    {#if session.can('admin')}<Button variant="primary" busy={inviting.busy} onclick={invite}>Add a node</Button>{/if}
  {/snippet}
  <ErrorNotice error={inviting.error} />
  {#if issued}
    <Notice tone="good" title="On the new box, open Fleet, choose “Join a fleet” and paste this token.">
      <div class="stack">
        <p>It admits one node until {time(issued.expires_at)}, and is not shown again. Keep it like a password.</p>
        <Code text={issued.token} />
        <div><Button size="small" onclick={() => (issued = undefined)}>Hide it</Button></div>
      </div>
    </Notice>
  {/if}
  <Table label="Nodes">
    <thead>
      <tr>
        <th>Node</th>
        <th>State</th>
        <th>Traffic</th>
        <th>Release</th>
        <th class="num">Revision</th>
        <th class="num">Open flows</th>
        <th class="num">Alarms</th>
        <th><span class="visually-hidden">Actions</span></th>
      </tr>
    </thead>
    <tbody>
      {#each fleet.nodes as node (node.name)}<NodeRow {node} onsettings={() => (opened = node.name)} />{/each}
    </tbody>
  </Table>
</Card>

{#if opened}<OwnSettings name={opened} onclose={() => (opened = undefined)} />{/if}
