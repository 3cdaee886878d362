<script lang="ts">
  import type { Schemas } from '$lib/api';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { session } from '$lib/session.svelte';
  import { status } from '$lib/status.svelte';
  import { Button, Card, Loaded, Notice, Page, Table, Tabs, Time } from '$lib/ui';
  import AcquireDialog from './AcquireDialog.svelte';
  import { expiry, EXPIRY_WARNING_DAYS, listAuthorities, nameOf, type Authority } from './authority';
  import AuthorityCard from './AuthorityCard.svelte';
  import Ledger from './Ledger.svelte';
  import Unlock from './Unlock.svelte';
  import Warnings from './Warnings.svelte';

  const TABS = [
    { id: 'authorities', label: 'Authorities' },
    { id: 'ledger', label: 'Ledger' },
  ];
  // What awaits a decision comes first.
  const ORDER: Authority['stage'][] = ['canary', 'staged', 'pending', 'active', 'previous'];

  const authorities = new Resource(listAuthorities, { refreshSeconds: 3 });
  const all = $derived(authorities.data ?? []);
  const active = $derived(all.find((ca) => ca.stage === 'active'));
  const locked = $derived(all.filter((ca) => ca.key.state === 'locked'));
  const retired = $derived(all.filter((ca) => ca.stage === 'retired'));
  const days = $derived(active?.days_left ?? Infinity);
  let acquiring = $state(false);
  let warnings = $state<string[]>();

  function changed(change?: Schemas['CaChange']) {
    warnings = change?.warnings;
    void authorities.reload();
    void status.reload();
  }

  function acquired(change: Schemas['CaChange']) {
    router.setQuery({ tab: null });
    changed(change);
  }
</script>

<Page title="Signing CA" description="The certificate authority that signs what clients see for inspected sites.">
  {#snippet actions()}
    <Button href="/trust-this-network">Page for users</Button>
    {#if session.can('admin')}<Button variant="primary" onclick={() => (acquiring = true)}>New CA</Button>{/if}
  {/snippet}
  <div class="stack">
    {#if session.can('flows:read')}<Tabs param="tab" tabs={TABS} />{/if}
    {#if router.query.get('tab') === 'ledger' && session.can('flows:read')}
      <Ledger />
    {:else}
      {#if fleet.member}<Notice
          >These are the CAs of this node alone. Roll over <a href="/fleet?tab=ca">the fleet’s root</a> to change them all.</Notice
        >{/if}
      <Warnings {warnings} />
      <Loaded resource={authorities}>
        <div class="stack">
          {#if locked.length}<Unlock {locked} ondone={changed} />{/if}
          {#if days <= EXPIRY_WARNING_DAYS}
            <Notice tone={days < 14 ? 'bad' : 'warn'} title="The active CA {expiry(days)}">
              Under an expired CA every inspected connection fails. Margay never replaces one by itself: start with a
              new CA.
            </Notice>
          {/if}
          {#each ORDER.flatMap((stage) => all.filter((ca) => ca.stage === stage)) as ca (ca.id)}
            <AuthorityCard {ca} {active} onchange={changed} />
          {/each}
          {#if retired.length}
            <Card title="Retired">
              <Table label="Retired CAs">
                <thead><tr><th>Name</th><th>ID</th><th>Retired</th><th>Key</th></tr></thead>
                <tbody>
                  {#each retired as ca (ca.id)}
                    <tr>
                      <td>{nameOf(ca)}</td>
                      <td class="mono">{ca.id.slice(0, 16)}</td>
                      <td
                        >{#if ca.since}<Time value={ca.since} />{/if}</td
                      >
                      <td>{ca.key.state === 'destroyed' ? 'Destroyed' : 'Still in its token'}</td>
                    </tr>
                  {/each}
                </tbody>
              </Table>
            </Card>
          {/if}
          {#if !session.can('admin')}<p class="muted">Only an administrator can add or replace a CA.</p>{/if}
        </div>
      </Loaded>
    {/if}
  </div>
</Page>

<AcquireDialog bind:open={acquiring} ondone={acquired} />
