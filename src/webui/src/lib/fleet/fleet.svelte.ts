import { api, ApiError, ok, type Schemas } from '$lib/api';
import { whileVisible } from '$lib/resource.svelte';

const POLL_SECONDS = 3;

export type FleetNode = Schemas['FleetNodeInfo'];

/** The fleet's nodes. The last known ones stay while the API does not answer. */
class Fleet {
  data = $state.raw<Schemas['FleetInfo']>();
  error = $state.raw<ApiError>();
  readonly member = $derived(this.data?.member ?? false);
  readonly nodes = $derived(this.data?.nodes ?? []);
  #latest = 0;
  #busy = false;

  reload = async (): Promise<void> => {
    const turn = ++this.#latest;
    this.#busy = true;
    try {
      const data = await ok(api.GET('/api/v1/fleet'));
      if (turn === this.#latest) this.adopt(data);
    } catch (error) {
      if (turn === this.#latest) this.error = ApiError.from(error);
    }
    this.#busy = false;
  };

  /** Takes the answer to a change, which is newer than any poll under way. */
  adopt(data: Schemas['FleetInfo']): void {
    this.#latest++;
    this.data = data;
    this.error = undefined;
  }

  /** Polls until the function that it gives is called. A lone box is asked once. */
  watch(): () => void {
    void this.reload();
    return whileVisible(POLL_SECONDS, () => {
      if (!this.#busy && this.data?.member !== false) void this.reload();
    });
  }
}

export const fleet = new Fleet();
