<!-- One port of the front panel. -->
<script lang="ts">
  import ArrowDown from '@lucide/svelte/icons/arrow-down';
  import ArrowUp from '@lucide/svelte/icons/arrow-up';
  import { bitsPerSecond } from '$lib/format';
  import { Badge } from '$lib/ui';
  import { company, isChanged, link, purpose, ROLES, type Port, type Rate } from './ports';

  let { port, rate, onclick }: { port: Port; rate?: Rate; onclick: () => void } = $props();

  const PINS = [0, 1, 2, 3, 4, 5, 6, 7];
  const role = $derived(port.drafted && ROLES[port.drafted.role]);
  const linked = $derived(Boolean(port.interface?.link));
  const wanting = $derived(Boolean(port.drafted) && port.drafted?.role !== 'stack' && !linked);
</script>

<button type="button" aria-haspopup="dialog" style:--role={role?.colour ?? 'var(--muted)'} {onclick}>
  <strong class="mono truncate">{port.name}</strong>
  <svg viewBox="0 0 72 58" width="72" height="58" aria-hidden="true" class={{ assigned: role }}>
    <rect class="housing" x="1" y="1" width="70" height="56" rx="6" />
    <path class="opening" d="M12 10h48v28h-11v6h-6v6h-14v-6h-6v-6h-11z" />
    {#each PINS as pin (pin)}<rect class="pin" x={19 + pin * 4.6} y="11" width="2" height="9" />{/each}
    <rect class={['lamp', { lit: linked, wanting }]} x="7" y="45" width="11" height="7" rx="2" />
    <rect
      class={['lamp', { busy: linked && (rate?.sent || rate?.received) }]}
      x="54"
      y="45"
      width="11"
      height="7"
      rx="2"
    />
  </svg>
  <span class="purpose">{purpose(port)}</span>
  <small class="muted truncate" title={company(port)}>{company(port)}</small>
  <small class={['link', { wanting }]}>{link(port)}</small>
  <small class="rates muted">
    {#if linked}
      <span><ArrowDown size={12} /><span class="visually-hidden">Receiving</span> {bitsPerSecond(rate?.received)}</span>
      <span><ArrowUp size={12} /><span class="visually-hidden">Sending</span> {bitsPerSecond(rate?.sent)}</span>
    {/if}
  </small>
  {#if isChanged(port)}
    <Badge tone="info">In draft</Badge>
  {:else if port.interface?.fault && linked}
    <Badge tone="bad">Not in use</Badge>
  {/if}
</button>

<style>
  button {
    display: flex;
    flex-direction: column;
    align-items: center;
    min-width: 0;
    padding: var(--s2) var(--s1);
    border: 1px solid var(--border);
    border-radius: var(--radius);
    background: var(--surface);
  }
  button:hover {
    border-color: var(--role);
  }
  button > * {
    max-width: 100%;
  }
  svg[viewBox] {
    margin: var(--s1) 0 var(--s2);
  }
  .housing {
    fill: var(--surface-2);
    stroke: var(--border-strong);
  }
  .assigned .housing {
    fill: color-mix(in srgb, var(--role) 18%, var(--surface));
    stroke: var(--role);
    stroke-width: 2;
  }
  .opening {
    fill: #0b0d12;
  }
  .pin {
    fill: #d9b24c;
  }
  .lamp {
    fill: color-mix(in srgb, var(--border-strong) 45%, transparent);
  }
  .lamp.lit {
    fill: #22b866;
  }
  .lamp.wanting {
    fill: #e5484d;
  }
  .lamp.busy {
    fill: #f5a524;
  }
  .purpose {
    color: var(--role);
    font-weight: 600;
  }
  small {
    min-height: 1.5em;
  }
  .link {
    align-self: stretch;
    margin-top: var(--s1);
    padding-top: var(--s1);
    border-top: 1px solid var(--border);
  }
  .link.wanting {
    color: var(--bad);
    font-weight: 600;
  }
  .rates {
    display: grid;
    min-height: 3em;
    font-variant-numeric: tabular-nums;
  }
</style>
