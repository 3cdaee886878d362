/** The three sources of rows. Each serves one question; a new filter gets a new feed. */
import { api, ApiError, ok, type Schemas } from '$lib/api';

export type Row = Schemas['FlowRow'];
export interface Search {
  filter: string;
  since?: string;
  until?: string;
}

const PAGE_ROWS = 200;
export const MOST_LIVE_ROWS = 2000;
export const MOST_PAST_ROWS = 10_000;
const MOST_OPEN_ROWS = 500;
const DRAW_MS = 250;
const RETRY_MS = 3000;
const OPEN_POLL_MS = 5000;

/** What stands for a row in the URL. An open flow is not in the log yet. */
export const keyOf = (row: Row) => String(row.id ?? row.flow_id);

function search(query: Search & { cursor?: string }) {
  return ok(api.GET('/api/v1/flows', { params: { query: { ...query, limit: PAGE_ROWS } } }));
}

abstract class Feed<Item extends Row = Row> {
  rows = $state.raw<Item[]>([]);
  error = $state.raw<unknown>();
  loading = $state(true);
  /** Whether there has been an answer. */
  loaded = $state(false);

  /** Runs while the page is visible. Returns what stops it. */
  abstract start(): () => void;
  abstract load(): Promise<void>;

  /** Whether asking the same again is pointless. */
  protected get refused() {
    return this.error instanceof ApiError && [403, 422].includes(this.error.status);
  }

  protected async attempt(work: () => Promise<void>) {
    this.loading = true;
    try {
      await work();
      this.error = undefined;
      this.loaded = true;
    } catch (error) {
      this.error = error;
    } finally {
      this.loading = false;
    }
  }
}

export class PastFeed extends Feed {
  /** Null once the search has reached its end. */
  cursor = $state<string | null>();
  #started = false;

  constructor(private readonly query: Search) {
    super();
  }

  start() {
    if (!this.#started) void this.load();
    this.#started = true;
    return () => {};
  }

  load() {
    return this.attempt(async () => {
      const page = await search({ ...this.query, cursor: this.cursor ?? undefined });
      this.rows = [...this.rows, ...page.items];
      this.cursor = page.next_cursor ?? null;
    });
  }
}

export class OpenFeed extends Feed<Schemas['FlowDetail']> {
  total = $state(0);
  truncated = $state(false);

  constructor(private readonly filter: string) {
    super();
  }

  start() {
    void this.load();
    const timer = setInterval(() => this.loading || this.refused || this.load(), OPEN_POLL_MS);
    return () => clearInterval(timer);
  }

  load() {
    return this.attempt(async () => {
      const query = { filter: this.filter, limit: MOST_OPEN_ROWS };
      const found = await ok(api.GET('/api/v1/flows/open', { params: { query } }));
      this.rows = found.items;
      this.total = found.open;
      this.truncated = found.truncated;
    });
  }
}

export class LiveFeed extends Feed {
  /** How many flows have arrived since the rows were last drawn. */
  waiting = $state(0);
  skipped = $state(0);
  interrupted = $state(false);
  #arrived: Row[] = [];
  #arrivals = 0;

  constructor(
    private readonly filter: string,
    private readonly isHeld: () => boolean,
  ) {
    super();
  }

  start() {
    let source: EventSource;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const connect = () => {
      source = new EventSource(`/api/v1/flows/live?filter=${encodeURIComponent(this.filter)}`);
      // Searching again after the stream has begun leaves no gap between the two.
      source.addEventListener('open', () => this.load(), { once: true });
      source.addEventListener('open', () => {
        clearTimeout(timer);
        timer = undefined;
        this.interrupted = false;
      });
      source.addEventListener('flows', (message) => {
        const { items, skipped }: Schemas['LiveFlows'] = JSON.parse(message.data);
        this.skipped += skipped;
        this.#receive(items);
      });
      source.addEventListener('error', () => {
        if (source.readyState === EventSource.CONNECTING) {
          // Every stream ends after a while, and the browser resumes it. Only a long gap is news.
          timer ??= setTimeout(() => (this.interrupted = true), RETRY_MS);
          return;
        }
        // The browser gives up on a refusal and hides the cause. A search reveals it.
        this.interrupted = true;
        void this.load();
        clearTimeout(timer);
        timer = setTimeout(() => this.refused || connect(), RETRY_MS);
      });
    };
    void this.load();
    connect();
    const drawing = setInterval(() => this.#draw(), DRAW_MS);
    return () => {
      source.close();
      clearTimeout(timer);
      clearInterval(drawing);
    };
  }

  load() {
    return this.attempt(async () => {
      const { items } = await search({ filter: this.filter });
      this.#receive([...items].reverse());
      this.#draw();
    });
  }

  /** Puts what has arrived on top, even while the list is held. */
  show() {
    this.rows = [...this.#arrived, ...this.rows].sort((a, b) => (b.id ?? 0) - (a.id ?? 0)).slice(0, MOST_LIVE_ROWS);
    this.#arrived = [];
    this.waiting = this.#arrivals = 0;
  }

  #receive(oldestFirst: Row[]) {
    // The stream and the search overlap, and either may bring a flow first.
    // eslint-disable-next-line svelte/prefer-svelte-reactivity -- nothing follows this set
    const known = new Set([...this.rows, ...this.#arrived].map((row) => row.id));
    const fresh = oldestFirst.filter((row) => !known.has(row.id));
    this.#arrived = this.#arrived.concat(fresh).slice(-MOST_LIVE_ROWS);
    this.#arrivals += fresh.length;
  }

  #draw() {
    if (!this.#arrivals) return;
    if (this.rows.length && this.isHeld()) this.waiting = this.#arrivals;
    else this.show();
  }
}
