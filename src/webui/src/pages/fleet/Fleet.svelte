<script lang="ts">
  import { onMount } from 'svelte';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { Loaded, Page, Tabs } from '$lib/ui';
  import Lone from './Lone.svelte';
  import Nodes from './Nodes.svelte';
  import Rollouts from './Rollouts.svelte';
  import Roots from './Roots.svelte';
  import ScaleOut from './ScaleOut.svelte';

  const OF_A_MEMBER = [
    { id: 'rollouts', label: 'Rollouts' },
    { id: 'ca', label: 'CA' },
  ];
  const tabs = $derived([
    { id: 'nodes', label: 'Nodes' },
    ...(fleet.member ? OF_A_MEMBER : []),
    { id: 'scale-out', label: 'Scale-out' },
  ]);

  onMount(() => void fleet.reload());
</script>

<Page title="Fleet" description="Several boxes with one configuration, one log and one root CA.">
  <Loaded resource={fleet}>
    <Tabs param="tab" {tabs} clears={['before']}>
      {#snippet children(tab)}
        {#if tab === 'rollouts'}
          <Rollouts />
        {:else if tab === 'ca'}
          <Roots />
        {:else if tab === 'scale-out'}
          <ScaleOut />
        {:else if fleet.member}
          <Nodes />
        {:else}
          <Lone />
        {/if}
      {/snippet}
    </Tabs>
  </Loaded>
</Page>
