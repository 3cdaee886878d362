/** Pairs the backends of the draft with those in force. */
import type { Schemas } from '$lib/api';
import type { Pool } from './requests';

export interface Row {
  address: string;
  drafted?: Schemas['Backend'];
  live?: Schemas['BackendStatus'];
  state: Pool['state'];
}

export function rowsOf({ pool, in_force, state }: Pool): Row[] {
  const [drafted, running] = [pool.backends ?? [], in_force?.backends ?? []];
  const kept = drafted.map((backend): Row => {
    const live = running.find(({ address }) => sameAddress(address, backend.address));
    const own = !live ? 'added' : differs(backend, live) ? 'changed' : 'in_force';
    return { address: backend.address, drafted: backend, live, state: state === 'changed' ? own : 'in_force' };
  });
  const removed = running.filter((live) => !kept.some((row) => row.live === live));
  return [...kept, ...removed.map((live): Row => ({ address: live.address, live, state: 'removed' }))];
}

/** The status spells an IPv6 address in its shortest form, and the document as it was typed. */
export function sameAddress(one: string, other: string): boolean {
  const canonical = (address: string) =>
    URL.canParse(`tcp://${address}`) ? new URL(`tcp://${address}`).host : address;
  return one === other || canonical(one) === canonical(other);
}

function differs(
  { weight = 1, state = 'active', emergency = false }: Schemas['Backend'],
  live: Schemas['BackendStatus'],
) {
  return weight !== live.weight || state !== live.state || emergency !== live.emergency;
}
