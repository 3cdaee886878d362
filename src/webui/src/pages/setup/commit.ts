import { api, ok } from '$lib/api';
import { draft } from '$lib/draft/draft.svelte';
import type { Tree } from '$lib/draft/tree';

/** Commits one patch to an empty draft. If that is refused, `undo` empties the draft again. */
export async function commitPatch(patch: Tree, undo: Tree, comment: string): Promise<void> {
  await draft.patch(patch);
  try {
    await draft.writeOnce((etag) =>
      ok(api.POST('/api/v1/config/commit', { params: { header: { 'if-match': etag } }, body: { comment } })),
    );
  } catch (error) {
    await draft.patch(undo);
    throw error;
  }
}
