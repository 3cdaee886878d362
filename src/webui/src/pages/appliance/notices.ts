import { api, ok } from '$lib/api';
import { status } from '$lib/status.svelte';

/** Also ends its alarm. */
export async function dismissNotice(kind: string): Promise<void> {
  await ok(api.DELETE('/api/v1/system/notices/{kind}', { params: { path: { kind } } }));
  await status.reload();
}
