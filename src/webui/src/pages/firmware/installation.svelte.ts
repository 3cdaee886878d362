import { ApiError, upload } from '$lib/api';
import { confirm } from '$lib/confirm.svelte';

/** The upload of a bundle. It goes on while the user looks at other pages. */
export class Install {
  file = $state.raw<File>();
  /** The share that the browser has sent, while an upload runs. */
  sent = $state<number>();
  error = $state.raw<ApiError>();
  #abort?: AbortController;
  #url: (allowDowngrade: boolean) => string;

  constructor(url: (allowDowngrade: boolean) => string) {
    this.#url = url;
    window.addEventListener('beforeunload', (event) => {
      if (this.sent !== undefined) event.preventDefault();
    });
  }

  choose(file: File): void {
    this.file = file;
    this.error = undefined;
  }

  async start(): Promise<void> {
    const refusal = await this.#send(false);
    if (refusal?.code !== 'downgrade') {
      this.error = refusal;
      return;
    }
    const body = `The box says: “${refusal.message}” An older release may lack fixes for security faults, and settings that it does not know.`;
    if (
      await confirm({ title: 'Install an older release?', body, action: 'Install the older release', danger: true })
    ) {
      this.error = await this.#send(true);
    }
  }

  cancel(): void {
    this.#abort?.abort();
  }

  async #send(allowDowngrade: boolean): Promise<ApiError | undefined> {
    if (!this.file) return;
    const { signal } = (this.#abort = new AbortController());
    this.error = undefined;
    this.sent = 0;
    try {
      const onProgress = (share: number) => (this.sent = share);
      await upload('PUT', this.#url(allowDowngrade), this.file, { onProgress, signal });
      this.file = undefined;
    } catch (error) {
      if (!signal.aborted) return ApiError.from(error);
    } finally {
      this.sent = undefined;
    }
  }
}

export const install = new Install((allowDowngrade) => `/api/v1/firmware?allow_downgrade=${allowDowngrade}`);
