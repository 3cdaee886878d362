import Icon from '@lucide/svelte/icons/hard-drive';
import type { Route } from '$lib/router.svelte';

export const routes: Route[] = [
  {
    path: '/appliance',
    title: 'Appliance',
    load: () => import('./Appliance.svelte'),
    scope: 'config:read',
    nav: { group: 'System', order: 2, icon: Icon },
  },
];
