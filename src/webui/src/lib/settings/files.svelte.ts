import { SvelteMap } from 'svelte/reactivity';
import { api, ok, upload, type Schemas } from '$lib/api';
import type { Setting } from './schema';

const STORED = 'stored:';
const names = new SvelteMap<string, string>();
let listing: Promise<unknown> | undefined;

/** How the API should store an upload. What is not known to be public is stored so that it cannot be read back. */
export function fileKind({ id, key }: Setting): 'password' | 'certificates' | 'list' | 'key' {
  if (/(password|passphrase|pin|secret|token)_file$/.test(key)) return 'password';
  if (id.startsWith('trust.') || ['tls_ca', 'client_ca'].includes(key)) return 'certificates';
  return id === 'policy.bypass_files' ? 'list' : 'key';
}

export async function store(setting: Setting, content: Blob, name: string): Promise<string> {
  const query = `kind=${fileKind(setting)}&name=${encodeURIComponent(name.slice(0, 255))}`;
  const file = await upload<Schemas['StoredFile']>('POST', `/api/v1/files?${query}`, content);
  names.set(file.reference, name);
  return file.reference;
}

/** Learns the uploads' names. Without them a file shows by its hash, so a failure is not reported. */
export function loadNames(): void {
  listing ??= ok(api.GET('/api/v1/files'))
    .then(({ items }) => items.forEach((file) => file.name && names.set(file.reference, file.name)))
    .catch(() => undefined)
    .finally(() => (listing = undefined));
}

export function fileName(reference: string): string {
  if (!reference.startsWith(STORED)) return reference;
  return `${names.get(reference) ?? reference.slice(STORED.length, STORED.length + 12)} (stored)`;
}
