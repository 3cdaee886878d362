/** Outputs and loops: writing them to the draft, and saying what they are. */
import { api, ok, type Schemas } from '$lib/api';
import { draft } from '$lib/draft/draft.svelte';
import { outputNames } from '$lib/draft/outputs';
import type { Tree } from '$lib/draft/tree';
import { bytes } from '$lib/format';

export type Section = 'outputs' | 'loops';
export type Entry = Schemas['DraftOutput'] | Schemas['DraftLoop'];

export const KINDS = { port: 'Mirror port', vxlan: 'VXLAN', pcap_over_ip: 'PCAP-over-IP' };

export const sectionOf = (entry: Entry): Section => ('loop' in entry ? 'loops' : 'outputs');
export const tableOf = (entry: Entry) => ('loop' in entry ? entry.loop : entry.output);

export function unusedName(stem: string): string {
  const taken = outputNames(draft.document).map(({ name }) => name);
  let name = stem;
  for (let number = 2; taken.includes(name); number++) name = `${stem}-${number}`;
  return name;
}

/** `position` is a loop's place in the chain, from 1. */
export function put(section: Section, table: Tree, position?: number): Promise<unknown> {
  return draft.write<unknown>((etag) => {
    const params = { path: { name: String(table.name) }, header: { 'if-match': etag } };
    if (section === 'outputs')
      return ok(api.PUT('/api/v1/outputs/{name}', { params, body: table as Schemas['Output'] }));
    const body = table as Schemas['Loop'];
    return ok(api.PUT('/api/v1/loops/{name}', { params: { ...params, query: { position } }, body }));
  });
}

/** Undoes a removal. A loop comes back behind those that it follows in the chain in force. */
export async function keep(entry: Entry): Promise<unknown> {
  if (!('loop' in entry)) return put('outputs', entry.output);
  const inForce = (await ok(api.GET('/api/v1/config'))).document.loops?.map(({ name }) => name) ?? [];
  const earlier = inForce.slice(0, inForce.indexOf(entry.name));
  const places = (draft.document?.loops ?? []).map(({ name }, at) => (earlier.includes(name) ? at + 1 : 0));
  return put('loops', entry.loop, Math.max(0, ...places) + 1);
}

export function remove(section: Section, name: string): Promise<unknown> {
  const path = `/api/v1/${section}/{name}` as const;
  return draft.write((etag) => ok(api.DELETE(path, { params: { path: { name }, header: { 'if-match': etag } } })));
}

export function sendTest(section: Section, name: string): Promise<Schemas['TestFlow']> {
  return ok(api.POST(`/api/v1/${section}/{name}/test` as const, { params: { path: { name } } }));
}

export function summary(entry: Entry): string {
  const table = tableOf(entry);
  return [
    'loop' in entry ? loopWay(entry.loop) : outputWay(entry.output),
    table.group && `group ${table.group}`,
    table.vlan && `VLAN ${table.vlan}`,
    ...(table.port_map ?? []).map(({ from, to }) => `port ${from} as ${to}`),
    'output' in entry && entry.output.flow_bytes && `first ${bytes(entry.output.flow_bytes)} of each flow`,
  ]
    .filter(Boolean)
    .join(' · ');
}

function loopWay(loop: Schemas['Loop']): string {
  return `${loop.inside} → IPS → ${loop.outside} · fails ${loop.on_failure ?? 'closed'}`;
}

function outputWay(output: Schemas['Output']): string {
  if (output.kind === 'vxlan') return `VXLAN to ${output.address} · VNI ${output.vni ?? 1}`;
  if (output.kind !== 'pcap_over_ip') return `Mirror port ${output.port}`;
  return `PCAP-over-IP ${output.listen ? `served on ${output.listen}` : `to ${output.address}`}${output.tls ? ' · TLS' : ''}`;
}
