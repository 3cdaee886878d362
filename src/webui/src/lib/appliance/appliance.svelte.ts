import { api, ApiError, ok } from '$lib/api';
import { same } from '$lib/draft/tree';
import { whileVisible } from '$lib/resource.svelte';
import type { Settings, SettingsState } from './types';

const POLL_SECONDS = 3;
/** A box that has left its address sends no refusal, so the browser would wait for minutes. */
const ANSWER_SECONDS = 20;

/** A change that reverts unless it is confirmed. */
interface Trial {
  /** Undefined if the box's answer to the change was lost. */
  serial?: number;
  /** By `performance.now()`. */
  deadline: number;
  management: Settings['management'];
}

/** The system settings in force. The last known ones stay while the API does not answer. */
class Appliance {
  /** Whether this box is one. Undefined until the console has opened. */
  present = $state<boolean>();
  data = $state.raw<{ settings: Settings; serial: number }>();
  error = $state.raw<ApiError>();
  trial = $state.raw<Trial>();
  #latest = 0;
  #busy = false;

  reload = async (): Promise<void> => {
    const turn = ++this.#latest;
    this.#busy = true;
    try {
      const state = await ok(api.GET('/api/v1/system/settings', patience()));
      if (turn === this.#latest) this.#adopt(state);
    } catch (error) {
      if (turn === this.#latest) this.error = ApiError.from(error);
    }
    this.#busy = false;
  };

  /** Polls until the function that it gives is called. */
  watch(): () => void {
    void this.reload();
    return whileVisible(POLL_SECONDS, () => {
      if (!this.#busy) void this.reload();
    });
  }

  async apply(settings: Settings, serial: number, confirmSeconds: number | null): Promise<void> {
    const started = performance.now();
    const body = { settings, base_serial: serial, confirm_seconds: confirmSeconds };
    try {
      this.#adopt(await ok(api.PUT('/api/v1/system/settings', { body, ...patience() })));
    } catch (error) {
      // A new address takes the answer's way back with it. The next poll that succeeds tells the truth.
      if (ApiError.from(error).code === 'unreachable' && confirmSeconds) {
        this.trial = { deadline: started + confirmSeconds * 1000, management: settings.management };
      }
      throw error;
    }
  }

  async confirm(serial: number): Promise<void> {
    this.#adopt(await ok(api.POST('/api/v1/system/settings/confirm', { body: { serial }, ...patience() })));
  }

  #adopt({ serial, pending, ...state }: SettingsState): void {
    const settings = state.settings as Settings;
    this.#latest++;
    if (!same({ settings, serial }, this.data)) this.data = { settings, serial };
    this.error = undefined;
    this.trial = pending
      ? { serial, deadline: performance.now() + pending.seconds_left * 1000, management: settings.management }
      : undefined;
  }
}

const patience = () => ({ signal: AbortSignal.timeout(ANSWER_SECONDS * 1000) });

export const appliance = new Appliance();
