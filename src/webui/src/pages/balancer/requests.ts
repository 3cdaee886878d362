/** Edits go to the draft. A switch is committed at once. */
import { api, ok, type Schemas } from '$lib/api';
import { confirm } from '$lib/confirm.svelte';
import { draft } from '$lib/draft/draft.svelte';
import type { Tree } from '$lib/draft/tree';
import type { Task } from '$lib/task.svelte';

export type Server = Schemas['DraftVirtualServer'];
export type Pool = Schemas['DraftPool'];
export type BackendState = Schemas['BackendSwitch']['state'];

const BACKEND = '/api/v1/pools/{name}/backends/{address}';

const tagged = <Path>(path: Path, etag: string) => ({ path, header: { 'if-match': etag } });

export function putServer(table: Tree): Promise<unknown> {
  const body = table as Schemas['VirtualServer'];
  return draft.write((etag) =>
    ok(api.PUT('/api/v1/virtual-servers/{name}', { params: tagged({ name: body.name }, etag), body })),
  );
}

export function putPool(table: Tree): Promise<unknown> {
  const body = table as Schemas['Pool'];
  return draft.write((etag) =>
    ok(api.PUT('/api/v1/pools/{name}', { params: tagged({ name: body.name }, etag), body })),
  );
}

export function putBackend(name: string, table: Tree): Promise<unknown> {
  const body = table as Schemas['Backend'];
  return draft.write((etag) => ok(api.PUT(BACKEND, { params: tagged({ name, address: body.address }, etag), body })));
}

export function remove(resource: 'virtual-servers' | 'pools', name: string): Promise<unknown> {
  const path = `/api/v1/${resource}/{name}` as const;
  return draft.write((etag) => ok(api.DELETE(path, { params: tagged({ name }, etag) })));
}

export function removeBackend(name: string, address: string): Promise<unknown> {
  return draft.write((etag) => ok(api.DELETE(BACKEND, { params: tagged({ name, address }, etag) })));
}

export async function askToRemove(task: Task, what: string, removal: () => Promise<unknown>): Promise<void> {
  const question = { title: `Remove ${what}?`, body: 'It goes on working until the draft is committed.' };
  if (await confirm({ ...question, action: 'Remove', danger: true })) await task.run(removal, 'Removed from the draft');
}

export async function switchServer(name: string, enabled: boolean): Promise<void> {
  await ok(api.PUT('/api/v1/virtual-servers/{name}/state', { params: { path: { name } }, body: { enabled } }));
  await draft.reload();
}

export async function switchBackend(name: string, address: string, state: BackendState): Promise<void> {
  await ok(api.PUT(`${BACKEND}/state`, { params: { path: { name, address } }, body: { state } }));
  await draft.reload();
}
