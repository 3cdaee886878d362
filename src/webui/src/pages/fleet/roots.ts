/** The steps of the fleet's rollover. Each asks first, and does nothing if the user declines. */

import { api, ok, type Schemas } from '$lib/api';
import { confirm } from '$lib/confirm.svelte';

export type Root = Schemas['FleetRoot'];

export const about = ({ id }: Root) => ({ params: { path: { id } } });

export const nameOf = (root: Root) => root.certificate?.name ?? `Root ${root.id}, of your own PKI`;

/** The nodes that have no CA under it yet. */
export function lagging(root: Root): string[] {
  return root.nodes.filter(({ state }) => ['waiting', 'requested', 'signed'].includes(state)).map(({ node }) => node);
}

export async function activate(root: Root): Promise<void> {
  const late = lagging(root);
  const force = late.length > 0;
  const body =
    'The nodes change over one by one. A client that lacks this root gets certificate errors.' +
    (force
      ? ` Not ready: ${late.join(', ')}. A node that is away catches up. One that gets no CA in a minute stops the rollout.`
      : '');
  if (await confirm({ title: `Sign under ${nameOf(root)}?`, body, action: 'Activate it', danger: force })) {
    await ok(api.POST('/api/v1/fleet/ca/{id}/activate', { ...about(root), body: { force } }));
  }
}

export async function retire(root: Root): Promise<void> {
  const body = 'Every node destroys its key under this root, and stops publishing it. This cannot be undone.';
  if (await confirm({ title: `Retire ${nameOf(root)}?`, body, action: 'Destroy the keys', danger: true })) {
    await ok(api.POST('/api/v1/fleet/ca/{id}/retire', about(root)));
  }
}
