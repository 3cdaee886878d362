/** What can be done to a node. Each does nothing if the user declines. */

import { api, ok } from '$lib/api';
import { confirm } from '$lib/confirm.svelte';
import { fleet, type FleetNode } from '$lib/fleet/fleet.svelte';
import { toast } from '$lib/toast.svelte';

const about = ({ name }: FleetNode) => ({ params: { path: { name } } });

/** Or about to be. */
export function isDrained(node: FleetNode): boolean {
  return node.ordered ? node.ordered === 'drain' : node.cluster === 'draining' || node.cluster === 'drained';
}

export async function drain(node: FleetNode): Promise<void> {
  const isLast = !fleet.nodes.some(
    (other) => other.name !== node.name && other.state === 'up' && other.cluster === 'serving' && !isDrained(other),
  );
  const body = isLast
    ? 'No other node is serving, so this one may go on getting new flows.'
    : 'New flows go to the other nodes, and open ones finish here. It stays drained after a reboot.';
  if (!(await confirm({ title: `Drain ${node.name}?`, body, action: 'Drain it', danger: isLast }))) return;
  fleet.adopt(await ok(api.POST('/api/v1/fleet/nodes/{name}/drain', about(node))));
}

export async function rejoin(node: FleetNode): Promise<void> {
  fleet.adopt(await ok(api.POST('/api/v1/fleet/nodes/{name}/rejoin', about(node))));
}

export async function revoke(node: FleetNode): Promise<void> {
  const body =
    'It loses the database, and its CA under the fleet’s root is revoked. This cannot be undone. ' +
    'If it still runs, it goes on decrypting, so take it out of the traffic’s path too.';
  if (!(await confirm({ title: `Revoke ${node.name}?`, body, action: 'Revoke it for good', danger: true }))) return;
  fleet.adopt(await ok(api.POST('/api/v1/fleet/nodes/{name}/revoke', about(node))));
  toast(`${node.name} is revoked`);
}
