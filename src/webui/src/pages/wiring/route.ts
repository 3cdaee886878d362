import Icon from '@lucide/svelte/icons/ethernet-port';
import type { Route } from '$lib/router.svelte';

export const routes: Route[] = [
  {
    path: '/wiring',
    title: 'Wiring',
    load: () => import('./Wiring.svelte'),
    scope: 'config:read',
    nav: { group: 'Network', order: 5, icon: Icon },
  },
];
