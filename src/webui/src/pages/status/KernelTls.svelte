<script lang="ts">
  import type { Schemas } from '$lib/api';
  import More from '$lib/editing/More.svelte';
  import { count } from '$lib/format';
  import { Card, Facts } from '$lib/ui';

  let { kernel }: { kernel: Schemas['KernelTls'] } = $props();

  const PATHS = {
    unused: 'No connection has shown it yet',
    kernel: 'The kernel encrypts',
    user_space: 'Fell back to user space',
  };
  const counters = $derived(Object.entries(kernel.counters).map(([name, value]) => [name, count(value)]));
</script>

<Card title="Kernel TLS">
  <Facts
    items={[
      ['In this kernel', kernel.available ? 'Available' : 'Not available'],
      ['Streaming', kernel.streaming === 'off' ? 'No streaming server' : PATHS[kernel.streaming]],
      ['Socket engine', kernel.engine === 'off' ? 'User space, as set' : PATHS[kernel.engine]],
      ...(kernel.available ? [['Keys taken by the kernel', count(kernel.sessions)]] : []),
    ]}
  />
  {#if counters.length}<More summary="The kernel’s counters"><Facts items={counters} /></More>{/if}
</Card>
