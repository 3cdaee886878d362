/** Which settings the editors show, and what they send. The daemon refuses a setting that would be ignored. */
import { ApiError } from '$lib/api';
import { isTree, type Tree } from '$lib/draft/tree';
import { sparse } from '$lib/editing/fields';

const EVERY_KIND = ['name', 'kind', 'enabled', 'listen', 'pool', 'allow', 'deny'];

export function handshakeSettings(server: Tree): string[] {
  const asks = (server.client_certificates ?? 'off') !== 'off';
  return ['profile', 'alpn', 'stapling', 'client_certificates', ...(asks ? ['client_ca'] : [])];
}

export function kindSettings(server: Tree): string[] {
  if (server.kind === 'dsr') return ['port', 'vlan', 'sources', 'affinity_seconds', 'driver', 'tarpit'];
  return server.kind === 'stream' ? [server.pool ? 'cache_mib' : 'root', 'hsts_seconds'] : [];
}

export function toServer(server: Tree): Tree {
  const own = server.kind === 'dsr' ? ['protocols'] : ['certificates', ...handshakeSettings(server)];
  const outputs = (server.kind ?? 'tls') === 'tls' ? ['outputs'] : [];
  return only(server, [...EVERY_KIND, ...kindSettings(server), ...own, ...outputs]);
}

export function checkSettings({ kind = 'tcp' }: Tree): string[] {
  if (kind === 'none') return ['kind'];
  const asked = kind === 'tcp' ? [] : kind === 'tls' ? ['host'] : ['path', 'host'];
  return ['kind', ...asked, 'port', 'interval_millis', 'timeout_millis', 'rise', 'fall'];
}

export function trustSettings(pool: Tree, health: Tree): string[] {
  if (pool.tls || health.kind === 'tls' || health.kind === 'https') return ['tls_name', 'tls_ca'];
  return health.kind === 'http' && pool.tls_name ? ['tls_name'] : [];
}

export function toPool(pool: Tree, health: Tree): Tree {
  const shown = Object.keys(pool).filter((key) => !key.startsWith('tls_'));
  const checks = only(health, checkSettings(health));
  return sparse({
    ...only(pool, [...shown, ...trustSettings(pool, health)]),
    health: Object.keys(checks).length ? checks : undefined,
  });
}

export const treeOf = (value: unknown): Tree => (isTree(value) ? value : {});

function only(table: Tree, keys: string[]): Tree {
  return sparse(Object.fromEntries(Object.entries(table).filter(([key]) => keys.includes(key))));
}

/** Saving would replace the other one. */
export function nameTaken(field = 'name'): ApiError {
  const detail = `Another has this ${field} already.`;
  return new ApiError(409, { code: 'exists', detail, errors: [{ field, detail }] });
}
