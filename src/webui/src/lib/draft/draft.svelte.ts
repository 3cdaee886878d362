import { api, ApiError, ok, type Schemas } from '$lib/api';
import { differences, patchedPaths, same, valueAt, type Path, type Tree } from './tree';

const NAMED_DIFFERENCES = 5;
const STALE = 412;

/** The one draft that all users share, and the commit that waits to be confirmed. */
class Draft {
  /** The latest poll. It may be ahead of `document` while the user is in the middle of an edit. */
  status = $state.raw<Schemas['ConfigStatus']>();
  /** Why the latest read failed. */
  error = $state.raw<ApiError>();
  /** When the pending commit reverts, by `performance.now()`. */
  deadline = $state<number>();

  #shown = $state.raw<Schemas['DraftWithDocument']>();
  // Derived, so that a read which finds nothing new wakes nobody.
  readonly etag = $derived(this.#shown?.etag ?? '');
  readonly changes = $derived(this.status?.draft.changes ?? 0);
  #started = 0;
  #finished = 0;

  /** Sparse: a setting at its default is absent. Undefined until the first read. */
  get document(): Schemas['Config'] | undefined {
    return this.#shown?.document;
  }

  /** Never throws: see `error`. */
  reload(): Promise<void> {
    return this.#read(true);
  }

  /** Follows other users' edits, except under an open dialog: saving that must meet the conflict, not hide it. */
  poll(): Promise<void> {
    return this.#read(!this.#shown || !document.querySelector('[role$="dialog"], dialog[open]'));
  }

  /**
   * Sends a write with the tag of the draft that the user saw. If the draft has moved on, it is read again and the
   * error says what changed, so the caller's form stays as it is and a second try succeeds.
   */
  async writeOnce<T>(send: (etag: string) => Promise<T>): Promise<T> {
    if (!this.#shown) await this.reload();
    if (!this.#shown && this.error) throw this.error;
    const seen = this.document;
    try {
      const answer = await send(this.etag);
      await this.reload();
      return answer;
    } catch (error) {
      if (error instanceof ApiError && error.status === STALE) {
        await this.reload();
        throw new ApiError(STALE, { code: error.code, detail: this.#conflict(seen) });
      }
      throw error;
    }
  }

  /** An edit. It also passes if only the tag has moved, as it does when somebody commits the draft. */
  write<T>(send: (etag: string) => Promise<T>): Promise<T> {
    return this.#writeUnlessChanged([[]], send);
  }

  /** A JSON merge patch. Other users' edits stop it only if they touch the same settings. */
  async patch(patch: Tree): Promise<void> {
    const send = (etag: string) =>
      ok(api.PATCH('/api/v1/config/draft', { params: { header: { 'if-match': etag } }, body: patch }));
    await this.#writeUnlessChanged(patchedPaths(patch), send);
  }

  async #writeUnlessChanged<T>(paths: Path[], send: (etag: string) => Promise<T>): Promise<T> {
    const seen = this.document;
    try {
      return await this.writeOnce(send);
    } catch (error) {
      const stale = error instanceof ApiError && error.status === STALE;
      if (!stale || paths.some((path) => !same(valueAt(seen, path), valueAt(this.document, path)))) throw error;
      return this.writeOnce(send);
    }
  }

  async #read(withDocument: boolean): Promise<void> {
    const turn = ++this.#started;
    try {
      const status = await ok(api.GET('/api/v1/config/status'));
      const deadline = status.pending ? performance.now() + status.pending.seconds_left * 1000 : undefined;
      const fresh =
        withDocument && status.draft.etag !== this.etag ? await ok(api.GET('/api/v1/config/draft')) : undefined;
      if (turn < this.#finished) return;
      if (withDocument) this.#finished = turn;
      if (fresh) this.#shown = fresh;
      this.status = status;
      this.deadline = deadline;
      this.error = undefined;
    } catch (error) {
      this.error = ApiError.from(error);
    }
  }

  #conflict(seen: unknown): string {
    const found = differences(seen, this.document);
    const more = found.length - NAMED_DIFFERENCES;
    const named = [...found.slice(0, NAMED_DIFFERENCES), ...(more > 0 ? [`${more} more`] : [])].join('; ');
    const who = this.status?.draft.editors.at(-1);
    return (
      `The draft changed while you were working${who ? ` (last edited by ${who})` : ''}${named ? `: ${named}` : ''}. ` +
      'Nothing was overwritten. Check that, then try again.'
    );
  }
}

export const draft = new Draft();
