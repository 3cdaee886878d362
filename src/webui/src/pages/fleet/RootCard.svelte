<!-- One root, each node's CA under it, and the steps that lead on. -->
<script lang="ts">
  import { download } from '$lib/api';
  import { time } from '$lib/format';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, ErrorNotice, Facts, Notice, Table } from '$lib/ui';
  import { fingerprint } from '../ca/authority';
  import Answers from './Answers.svelte';
  import { activate, lagging, nameOf, retire, type Root } from './roots';
  import StateBadge from './StateBadge.svelte';

  let { root, onchange }: { root: Root; onchange: () => unknown } = $props();

  const task = new Task();
  const steps = $derived(session.can('admin') ? root.steps : []);
  const canForce = $derived(
    session.can('admin') && root.state === 'staged' && !!root.certificate && lagging(root).length > 0,
  );
  const take = (step: (root: Root) => Promise<void>) => task.run(() => step(root)).then(onchange);
  const save = (path: string) => task.run(() => download(`/api/v1/fleet/ca/${root.id}/${path}`));
</script>

<div role="group" aria-label={nameOf(root)}>
  <Card title={nameOf(root)}>
    {#snippet actions()}<StateBadge state={root.state} />{/snippet}
    {#each root.warnings as warning, index (index)}<Notice tone="warn">{warning}</Notice>{/each}
    {#if root.state === 'staged' && root.certificate}
      <p>Install this root on your clients, beside the present one. Then activate it.</p>
    {:else if root.state === 'previous'}
      <p>It is kept so that you can roll back. Retire it once you are sure that you will not.</p>
    {/if}
    {#if root.certificate}
      <Facts
        items={[
          ['Its key is', root.holder ? `on ${root.holder}` : 'in your PKI'],
          ['Expires', time(root.certificate.not_after)],
          ['SHA-256', fingerprint(root.certificate.sha256)],
        ]}
      />
    {/if}
    <Table label="Nodes under {nameOf(root)}">
      <thead><tr><th>Node</th><th>Its CA</th><th>Detail</th></tr></thead>
      <tbody>
        {#each root.nodes as ca, index (index)}
          <tr>
            <th scope="row">{ca.node}</th>
            <td><StateBadge state={ca.state} /></td>
            <td class="detail">
              {ca.detail}
              {#if root.source === 'external' && (ca.state === 'requested' || ca.state === 'signed')}
                <Button size="small" onclick={() => save(`requests/${ca.node}`)}>Download the request</Button>
              {:else if ca.serial && !ca.detail}
                <span class="muted mono">serial {ca.serial}</span>
              {/if}
            </td>
          </tr>
        {/each}
      </tbody>
    </Table>
    {#if steps.includes('answer')}<Answers {root} {onchange} />{/if}
    <ErrorNotice error={task.error} />
    <div class="row">
      {#if steps.includes('activate')}
        <Button variant={root.state === 'previous' ? 'secondary' : 'primary'} onclick={() => take(activate)}>
          {root.state === 'previous' ? 'Roll back to it' : 'Activate'}
        </Button>
      {:else if canForce}
        <Button onclick={() => take(activate)}>Activate without waiting</Button>
      {/if}
      {#if root.certificate}<Button onclick={() => save('export?format=pem')}>Download the root</Button>{/if}
      {#if root.rollout && root.state === 'active'}<Button href="/fleet?tab=rollouts">See the rollout</Button>{/if}
      {#if steps.includes('retire')}<Button variant="danger" onclick={() => take(retire)}>Retire</Button>{/if}
    </div>
  </Card>
</div>

<style>
  th {
    white-space: nowrap;
  }
  .detail {
    width: 100%;
    min-width: 14rem;
    overflow-wrap: anywhere;
  }
</style>
