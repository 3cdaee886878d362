import Icon from '@lucide/svelte/icons/boxes';
import type { Route } from '$lib/router.svelte';

export const routes: Route[] = [
  {
    path: '/fleet',
    title: 'Fleet',
    load: () => import('./Fleet.svelte'),
    scope: 'status:read',
    nav: { group: 'System', order: 1, icon: Icon },
  },
];
