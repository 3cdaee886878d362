<script lang="ts">
  import { api, ok } from '$lib/api';
  import { appliance } from '$lib/appliance/appliance.svelte';
  import { Resource } from '$lib/resource.svelte';
  import { router } from '$lib/router.svelte';
  import { session } from '$lib/session.svelte';
  import { theme } from '$lib/theme.svelte';
  import { Loaded } from '$lib/ui';
  import Confirmation from './Confirmation.svelte';
  import Outlet from './Outlet.svelte';
  import Shell from './Shell.svelte';
  import Doorway from './sign-in/Doorway.svelte';
  import SignIn from './sign-in/SignIn.svelte';
  import SignInAgain from './sign-in/SignInAgain.svelte';
  import Toasts from './Toasts.svelte';

  const isPublic = $derived(router.route?.access === 'public');

  // Asked again on leaving a public page, which may have set the box up.
  const entrance = new Resource(async () => {
    if (isPublic) return undefined;
    const [setup] = await Promise.all([ok(api.GET('/api/v1/setup')), session.refresh()]);
    appliance.present = setup.appliance;
    if (!setup.needed) return setup;
    router.go('/setup', { replace: true });
  });

  $effect.pre(() => {
    document.documentElement.dataset.theme = theme.dark ? 'dark' : 'light';
  });

  $effect(() => {
    document.title = `${isPublic || session.user ? (router.route?.title ?? 'Not found') : 'Sign in'} · Margay`;
  });
</script>

{#if isPublic}
  <Outlet />
{:else if session.user}
  <Shell><Outlet /></Shell>
{:else if entrance.data}
  <SignIn provider={entrance.data.oidc} />
{:else}
  <Doorway title="Margay"><Loaded resource={entrance}>Opening the console</Loaded></Doorway>
{/if}

{#if session.expired}<SignInAgain provider={entrance.data?.oidc} />{/if}
<Confirmation />
<Toasts />
