<script lang="ts">
  import { appliance } from '$lib/appliance/appliance.svelte';
  import { session } from '$lib/session.svelte';
  import Announcement from './Announcement.svelte';
  import ScaleOutForm from './ScaleOutForm.svelte';
</script>

<div class="stack">
  <Announcement />
  {#if appliance.present && session.can('config:read')}
    <ScaleOutForm />
  {:else if appliance.present === false}
    <p class="muted">
      On an ordinary host these settings are in the file that <code>margay-system cluster</code> reads. The Debian
      package’s is <code>/etc/margay/cluster.json</code>.
    </p>
  {/if}
</div>

<style>
  div {
    max-width: 60rem;
  }
</style>
