/** Ports and their roles, in words and colours. */
import { api, ok, type Schemas } from '$lib/api';
import { same } from '$lib/draft/tree';
import { bitsPerSecond } from '$lib/format';

export type Port = Schemas['WiredPort'];
export type Role = Schemas['PortUse']['role'];
export type Rate = { received: number; sent: number };

export const ROLES: Record<Role, { label: string; colour: string; does: string }> = {
  management: { label: 'Management', colour: 'var(--good)', does: 'The console and the API. It never gets plaintext.' },
  bridge: { label: 'Bridge', colour: 'var(--accent)', does: 'Two ports, cut into the link that carries the traffic.' },
  stack: { label: 'Stack', colour: 'var(--accent)', does: 'Routed or proxied traffic.' },
  balancer: { label: 'Balancer', colour: 'var(--accent)', does: 'Direct server return, on the backends’ network.' },
  mirror: { label: 'Mirror', colour: 'var(--warn)', does: 'Sends a copy of the plaintext to an IDS.' },
  loop: { label: 'Loop', colour: 'var(--warn)', does: 'Two ports, with an IPS between them that can stop a flow.' },
};

export const isChanged = (port: Port) => !same(port.drafted, port.in_force);

export function purpose({ drafted: use }: Port): string {
  return use ? ROLES[use.role].label : 'Free';
}

/** What else tells the port from its neighbours. */
export function company({ drafted: use, interface: it }: Port): string {
  if (use?.partner) return `${use.side} ↔ ${use.partner}`;
  return use?.name ?? it?.addresses.find((address) => !address.startsWith('fe80:')) ?? '';
}

export function link({ interface: it }: Port): string {
  if (!it?.present) return 'Not present';
  if (it.link) return it.speed_mbit ? bitsPerSecond(it.speed_mbit * 1e6) : 'Link up';
  return it.held_down ? 'Held down' : 'No link';
}

/** Reads the ports, and takes each one's bits per second from the totals of two reads. */
export function portReader(): () => Promise<{ ports: Port[]; rates: Map<string, Rate> }> {
  const SHORTEST_SECONDS = 1;
  let earlier = { ports: [] as Port[], at: -Infinity };
  let rates = new Map<string, Rate>();

  return async () => {
    const { items: ports } = await ok(api.GET('/api/v1/wiring'));
    const at = performance.now() / 1000;
    if (at - earlier.at < SHORTEST_SECONDS) return { ports, rates };
    // Totals begin again when an interface is made anew.
    const rate = (now: number, then: number) => (Math.max(0, now - then) * 8) / (at - earlier.at);
    rates = new Map();
    for (const { name, interface: now } of ports) {
      const then = earlier.ports.find((port) => port.name === name)?.interface;
      if (!now?.present || !then?.present) continue;
      rates.set(name, { received: rate(now.bytes_in, then.bytes_in), sent: rate(now.bytes_out, then.bytes_out) });
    }
    earlier = { ports, at };
    return { ports, rates };
  };
}
