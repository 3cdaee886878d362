<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import { confirm } from '$lib/confirm.svelte';
  import More from '$lib/editing/More.svelte';
  import { count, time } from '$lib/format';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, Card, Checkbox, ErrorNotice, Notice, Progress, Table, Time } from '$lib/ui';
  import StateBadge from './StateBadge.svelte';

  interface Props {
    rollout: Schemas['Rollout'];
    /** Of its kind. No other can be retried. */
    isNewest: boolean;
    onchange: () => unknown;
  }
  let { rollout, isNewest, onchange }: Props = $props();

  const KINDS = { configuration: 'Configuration', firmware: 'Firmware', ca: 'CA' };
  const task = new Task();
  let allowsSensitive = $state(false);

  const title = $derived(`${KINDS[rollout.kind]}: ${rollout.target}`);
  const about = $derived({ params: { path: { id: rollout.id } } });
  const wanted = $derived(rollout.steps.filter(({ state }) => state !== 'skipped').length);
  const done = $derived(rollout.steps.filter(({ state }) => state === 'done').length);
  const isOpen = $derived(rollout.state === 'running' || rollout.state === 'failed');
  const isCommit = $derived(rollout.kind === 'configuration');
  const steers = $derived(isNewest && session.can(isCommit ? 'config:write' : 'admin'));
  // A commit that is done can still bring back a node that was changed by hand.
  const offersRetry = $derived(steers && rollout.state !== 'running' && (done < wanted || isCommit));

  async function retry() {
    const body = { allow_sensitive: allowsSensitive };
    await task.run(() => ok(api.POST('/api/v1/fleet/rollouts/{id}/retry', { ...about, body })));
    allowsSensitive = false;
    onchange();
  }

  async function cancel() {
    const body = 'No further node begins. Those that have it keep it, so the nodes may differ.';
    if (!(await confirm({ title: 'Cancel this rollout?', body, action: 'Cancel the rollout', danger: true }))) return;
    await task.run(() => ok(api.POST('/api/v1/fleet/rollouts/{id}/cancel', about)));
    onchange();
  }
</script>

<div role="group" aria-label={title}>
  <Card {title} description="Started {time(rollout.started_at)}{rollout.author ? ` by ${rollout.author}` : ''}">
    {#snippet actions()}<StateBadge state={rollout.state} />{/snippet}
    {#if isOpen}<Progress value={done / wanted} tone={rollout.state === 'failed' ? 'bad' : undefined} />{/if}
    {#if rollout.detail}<Notice tone={rollout.state === 'failed' ? 'bad' : 'neutral'}>{rollout.detail}</Notice>{/if}
    <More summary="Done at {done} of {count(wanted, 'node')}" used={isOpen || isNewest}>
      <Table label="Steps of {title}">
        <thead><tr><th>Node</th><th>State</th><th>Since</th><th>Detail</th></tr></thead>
        <tbody>
          {#each rollout.steps as step (step.node)}
            <tr>
              <th scope="row">{step.node}</th>
              <td><StateBadge state={step.state} /></td>
              <td><Time value={step.updated_at} relative /></td>
              <td class="detail">{step.detail}</td>
            </tr>
          {/each}
        </tbody>
      </Table>
    </More>
    <ErrorNotice error={task.error} />
    {#if offersRetry && isCommit && done < wanted && session.can('admin')}
      <Checkbox
        label="Allow sensitive changes"
        hint="A node may then turn on what it has off, such as a plaintext output."
        bind:checked={allowsSensitive}
      />
    {/if}
    {#if offersRetry || (steers && isOpen)}
      <div class="row">
        {#if offersRetry}<Button size="small" busy={task.busy} onclick={retry}
            >{done < wanted ? 'Retry' : 'Roll out again'}</Button
          >{/if}
        {#if isOpen}<Button size="small" onclick={cancel}>Cancel</Button>{/if}
      </div>
    {/if}
  </Card>
</div>

<style>
  tbody :is(th, td) {
    white-space: nowrap;
  }
  tbody .detail {
    width: 100%;
    min-width: 16rem;
    overflow-wrap: anywhere;
    white-space: normal;
  }
</style>
