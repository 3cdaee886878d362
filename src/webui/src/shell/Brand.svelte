<script lang="ts">
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { status } from '$lib/status.svelte';
  import { Mark } from '$lib/ui';

  const node = $derived(fleet.member ? fleet.data?.node : status.data?.node);
</script>

<a href="/" title={status.data && `Version ${status.data.version}`}>
  <Mark />
  <span>
    <strong>Margay</strong>
    {#if node}<small class="muted truncate">{node}</small>{/if}
  </span>
</a>

<style>
  a {
    display: flex;
    flex: 1;
    align-items: center;
    gap: 10px;
    min-width: 0;
    height: 36px;
    color: inherit;
    text-decoration: none;
  }
  span {
    display: grid;
    line-height: 1.25;
  }
  strong {
    font-size: 1rem;
    letter-spacing: -0.01em;
  }
  small {
    font-size: 0.75rem;
  }
</style>
