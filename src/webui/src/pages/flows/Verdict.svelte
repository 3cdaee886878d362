<!-- What happened to a flow, and the buttons that fix it. -->
<script lang="ts">
  import { api, ok, type Schemas } from '$lib/api';
  import { CANNOT_BYPASS, isHost } from '$lib/actions/bypass';
  import BypassDialog from '$lib/actions/BypassDialog.svelte';
  import { confirm } from '$lib/confirm.svelte';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Button, ErrorNotice, Notice } from '$lib/ui';
  import { hostOf, observed, result } from './wording';

  let { flow, onended }: { flow: Schemas['FlowDetail']; onended?: () => void } = $props();

  const NOT_LIFTED_BY_BYPASS = ['policy_blocked', 'below_tls_floor', 'bypass_unproven', 'server_name_invalid'];
  const MAY_LACK_CA = ['client_rejected_ca', 'client_aborted_handshake'];
  const UNTRUSTED_ORIGIN = ['certificate_self_signed', 'certificate_unknown_issuer', 'bypass_unproven'];

  const wouldBe = $derived(observed(flow));
  const failed = $derived(flow.outcome === 'failure');
  const host = $derived(
    isHost(flow.name) &&
      !flow.virtual_server &&
      ['inspect', 'block'].includes(wouldBe?.action ?? flow.action) &&
      !NOT_LIFTED_BY_BYPASS.includes(wouldBe?.breaks ?? flow.reason)
      ? flow.name
      : null,
  );
  const mayBypass = $derived(session.can('config:write'));
  const ending = new Task();
  let bypassing = $state(false);
  let addedRule = $state<string>();
  let ended = $state(false);

  async function end() {
    const path = { id: flow.flow_id };
    const body = `The connection from ${flow.client} to ${hostOf(flow)} is cut at once. The client may connect again.`;
    if (!(await confirm({ title: 'End this flow?', body, action: 'End flow', danger: true }))) return;
    ended = await ending.run(
      () => ok(api.DELETE('/api/v1/flows/open/{id}', { params: { path } })),
      'The flow was ended.',
    );
    onended?.();
  }
</script>

<Notice tone={failed ? 'bad' : flow.action === 'block' ? 'warn' : 'info'} title={result(flow.reason)}>
  {#if flow.advice}<p>{flow.advice}</p>{/if}
  {#if host && flow.reason === 'client_rejected_ca'}
    <p>If other applications on this client work, this one pins or has its own trust store: bypass this host.</p>
  {/if}
  {#if flow.message}<p class="mono">{flow.message}</p>{/if}
  {#if wouldBe}
    <p>
      Outside observe mode the policy would {wouldBe.action} it.
      {#if wouldBe.breaks}It would fail: {result(wouldBe.breaks)}.{/if}
    </p>
  {/if}
</Notice>

{#if addedRule}
  <Notice tone="good" title="Bypassed from now on">
    Try the application again. The rule is
    <a href="/policy?rule={encodeURIComponent(addedRule)}">{addedRule}</a>.
  </Notice>
{/if}

<div class="row actions">
  {#if host}
    <Button
      variant={failed && !addedRule && !flow.reason.startsWith('ips_') ? 'primary' : 'secondary'}
      disabled={!mayBypass}
      onclick={() => (bypassing = true)}>Bypass this host</Button
    >
  {/if}
  {#if MAY_LACK_CA.includes(flow.reason)}<Button href="/trust-this-network">How to install the CA</Button>{/if}
  {#if UNTRUSTED_ORIGIN.includes(flow.reason) && session.can('config:read')}
    <Button href="/trust">Trusted roots</Button>
  {/if}
  {#if flow.reason.startsWith('ips_') && session.can('config:read')}<Button href="/wiring">Inline loops</Button>{/if}
  {#if flow.open && !ended && session.can('flows:manage')}
    <Button variant="danger" busy={ending.busy} onclick={end}>End flow</Button>
  {/if}
</div>
{#if host && !mayBypass}<p class="muted">{CANNOT_BYPASS}</p>{/if}
<ErrorNotice error={ending.error} />

{#if host}
  <BypassDialog
    bind:open={bypassing}
    name={host}
    client={flow.client}
    reason={wouldBe?.breaks ?? flow.reason}
    ondone={(rule) => (addedRule = rule)}
  />
{/if}

<style>
  p {
    margin: 0;
    overflow-wrap: anywhere;
  }
  .actions:not(:has(:global(*))) {
    display: none;
  }
</style>
