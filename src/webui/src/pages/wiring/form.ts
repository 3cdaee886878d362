/** What the editor of outputs and loops shows, and what it sends. */
import type { Tree } from '$lib/draft/tree';
import { sparse, splitWords } from '$lib/editing/fields';
import { settingAt, type Setting } from '$lib/settings/schema';
import type { Section } from './outputs';

const TLS = ['tls_ca', 'tls_name', 'tls_certificate', 'tls_key'];
const OF_A_KIND = [
  'port',
  'driver',
  'hardware_address',
  'address',
  'listen',
  'clients',
  'vni',
  'tls',
  'allow_plaintext',
  ...TLS,
];

/** The daemon's description of a setting, with any help that suits this form better. */
export function settingOf(section: Section, key: string, help?: string): Setting {
  const setting = settingAt(`${section}.${key}`);
  const own = setting.help.replace(/^For “\w+”: (.)/, (_, first: string) => first.toUpperCase());
  return { ...setting, help: help ?? own, required: setting.required || ['address', 'listen'].includes(key) };
}

/** The settings that say how an output's plaintext leaves. `serves` is whether readers connect to this box. */
export function wayOf(output: Tree, serves: boolean): string[] {
  if (output.kind === 'vxlan') return ['address', 'vni', 'allow_plaintext'];
  if (output.kind !== 'pcap_over_ip') return ['port', 'driver', 'hardware_address'];
  const protection = output.tls ? TLS.filter((key) => !serves || key !== 'tls_name') : ['allow_plaintext'];
  return [...(serves ? ['listen', 'clients'] : ['address']), 'tls', ...protection];
}

/** Without what belongs to another kind, so that no hidden waiver is saved. */
export function toOutput(output: Tree, serves: boolean): Tree {
  const way = wayOf(output, serves);
  return sparse(
    Object.fromEntries(Object.entries(output).filter(([key]) => way.includes(key) || !OF_A_KIND.includes(key))),
  );
}

export function portMapText(map: unknown): string {
  return ((map ?? []) as { from: number; to: number }[]).map(({ from, to }) => `${from}:${to}`).join(', ');
}

/** Undefined if the text is not one. */
export function toPortMap(text: string): { from: number; to: number }[] | undefined {
  const pairs = splitWords(text.replace(/\s*:\s*/g, ':')).map((pair) => /^(\d{1,5}):(\d{1,5})$/.exec(pair));
  return pairs.every((pair) => pair !== null) ? pairs.map(([, from, to]) => ({ from: +from, to: +to })) : undefined;
}
