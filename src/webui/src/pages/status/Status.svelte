<script lang="ts">
  import { api, ok } from '$lib/api';
  import { Resource } from '$lib/resource.svelte';
  import { status } from '$lib/status.svelte';
  import { Card, Facts, Loaded, Notice, Page } from '$lib/ui';
  import QuicNotice from '../bridge/QuicNotice.svelte';
  import Summary from '../bridge/Summary.svelte';
  import Decryption from './Decryption.svelte';
  import KernelTls from './KernelTls.svelte';
  import Listeners from './Listeners.svelte';
  import Mode from './Mode.svelte';
  import Processes from './Processes.svelte';
  import SelfTest from './SelfTest.svelte';
  import SupportBundle from './SupportBundle.svelte';

  const daemon = new Resource(() => ok(api.GET('/api/v1/status')), { refreshSeconds: 5 });
  const bridge = new Resource(() => ok(api.GET('/api/v1/bridge')), { refreshSeconds: 5 });

  async function onchange() {
    await Promise.all([daemon.reload(), status.reload()]);
  }
</script>

<Page title="Status" description="What is running on this box, and the switches that affect all traffic.">
  <Loaded resource={daemon}>
    {#snippet children(data)}
      <div class="stack">
        {#if data.draining}
          <Notice tone="warn" title="Margay is shutting down"
            >It takes no new connections, and lets open ones finish.</Notice
          >
        {/if}
        {#each data.warnings ?? [] as warning, index (index)}<Notice tone="warn">{warning}</Notice>{/each}
        {#if bridge.data}<QuicNotice bridge={bridge.data} />{/if}
        <div class="pairs">
          <Decryption decrypting={data.decrypting} observing={data.mode === 'observe'} {onchange} />
          <Mode observing={data.mode === 'observe'} {onchange} />
          <Card title="This box">
            <Facts
              items={[
                ['Name', data.node ?? 'Not known yet'],
                ['Version', data.version],
              ]}
            />
          </Card>
          {#if bridge.data?.pairs.length}<Card title="Bridge"><Summary bridge={bridge.data} /></Card>{/if}
          {#if data.listeners.length || !bridge.data?.pairs.length}<Listeners listeners={data.listeners} />{/if}
          {#if data.kernel_tls}<KernelTls kernel={data.kernel_tls} />{/if}
        </div>
        <SelfTest />
        <Processes roles={data.roles} />
      </div>
    {/snippet}
  </Loaded>
  <SupportBundle />
</Page>

<style>
  .pairs {
    display: grid;
    grid-template-columns: repeat(auto-fit, minmax(min(100%, max(340px, 40%)), 1fr));
    gap: var(--s4);
  }
</style>
