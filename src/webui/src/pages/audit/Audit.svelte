<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { count } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { Task } from '$lib/task.svelte';
  import { Badge, Button, Empty, ErrorNotice, Loaded, Page, Table, Time } from '$lib/ui';
  import { describe, isRefusal } from './actions';
  import EntryDialog from './EntryDialog.svelte';
  import Filters, { FILTERS } from './Filters.svelte';
  import Verdict from './Verdict.svelte';
  import VerifyDialog from './VerifyDialog.svelte';

  const entries = new Resource(() => {
    const query = Object.fromEntries([...FILTERS, 'cursor'].map((key) => [key, router.query.get(key) || undefined]));
    return ok(api.GET('/api/v1/audit', { params: { query: { ...query, limit: 100 } } }));
  });
  const verifying = new Task();
  let verification = $state<Schemas['Verification']>();
  let isComparing = $state(false);
  let selected = $state<Schemas['AuditItem']>();

  function verify() {
    verification = undefined;
    return verifying.run(async () => {
      verification = await ok(api.GET('/api/v1/audit/verify'));
    });
  }
</script>

<Page title="Audit log" description="Who changed or looked at what. Each entry is chained to the one before it.">
  {#snippet actions()}
    <Button onclick={() => (isComparing = true)}>Check a noted hash</Button>
    <Button variant="primary" busy={verifying.busy} onclick={verify}>Verify the chain</Button>
  {/snippet}
  <ErrorNotice error={verifying.error} />
  {#if verification}<Verdict {verification} />{/if}
  <Filters onagain={() => entries.reload()} />
  <Loaded resource={entries} isEmpty={(page) => !page.items.length}>
    {#snippet children(page)}
      <div class="stack">
        <Table label="Audit entries">
          <thead
            ><tr
              ><th>Time</th><th>Who</th><th>What</th><th>Target</th><th>From</th>{#if fleet.member}<th>Node</th
                >{/if}</tr
            ></thead
          >
          <tbody>
            {#each page.items as entry (entry.position)}
              <tr>
                <td><Time value={entry.time} /></td>
                <td class={{ muted: !entry.actor }}>{entry.actor || (entry.address ? 'Not signed in' : 'Margay')}</td>
                <td>
                  <button class="open" aria-haspopup="dialog" onclick={() => (selected = entry)}>
                    {describe(entry.action)}
                  </button>
                  {#if isRefusal(entry.action)}<Badge tone="warn">Failed</Badge>{/if}
                </td>
                <td><div class="target truncate" title={entry.target}>{entry.target}</div></td>
                <td class="mono">{entry.address}</td>
                {#if fleet.member}<td class="node">{entry.node}</td>{/if}
              </tr>
            {/each}
          </tbody>
        </Table>
        <div class="row">
          {#if router.query.get('cursor')}
            <Button onclick={() => router.setQuery({ cursor: null })}>Newest</Button>
          {/if}
          {#if page.next_cursor}
            <Button onclick={() => router.setQuery({ cursor: page.next_cursor ?? null })}>Older</Button>
          {/if}
          <span class="muted">{count(page.items.length)} shown, newest first</span>
        </div>
      </div>
    {/snippet}
    {#snippet empty()}
      <Empty title="No entries match">Names, targets and addresses must match in full.</Empty>
    {/snippet}
  </Loaded>
</Page>

{#if selected}<EntryDialog entry={selected} onclose={() => (selected = undefined)} />{/if}
{#if isComparing}
  <VerifyDialog onverified={(found) => (verification = found)} onclose={() => (isComparing = false)} />
{/if}

<style>
  .open {
    padding: 0;
    border: 0;
    background: none;
    color: var(--accent);
    font: inherit;
    text-align: left;
    white-space: nowrap;
    cursor: pointer;
  }
  .open:hover {
    text-decoration: underline;
  }
  .node {
    white-space: nowrap;
  }
  .target {
    max-width: 22rem;
  }
</style>
