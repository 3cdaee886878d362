<script lang="ts">
  import Menu from '@lucide/svelte/icons/menu';
  import Absence from '$lib/appliance/Absence.svelte';
  import { power } from '$lib/appliance/power.svelte';
  import TrialBar from '$lib/appliance/TrialBar.svelte';
  import { fleet } from '$lib/fleet/fleet.svelte';
  import { router } from '$lib/router.svelte';
  import { status } from '$lib/status.svelte';
  import { Button, Dialog } from '$lib/ui';
  import PendingBar from '$lib/draft/PendingBar.svelte';
  import { onMount, type Snippet } from 'svelte';
  import { MediaQuery } from 'svelte/reactivity';
  import Alarms from './Alarms.svelte';
  import Banners from './Banners.svelte';
  import Brand from './Brand.svelte';
  import Navigation from './Navigation.svelte';

  let { children }: { children: Snippet } = $props();

  const narrow = new MediaQuery('max-width: 900px');
  let drawerOpen = $state(false);
  let main: HTMLElement;
  let shownPath = router.path;

  onMount(() => status.watch());
  onMount(() => fleet.watch());

  $effect(() => {
    if (router.path === shownPath) return;
    shownPath = router.path;
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  });

  function skip(event: Event) {
    event.preventDefault();
    main.focus();
  }
</script>

<a class="skip" href="#content" onclick={skip}>Skip to content</a>

<div class="shell">
  {#if !narrow.current}
    <aside aria-label="Sidebar">
      <div class="brand"><Brand /><Alarms /></div>
      <Navigation />
    </aside>
  {/if}
  <div class="column">
    <header>
      {#if narrow.current}
        <div class="bar">
          <Button variant="ghost" aria-label="Menu" aria-haspopup="dialog" onclick={() => (drawerOpen = true)}
            ><Menu size={18} /></Button
          >
          <Brand />
          <Alarms />
        </div>
        <Dialog drawer bind:open={drawerOpen} title="Menu"><Navigation onleave={() => (drawerOpen = false)} /></Dialog>
      {/if}
      <Banners />
      <TrialBar />
      <PendingBar />
    </header>
    <main id="content" tabindex="-1" bind:this={main}>{@render children()}</main>
  </div>
</div>

{#if power.absence}<Absence absence={power.absence} />{/if}

<style>
  .skip {
    position: fixed;
    z-index: 70;
    top: var(--s2);
    left: var(--s2);
    padding: var(--s2) var(--s3);
    border-radius: var(--radius);
    background: var(--surface);
  }
  .skip:not(:focus) {
    translate: 0 -200%;
  }
  .shell {
    display: flex;
    min-height: 100dvh;
  }
  aside {
    position: sticky;
    top: 0;
    display: flex;
    flex: none;
    flex-direction: column;
    gap: var(--s3);
    width: 224px;
    height: 100dvh;
    padding: var(--s4) var(--s3) var(--s3);
    overflow-y: auto;
    /* A link that has the focus stays clear of the account's controls. */
    scroll-padding-bottom: 96px;
    border-right: 1px solid var(--border);
    background: var(--surface);
  }
  .brand,
  .bar {
    display: flex;
    align-items: center;
    gap: var(--s1);
  }
  .brand {
    padding-left: var(--s2);
  }
  .bar {
    padding: 6px var(--s2) 6px var(--s1);
    border-bottom: 1px solid var(--border);
    background: var(--surface);
  }
  .column {
    flex: 1;
    min-width: 0;
  }
  header {
    position: sticky;
    z-index: 20;
    top: 0;
  }
  main {
    max-width: 1600px;
    margin: 0 auto;
    padding: var(--s5) var(--s6) 48px;
    outline: none;
  }
  :global(html) {
    scroll-padding-top: 120px;
  }
  @media (max-width: 900px) {
    main {
      padding: var(--s4) var(--s4) 48px;
    }
  }
</style>
