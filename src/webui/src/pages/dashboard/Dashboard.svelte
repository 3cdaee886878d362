<script lang="ts">
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { count } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { session } from '$lib/session.svelte';
  import { status } from '$lib/status.svelte';
  import { ErrorNotice, Notice, Page } from '$lib/ui';
  import { alarmKind } from '../alarms/kinds';
  import Now from './Now.svelte';
  import { DEFAULT_SINCE } from './period';
  import PeriodPicker from './PeriodPicker.svelte';
  import { pulse, PULSE_SECONDS } from './pulse';
  import Traffic from './Traffic.svelte';
  import Workers from './Workers.svelte';

  const since = $derived(router.query.get('since') || DEFAULT_SINCE);
  const until = $derived(router.query.get('until') || undefined);
  const period = $derived({ since, until });

  const live = new Resource(pulse(), { refreshSeconds: PULSE_SECONDS });
  // Figures that can no longer be measured are not shown as those of now.
  const beats = $derived(live.error ? [] : (live.data ?? []));
  const workers = $derived(beats.at(-1)?.workers ?? []);
  // That one has its own banner.
  const alarms = $derived(status.alarms.filter(({ kind }) => kind !== 'decryption_stopped'));
</script>

<Page
  title="Dashboard"
  description={fleet.member ? `The top row is ${fleet.data?.node} now. The charts cover all nodes.` : undefined}
>
  {#snippet actions()}
    {#if session.can('flows:read')}<PeriodPicker {period} />{/if}
  {/snippet}
  <div class="stack">
    {#if alarms.length}
      <Notice tone="warn">
        <a href="/alarms">{count(alarms.length, 'alarm')}</a>:
        {[...new Set(alarms.map(({ kind }) => alarmKind(kind).title))].join('. ')}.
      </Notice>
    {/if}
    {#if live.error}<ErrorNotice error={live.error} />{/if}
    <Now {beats} />
    {#if session.can('flows:read')}
      <Traffic {period} />
    {:else}
      <p class="muted">Your role cannot read the flow log, so the charts and top lists are left out.</p>
    {/if}
    {#if workers.length > 1}<Workers {workers} />{/if}
  </div>
</Page>
