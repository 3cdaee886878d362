/** Virtual servers, pools and backends in words and colours. */
import type { Schemas } from '$lib/api';
import { choiceLabel } from '$lib/settings/labels';
import type { Tone } from '$lib/ui/tone';

export const STATES = {
  up: ['good', 'Up'],
  degraded: ['warn', 'Degraded'],
  down: ['bad', 'Down'],
  off: ['neutral', 'Disabled'],
} as const;

export const KIND_HELP: Record<string, string> = {
  dsr: 'Hands packets to the backends, whose replies go around this box.',
  tls: 'Ends TLS here, and passes the plaintext to a backend.',
  stream: 'Serves files over HTTPS, from a folder or a cached origin.',
};

export function standing({ state, healthy, connections }: Schemas['BackendStatus']): [Tone, string] {
  if (state === 'disabled') return ['neutral', 'Disabled'];
  if (state === 'drain') return connections ? ['warn', 'Draining'] : ['neutral', 'Drained'];
  if (healthy === null) return ['info', 'Unchecked'];
  return healthy ? ['good', 'Up'] : ['bad', 'Down'];
}

export function serverSummary(server: Schemas['VirtualServer']): string {
  const isDirect = server.kind === 'dsr';
  return joined([
    choiceLabel('virtual_servers.kind', server.kind ?? 'tls'),
    isDirect && `${(server.protocols ?? ['tcp']).join(' and ').toUpperCase()} on ${server.port}`,
    server.vlan && `VLAN ${server.vlan}`,
    server.profile === 'compatible' && 'compatible ciphers',
    server.client_ca && `client certificates ${server.client_certificates}`,
    (server.allow?.length || server.deny?.length) && 'access list',
    server.outputs?.length && `plaintext to ${server.outputs.join(', ')}`,
  ]);
}

/** Direct server return ignores the pool's method. */
export function poolSummary(pool: Schemas['Pool'], isDirect: boolean): string {
  const check = pool.health?.kind ?? 'tcp';
  const path = check.startsWith('http') ? ` of ${pool.health?.path ?? '/'}` : '';
  return joined([
    isDirect ? 'Maglev hashing' : choiceLabel('pools.method', pool.method ?? 'round_robin'),
    check === 'none' ? 'no checks' : `${check.toUpperCase()} checks${path}`,
    pool.tls && 'encrypted',
    (pool.proxy_protocol ?? 'off') !== 'off' && `PROXY ${pool.proxy_protocol}`,
  ]);
}

const joined = (parts: unknown[]) => parts.filter(Boolean).join(' · ');
