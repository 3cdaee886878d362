import type { ApiError } from '$lib/api';
import { same } from '$lib/draft/tree';
import { appliance } from './appliance.svelte';
import type { Settings } from './types';

const SECTIONS = ['hostname', 'management', 'dns', 'time', 'traffic', 'cluster'] as const;

/** Edits of the system settings that are not applied yet. They outlast a move to another page. */
class Edits {
  value = $state<Settings>();
  #base = $state.raw<{ settings: Settings; serial: number }>();

  readonly changed = $derived(SECTIONS.filter((key) => !same(this.value?.[key], this.#base?.settings[key])));
  /** Someone else has changed a section that is edited here. */
  readonly conflicted = $derived(
    this.changed.some((key) => {
      const theirs = appliance.data?.settings[key];
      return !same(theirs, this.#base?.settings[key]) && !same(theirs, this.value?.[key]);
    }),
  );

  /** Takes over what is in force, except in the sections that are edited. */
  rebase(): void {
    const latest = appliance.data;
    if (!latest) return;
    const mine = Object.fromEntries(this.changed.map((key) => [key, $state.snapshot(this.value?.[key])]));
    this.value = { ...structuredClone(latest.settings), ...mine };
    this.#base = latest;
  }

  discard(): void {
    this.value = this.#base = undefined;
    this.rebase();
  }

  async apply(confirmSeconds: number | null): Promise<void> {
    if (!this.value || !this.#base) return;
    await appliance.apply($state.snapshot(this.value), this.#base.serial, confirmSeconds);
    this.discard();
  }
}

export const edits = new Edits();

/** The complaint about the setting at `path`, or about any of its items, without the path that it begins with. */
export function complaintAt(error: ApiError | undefined, path: string): string | undefined {
  const isAbout = (field: string) => `${field.replace(/^settings\./, '')}.`.startsWith(`${path}.`);
  return Object.entries(error?.fields ?? {})
    .find(([field]) => isAbout(field))?.[1]
    .replace(/^[\w.]+: /, '');
}

window.addEventListener('beforeunload', (event) => {
  if (edits.changed.length) event.preventDefault();
});
