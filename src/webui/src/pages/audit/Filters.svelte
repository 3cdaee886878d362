<script lang="ts" module>
  export const FILTERS = ['actor', 'action', 'target', 'address', 'node', 'since', 'until'];
</script>

<script lang="ts">
  import { fleet } from '$lib/fleet/fleet.svelte';
  import NodeSelect from '$lib/fleet/NodeSelect.svelte';
  import { router } from '$lib/router.svelte';
  import { Button, Field } from '$lib/ui';
  import { AREAS } from './actions';

  let { onagain }: { onagain: () => void } = $props();

  const given = (key: string) => router.query.get(key) ?? '';
  const action = $derived(given('action'));

  /** The address holds UTC, so that a link means the same everywhere; the input shows local time. */
  function local(moment: string): string {
    const date = new Date(moment);
    if (Number.isNaN(date.getTime())) return '';
    return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  }

  function apply(event: SubmitEvent & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    const typed = new FormData(event.currentTarget);
    const query: Record<string, string | null> = { cursor: null };
    for (const key of FILTERS) {
      const value = String(typed.get(key) ?? '').trim();
      query[key] = value && (key === 'since' || key === 'until') ? new Date(value).toISOString() : value || null;
    }
    if (Object.entries(query).every(([key, value]) => given(key) === (value ?? ''))) onagain();
    else router.setQuery(query);
  }
</script>

<form role="search" aria-label="Audit filters" onsubmit={apply}>
  <Field label="User"><input name="actor" autocapitalize="none" value={given('actor')} /></Field>
  <Field label="Kind of action">
    <select name="action" value={action} onchange={(event) => event.currentTarget.form?.requestSubmit()}>
      <option value="">All</option>
      {#each Object.entries(AREAS) as [area, label] (area)}<option value={area}>{label}</option>{/each}
      {#if action && !Object.hasOwn(AREAS, action)}<option value={action}>{action}</option>{/if}
    </select>
  </Field>
  <Field label="Target"><input name="target" value={given('target')} /></Field>
  <Field label="Address"><input name="address" value={given('address')} /></Field>
  {#if fleet.member || given('node')}
    <Field label="Node"
      ><NodeSelect
        name="node"
        value={given('node')}
        onchange={(event) => event.currentTarget.form?.requestSubmit()}
      /></Field
    >
  {/if}
  <div class="time">
    <Field label="Since"
      ><input name="since" type="datetime-local" max="9999-12-31T23:59" value={local(given('since'))} /></Field
    >
  </div>
  <div class="time">
    <Field label="Until"
      ><input name="until" type="datetime-local" max="9999-12-31T23:59" value={local(given('until'))} /></Field
    >
  </div>
  <div class="row buttons">
    <Button type="submit">Search</Button>
    {#if FILTERS.some(given)}<Button variant="ghost" href="/audit">Clear</Button>{/if}
  </div>
</form>

<style>
  form {
    display: flex;
    flex-wrap: wrap;
    align-items: end;
    gap: var(--s3);
  }
  form > :global(*) {
    flex: 1 1 7.5rem;
    min-width: 0;
  }
  form > .time {
    flex-basis: 12.5rem;
  }
  form > .buttons {
    flex: none;
  }
</style>
