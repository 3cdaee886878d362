<!-- Waits for a decrypted flow, and explains those that arrive without being one. -->
<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import { bytes, count, words } from '$lib/format';
  import { Resource } from '$lib/resource.svelte';
  import { Button, Card, ErrorNotice, Notice } from '$lib/ui';

  type Flow = Schemas['FlowRow'];

  const FILTER = 'not ingress:self_test not ingress:ca_endpoint not ingress:balancer';
  const isDecrypted = (flow: Flow) => flow.action === 'inspect' && flow.outcome !== 'failure' && flow.client_bytes > 0;
  const nameOf = (flow: Flow) => flow.name ?? flow.destination ?? 'an unknown site';

  const counters = new Resource(() => ok(api.GET('/api/v1/counters')), { refreshSeconds: 2 });
  const reasons = new Resource(() => ok(api.GET('/api/v1/reasons')));
  // Every search is audited, so the log is searched only when it has grown.
  const usage = new Resource(() => ok(api.GET('/api/v1/flows/usage')), { refreshSeconds: 2 });
  let decrypted = $state.raw<Flow>();
  const logged = $derived(decrypted ? undefined : usage.data?.sequence);
  const recent = new Resource(async () => {
    if (!logged) return [];
    return (await ok(api.GET('/api/v1/flows', { params: { query: { filter: FILTER, since: '1h' } } }))).items;
  });
  const latest = $derived(recent.data?.[0]);
  const error = $derived(usage.error ?? recent.error);

  $effect(() => {
    decrypted ??= recent.data?.find(isDecrypted);
  });
</script>

<div aria-live="polite">
  {#if decrypted}
    <Card>
      <div class="stack">
        <Notice tone="good" title="First flow decrypted">
          {decrypted.client} reached {nameOf(decrypted)}, and Margay saw
          {bytes(decrypted.client_bytes + decrypted.origin_bytes)} in the clear.
        </Notice>
        <p>
          Next, give your users <a href="/trust-this-network">the page that installs the certificate</a>, and choose in
          the
          <a href="/policy">policy</a> what must never be decrypted.
        </p>
        <div class="row">
          <Button variant="primary" href="/flows?flow={decrypted.id}">See this flow</Button>
          <Button href="/">Open the dashboard</Button>
        </div>
      </div>
    </Card>
  {:else if error}
    <ErrorNotice {error} />
  {:else if latest}
    <Notice tone="warn" title="Traffic arrives, but none is decrypted yet">
      The last flow, from {latest.client} to {nameOf(latest)}:
      {latest.outcome === 'failure' ? words(latest.reason) : `its action was “${latest.action}”`}.
      {reasons.data?.items.find(({ code }) => code === latest.reason)?.advice}
      <a href="/flows?flow={latest.id}">See this flow</a>
    </Notice>
  {:else}
    <Notice tone="info" title="Waiting for the first flow">
      It appears here by itself when its connection ends. Open now: {count(counters.data?.open_flows ?? 0)}.
    </Notice>
  {/if}
</div>
