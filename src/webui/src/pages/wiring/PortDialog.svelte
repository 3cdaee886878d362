<!-- A port's facts, and the choice of its role. -->
<script lang="ts">
  import { untrack } from 'svelte';
  import { api, ok, type Schemas } from '$lib/api';
  import { draft } from '$lib/draft/draft.svelte';
  import EditorDialog from '$lib/editing/EditorDialog.svelte';
  import { complaint } from '$lib/editing/fields';
  import { bytes } from '$lib/format';
  import { session } from '$lib/session.svelte';
  import { Task } from '$lib/task.svelte';
  import { Facts, Field, Notice } from '$lib/ui';
  import { unusedName } from './outputs';
  import { company, link, purpose, ROLES, type Port, type Role } from './ports';

  let { port, ports, onclose }: { port: Port; ports: Port[]; onclose: () => void } = $props();

  const ASSIGNABLE = ['management', 'bridge', 'mirror', 'loop'] as const;
  const task = new Task();
  const present = untrack(() => port.drafted?.role ?? 'free');
  let role = $state<Role | 'free'>(present);
  let partner = $state('');
  let name = $state('');

  const changed = $derived(role !== present);
  const refusal = $derived(changed ? port.refusals[role] : undefined);
  const paired = $derived(role === 'bridge' || role === 'loop');
  const plaintext = $derived(role === 'mirror' || role === 'loop');
  const others = $derived(ports.filter((other) => other.name !== port.name));
  const partnerRefusal = $derived(others.find((other) => other.name === partner)?.refusals[role]);
  const freeing = $derived.by(() => {
    const { role, name, partner } = port.drafted ?? {};
    if (role === 'balancer') return `First remove the virtual server ${name}, on the Balancer page.`;
    if (partner) return `Removes the ${name ? `loop ${name}` : 'pair'}, and frees ${partner} too.`;
    return role === 'mirror' ? `Removes the output ${name}.` : 'Margay leaves it alone.';
  });

  async function save() {
    const params = (etag: string) => ({ path: { port: port.name }, header: { 'if-match': etag } });
    if (role === 'free')
      return draft.write((etag) => ok(api.DELETE('/api/v1/wiring/{port}', { params: params(etag) })));
    const body = {
      role: role as Schemas['Assignment']['role'],
      partner: paired ? partner : null,
      name: plaintext ? name.trim() || unusedName(role) : null,
    };
    return draft.write((etag) => ok(api.PUT('/api/v1/wiring/{port}', { params: params(etag), body })));
  }
</script>

{#snippet choice(value: Role | 'free', label: string, does: string)}
  <label class={{ chosen: role === value }}>
    <input type="radio" name="role" {value} bind:group={role} />
    <span><strong>{label}</strong> <small class="muted">{does}</small></span>
  </label>
{/snippet}

<EditorDialog
  title="Port {port.name}"
  action="Save to draft"
  dirty={false}
  blocked={!changed || Boolean(refusal ?? (paired && partnerRefusal))}
  readonly={!session.can('config:write')}
  {task}
  {save}
  {onclose}
>
  <Facts
    items={[
      ['Role', [purpose(port), port.drafted && company(port)].filter(Boolean).join(': ')],
      ['Link', link(port)],
      ['Hardware address', port.interface?.mac],
      ['Addresses', port.interface?.addresses.join(', ')],
      ['Totals', `${bytes(port.interface?.bytes_in)} received, ${bytes(port.interface?.bytes_out)} sent`],
    ]}
  />
  {#if port.interface?.fault}<Notice tone="warn">{port.interface.fault}</Notice>{/if}
  <fieldset>
    <legend>Use it for</legend>
    {@render choice('free', 'Nothing', freeing)}
    {#if present === 'stack' || present === 'balancer'}{@render choice(
        present,
        ROLES[present].label,
        ROLES[present].does,
      )}{/if}
    {#each ASSIGNABLE as value (value)}{@render choice(value, ROLES[value].label, ROLES[value].does)}{/each}
  </fieldset>
  {#if refusal}
    <Notice tone="bad" title="Refused">{refusal}</Notice>
  {:else if changed}
    {#if paired}
      <Field
        label="Outside port"
        hint="{port.name} is the inside: {role === 'loop' ? 'the clients’ bytes leave by it' : 'towards the clients'}."
        error={partnerRefusal}
      >
        <select required bind:value={partner}>
          <option value="" disabled>Choose a port</option>
          {#each others as other (other.name)}
            <option value={other.name}>{other.name} ({purpose(other).toLowerCase()}, {link(other)})</option>
          {/each}
        </select>
      </Field>
    {/if}
    {#if plaintext}
      <Field label="Name" hint="For rules and events." error={complaint(task.error, 'name')}>
        <input type="text" spellcheck="false" autocomplete="off" placeholder={unusedName(role)} bind:value={name} />
      </Field>
      <Notice tone="warn">
        Decrypted traffic will leave by {paired ? 'these ports' : 'this port'}. Only an administrator can commit that.
      </Notice>
    {/if}
  {/if}
</EditorDialog>

<style>
  label {
    display: flex;
    align-items: center;
    gap: var(--s3);
    padding: var(--s1) var(--s2);
    border-radius: var(--radius);
    cursor: pointer;
  }
  .chosen {
    background: var(--selected);
  }
  small {
    display: block;
  }
</style>
