import { untrack } from 'svelte';
import { ApiError } from './api';
import { connection } from './api/connection.svelte';

/**
 * Something read from the API. Make it while a component is set up. It loads again when state changes that `read`
 * uses before its first `await`, and keeps the old data until the new has come.
 */
export class Resource<T> {
  data = $state.raw<T>();
  error = $state.raw<ApiError>();
  loading = $state(true);

  #read: () => Promise<T>;
  #latest = 0;
  #busy = false;

  constructor(read: () => Promise<T>, { refreshSeconds }: { refreshSeconds?: number } = {}) {
    this.#read = read;
    $effect(() => void this.#load({ sameQuestion: false }));
    $effect(() => {
      if (connection.lost) return;
      untrack(() => {
        if (this.error?.code === 'unreachable' || this.error?.code === 'api_unavailable') this.refresh();
      });
    });
    $effect(() => (refreshSeconds ? whileVisible(refreshSeconds, this.refresh) : undefined));
  }

  reload = (): Promise<void> => untrack(() => this.#load({ sameQuestion: true }));

  /** Reads again in the background, unless a read is under way. */
  refresh = (): void => {
    if (!this.#busy) void this.#load({ sameQuestion: true, quiet: true });
  };

  async #load({ sameQuestion, quiet = false }: { sameQuestion: boolean; quiet?: boolean }): Promise<void> {
    const turn = ++this.#latest;
    this.#busy = true;
    if (!quiet) this.loading = true;
    try {
      const data = await this.#read();
      if (turn !== this.#latest) return;
      this.data = data;
      this.error = undefined;
    } catch (error) {
      if (turn !== this.#latest) return;
      // Old data would pass for the answer to the new question.
      if (!sameQuestion) this.data = undefined;
      this.error = ApiError.from(error);
    }
    this.loading = this.#busy = false;
  }
}

/** Calls `tick` at intervals while the tab shows, and when it shows again. Gives the function that stops it. */
export function whileVisible(seconds: number, tick: () => void): () => void {
  const tickIfVisible = () => {
    if (!document.hidden) tick();
  };
  const timer = setInterval(tickIfVisible, seconds * 1000);
  document.addEventListener('visibilitychange', tickIfVisible);
  return () => {
    clearInterval(timer);
    document.removeEventListener('visibilitychange', tickIfVisible);
  };
}
