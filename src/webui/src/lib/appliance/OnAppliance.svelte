<!-- `Loaded`, for what only an appliance has. -->
<script lang="ts" generics="T">
  import type { Snippet } from 'svelte';
  import type { ApiError } from '$lib/api';
  import { Empty, Loaded } from '$lib/ui';

  interface Props {
    resource: { data: T | undefined; error: ApiError | undefined; reload: () => unknown };
    /** How the same is done on an ordinary host. */
    otherwise: string;
    children: Snippet<[T]>;
  }
  let { resource, otherwise, children }: Props = $props();
</script>

{#if resource.error?.code === 'not_an_appliance'}
  <Empty title="This box is not an appliance">Margay runs here as a program on an ordinary host. {otherwise}</Empty>
{:else}
  <Loaded {resource} {children} />
{/if}
