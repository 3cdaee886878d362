<script lang="ts">
  import Trash from '@lucide/svelte/icons/trash-2';
  import type { ApiError } from '$lib/api';
  import IconButton from '$lib/editing/IconButton.svelte';
  import { Button, Field } from '$lib/ui';
  import { complaintAt } from './edits.svelte';
  import type { Route } from './types';

  let { routes, path, error }: { routes: Route[]; path: string; error?: ApiError } = $props();

  const DEFAULT = '0.0.0.0/0';
  const add = () => routes.push({ to: routes.some(({ to }) => to === DEFAULT) ? '' : DEFAULT, via: '' });
</script>

{#each routes as route, at (route)}
  <fieldset aria-label="Route {at + 1}">
    <Field label="Destination" error={complaintAt(error, `${path}.${at}.to`)}>
      <input class="mono" required spellcheck="false" bind:value={() => route.to, (to) => (route.to = to.trim())} />
    </Field>
    <Field label="Gateway" error={complaintAt(error, `${path}.${at}.via`)}>
      <input class="mono" required spellcheck="false" bind:value={() => route.via, (via) => (route.via = via.trim())} />
    </Field>
    <span><IconButton icon={Trash} label="Remove route {at + 1}" onclick={() => routes.splice(at, 1)} /></span>
  </fieldset>
{/each}
<div class="row">
  <Button size="small" onclick={add}>Add a route</Button>
  <small class="muted">The default route’s destination is 0.0.0.0/0, or ::/0.</small>
</div>

<style>
  fieldset {
    display: grid;
    grid-template-columns: minmax(0, 1fr) minmax(0, 1fr) auto;
    align-items: start;
    gap: var(--s3);
  }
  span {
    margin-top: 27px;
  }
</style>
