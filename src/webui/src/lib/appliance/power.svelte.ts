import { api, ok } from '$lib/api';
import { confirm } from '$lib/confirm.svelte';
import { showError } from '$lib/toast.svelte';

export interface Absence {
  kind: 'reboot' | 'power-off';
  /** Of the boot that is ending. */
  bootId: string;
}

/** Set while the console waits for the box to go and come back. */
export const power = $state<{ absence?: Absence }>({});

/** Asks the user, does `prepare` if there is one, and then reboots or powers off. */
export async function shutDown(
  kind: Absence['kind'],
  question: { title: string; body: string; action: string },
  prepare?: () => Promise<unknown>,
): Promise<void> {
  if (!(await confirm({ ...question, danger: true }))) return;
  try {
    const { boot_id: bootId } = await ok(api.GET('/api/v1/system'));
    await prepare?.();
    await ok(api.POST(`/api/v1/system/${kind}` as const));
    power.absence = { kind, bootId };
  } catch (error) {
    showError(error);
  }
}

/** Goes around the client, which would report the silence as a fault and ask for a password. */
export async function probe({ bootId }: Absence): Promise<'still_up' | 'away' | 'back'> {
  try {
    const response = await fetch('/api/v1/system', { signal: AbortSignal.timeout(5000) });
    if (response.status === 401) return 'back';
    if (!response.ok) return 'away';
    return (await response.json()).boot_id === bootId ? 'still_up' : 'back';
  } catch {
    return 'away';
  }
}
