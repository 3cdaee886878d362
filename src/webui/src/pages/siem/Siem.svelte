<script lang="ts">
  import { api, ok } from '$lib/api';
  import { Resource } from '$lib/resource.svelte';
  import { session } from '$lib/session.svelte';
  import { Button, Empty, Loaded, Page } from '$lib/ui';
  import DestinationCard from './DestinationCard.svelte';
  import DestinationDialog from './DestinationDialog.svelte';
  import type { Destination } from './kinds';
  import Pull from './Pull.svelte';

  const destinations = new Resource(() => ok(api.GET('/api/v1/destinations')), { refreshSeconds: 5 });
  const reload = () => destinations.reload();
  let editing = $state<Destination | 'new'>();
</script>

<Page title="SIEM" description="Push flows, the audit log and alarms to your SIEM, or let it pull them.">
  {#snippet actions()}
    {#if session.can('admin')}
      <Button variant="primary" onclick={() => (editing = 'new')}>Add destination</Button>
    {/if}
  {/snippet}
  <Loaded resource={destinations} isEmpty={(page) => !page.items.length}>
    {#snippet children(page)}
      <div class="stack">
        {#each page.items as destination (destination.id)}
          <DestinationCard {destination} onedit={() => (editing = destination)} onchange={reload} />
        {/each}
      </div>
    {/snippet}
    {#snippet empty()}
      <Empty title="No destinations">
        An administrator can add syslog, Splunk, Elasticsearch, OpenSearch or Kafka. While one is down, its events wait
        in the log.
      </Empty>
    {/snippet}
  </Loaded>
  <Pull />
</Page>

{#if editing}
  <DestinationDialog
    existing={editing === 'new' ? undefined : editing}
    onsaved={reload}
    onclose={() => (editing = undefined)}
  />
{/if}
