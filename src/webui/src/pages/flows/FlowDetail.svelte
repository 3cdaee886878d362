<script lang="ts">
  import type { Schemas } from '$lib/api';
  import { bytes, duration, time, words } from '$lib/format';
  import { ActionBadge, Code, Facts } from '$lib/ui';
  import Comparison from './Comparison.svelte';
  import { flowsLink, term } from './filter';
  import Plaintext from './Plaintext.svelte';
  import Verdict from './Verdict.svelte';
  import { endpoint, hostOf, INGRESSES, NOTES, PARTIES, result, REVOCATIONS } from './wording';

  let { flow, onended }: { flow: Schemas['FlowDetail']; onended?: () => void } = $props();

  const named = (table: Record<string, string>, code: string | null) => code && (table[code] ?? words(code));
  const known = (facts: [string, string | null | undefined | false][]) =>
    facts.filter((fact): fact is [string, string] => Boolean(fact[1]));

  const connection = $derived(
    known([
      ['Client', endpoint(flow.client, flow.client_port)],
      [flow.virtual_server ? 'Virtual address' : 'Origin', flow.destination && endpoint(flow.destination, flow.port)],
      ['Asked of the proxy', flow.requested_host !== flow.name && flow.requested_host],
      ['Arrived by', named(INGRESSES, flow.ingress)],
      ['Virtual server', flow.virtual_server],
      ['Backend', flow.backend],
      ['VLAN', flow.vlan?.toString()],
      ['Began', time(flow.start)],
      [flow.open ? 'Open for' : 'Lasted', duration(flow.duration_ms / 1000)],
      ['Data', `${bytes(flow.client_bytes)} from the client, ${bytes(flow.origin_bytes)} from the origin`],
      ['Closed by', named(PARTIES, flow.closed_by)],
      ['Bypassed for', flow.bypassed_for && result(flow.bypassed_for)],
      ['Protocol', flow.protocol],
      ['Revocation', named(REVOCATIONS, flow.revocation)],
    ]),
  );
  const identifiers = $derived(
    known([
      ['Name in the hello', flow.hello?.server_name],
      ['Protocols offered', flow.hello?.offered_protocols.join(', ')],
      ['JA4', flow.hello?.ja4],
      ['JA3', flow.hello?.ja3],
      ['Community ID', flow.community_id],
      ['Flow ID', flow.flow_id],
      ['Node', flow.node],
    ]),
  );
  const isSetting = $derived(['default', '--bypass-list', 'policy.bypass_lists'].includes(flow.rule ?? ''));
</script>

<div class="stack">
  <header>
    <h2>{hostOf(flow)}</h2>
    <div class="row">
      <ActionBadge action={flow.action} />
      {#if flow.rule}
        <span>
          {flow.action === 'block' && flow.reason !== 'policy_blocked' ? 'for the reason below, under' : 'by'}
          {#if isSetting}
            <a href="/policy">{flow.rule === 'default' ? 'the default action' : 'a bypass list'}</a>
          {:else}
            the rule <a href="/policy?rule={encodeURIComponent(flow.rule)}">{flow.rule}</a>
          {/if}
          {#if flow.list_name}
            ({#if flow.list_line}line {flow.list_line} of{/if}
            <a href="/lists/{encodeURIComponent(flow.list_name)}">{flow.list_name}</a>)
          {/if}
        </span>
      {/if}
    </div>
  </header>

  <Verdict {flow} {onended} />
  <Facts items={connection} />
  {#if flow.notes.length}
    <ul>
      {#each flow.notes as note (note)}<li>{named(NOTES, note)}</li>{/each}
    </ul>
  {/if}
  <div class="row related">
    <a href={flowsLink(term('client', flow.client))}>Flows from this client</a>
    {#if flow.name}<a href={flowsLink(term('name', flow.name))}>Flows to this host</a>{/if}
    {#if flow.backend}<a href={flowsLink(term('backend', flow.backend))}>Flows to this backend</a>{/if}
  </div>

  <Plaintext {flow} />
  <Comparison
    title="Handshakes"
    sides={[
      ['With the origin', flow.origin_handshake],
      ['With the client', flow.client_handshake],
    ]}
    rows={[
      ['Version', (leg) => `TLS ${leg.version}`],
      ['Cipher', (leg) => leg.cipher, true],
      ['Key exchange', (leg) => (leg.curve ?? 'None') + (/mlkem/i.test(leg.curve ?? '') ? ' (post-quantum)' : '')],
      ['Resumed', (leg) => (leg.resumed ? 'Yes' : 'No')],
    ]}
  />
  <Comparison
    title="Certificates"
    sides={[
      ['Real, from the origin', flow.origin_certificate],
      ['Forged, for the client', flow.forged_certificate],
    ]}
    rows={[
      ['Subject', (certificate) => certificate.subject],
      ['Issuer', (certificate) => certificate.issuer],
      ['Valid from', (certificate) => time(certificate.not_before)],
      ['Valid until', (certificate) => time(certificate.not_after)],
      ['Serial', (certificate) => certificate.serial, true],
      ['SHA-256', (certificate) => certificate.sha256, true],
    ]}
  />

  <h3>Hello and identifiers</h3>
  <Facts items={identifiers} />
  <details>
    <summary>The whole event</summary>
    <Code text={JSON.stringify(flow.event, null, 2)} />
  </details>
</div>

<style>
  header {
    overflow-wrap: anywhere;
  }
  h2 {
    margin: 0 2.5rem var(--s2) 0;
    font-size: 1.125rem;
  }
  h3 {
    margin: 0;
    font-size: inherit;
  }
  ul {
    margin: 0;
    padding-left: var(--s4);
  }
  .related {
    column-gap: var(--s4);
  }
  summary {
    cursor: pointer;
  }
</style>
