import Icon from '@lucide/svelte/icons/network';
import type { Route } from '$lib/router.svelte';

export const routes: Route[] = [
  {
    path: '/balancer',
    title: 'Balancer',
    load: () => import('./Balancer.svelte'),
    scope: 'config:read',
    nav: { group: 'Network', order: 7, icon: Icon },
  },
];
