import Icon from '@lucide/svelte/icons/cpu';
import type { Route } from '$lib/router.svelte';

export const routes: Route[] = [
  {
    path: '/firmware',
    title: 'Firmware',
    load: () => import('./Firmware.svelte'),
    scope: 'status:read',
    nav: { group: 'System', order: 4, icon: Icon },
  },
];
