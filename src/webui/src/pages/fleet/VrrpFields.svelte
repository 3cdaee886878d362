<script lang="ts">
  import type { ApiError } from '$lib/api';
  import { complaintAt } from '$lib/appliance/edits.svelte';
  import type { Settings } from '$lib/appliance/types';
  import WordsInput from '$lib/appliance/WordsInput.svelte';
  import { Field } from '$lib/ui';

  let { vrrp, error }: { vrrp: Settings['cluster']['vrrp']; error?: ApiError } = $props();
</script>

<div class="grid" style:--column="12rem">
  <Field label="Traffic port" hint="Like eth1 or eth1.20." error={complaintAt(error, 'cluster.vrrp.interface')}>
    <input class="mono" required bind:value={() => vrrp.interface, (name) => (vrrp.interface = name?.trim() || null)} />
  </Field>
  <Field label="Group number" hint="The same on both nodes." error={complaintAt(error, 'cluster.vrrp.id')}>
    <input type="number" required min="1" max="255" bind:value={vrrp.id} />
  </Field>
  <Field
    label="Priority"
    hint="1 to 80. The higher has the addresses."
    error={complaintAt(error, 'cluster.vrrp.priority')}
  >
    <input type="number" required min="1" max="80" bind:value={vrrp.priority} />
  </Field>
</div>
<Field label="Shared addresses" hint="Without a prefix length." error={complaintAt(error, 'cluster.vrrp.addresses')}>
  <WordsInput value={vrrp.addresses} onchange={(typed) => (vrrp.addresses = typed)} />
</Field>
