<script lang="ts">
  import CircleUser from '@lucide/svelte/icons/circle-user';
  import LogOut from '@lucide/svelte/icons/log-out';
  import { words } from '$lib/format';
  import { router, type NavGroup } from '$lib/router.svelte';
  import { session } from '$lib/session.svelte';
  import { showError } from '$lib/toast.svelte';
  import { Button } from '$lib/ui';
  import ThemeSwitch from './ThemeSwitch.svelte';

  const GROUPS: NavGroup[] = ['Monitor', 'Policy', 'Network', 'System'];

  let { onleave }: { onleave?: () => void } = $props();

  const links = $derived(
    router.routes
      .flatMap(({ nav, scope, path, title }) =>
        nav && (!scope || session.can(scope)) ? [{ ...nav, path, title }] : [],
      )
      .sort((a, b) => a.order - b.order),
  );
  const current = $derived(
    [...links.map((link) => link.path), '/account']
      .filter((path) => router.path === path || router.path.startsWith(`${path}/`))
      .sort((a, b) => b.length - a.length)
      .at(0),
  );
</script>

<nav aria-label="Main">
  {#each GROUPS as group (group)}
    {@const members = links.filter((link) => link.group === group)}
    {#if members.length}
      <div role="group" aria-label={group}>
        <p aria-hidden="true">{group}</p>
        {#each members as { path, title, icon: Icon } (path)}
          <a href={path} aria-current={path === current ? 'page' : undefined} onclick={onleave}
            ><Icon size={16} />{title}</a
          >
        {/each}
      </div>
    {/if}
  {/each}
</nav>

<div class="foot">
  <a href="/account" title="Your account" aria-current={current === '/account' ? 'page' : undefined} onclick={onleave}>
    <CircleUser size={16} />
    <span class="truncate">{session.user}</span>
    <small class="muted">{words(session.role)}</small>
  </a>
  <div class="controls">
    <ThemeSwitch />
    <Button variant="ghost" size="small" onclick={() => session.signOut().catch(showError)}
      ><LogOut size={14} />Sign out</Button
    >
  </div>
</div>

<style>
  nav {
    display: flex;
    flex: 1;
    flex-direction: column;
    gap: var(--s3);
  }
  p {
    padding: var(--s1) var(--s2);
    color: var(--muted);
    font-size: 0.6875rem;
    font-weight: 600;
    letter-spacing: 0.05em;
    text-transform: uppercase;
  }
  a {
    display: flex;
    align-items: center;
    gap: 10px;
    min-height: 30px;
    padding: 0 var(--s2);
    border-radius: 6px;
    outline-offset: -2px;
    color: var(--text);
    text-decoration: none;
  }
  a:not([aria-current]) > :global(svg) {
    color: var(--muted);
  }
  a:hover {
    background: var(--surface-2);
  }
  a[aria-current] {
    background: var(--selected);
    color: var(--accent);
    font-weight: 600;
  }
  small {
    flex: none;
    margin-left: auto;
    font-size: 0.75rem;
    font-weight: 400;
  }
  .foot {
    position: sticky;
    bottom: 0;
    background: var(--surface);
    box-shadow: 0 var(--s3) var(--surface);
    display: grid;
    grid-template-columns: minmax(0, 1fr);
    gap: var(--s2);
    padding-top: var(--s2);
    border-top: 1px solid var(--border);
  }
  .controls {
    display: flex;
    align-items: center;
    justify-content: space-between;
  }
  @media (max-width: 900px) {
    a {
      min-height: 38px;
    }
  }
</style>
