/** Turns the daemon's JSON Schema into descriptions of form controls. */
import schemaFile from '../../../../mgmt-api/config.schema.json';
import { choiceLabel, labelOf } from './labels';

interface Node {
  $ref?: string;
  anyOf?: Node[];
  type?: string | string[];
  enum?: unknown[];
  description?: string;
  default?: unknown;
  minimum?: number;
  maximum?: number;
  items?: Node;
  properties?: Record<string, Node>;
  additionalProperties?: Node | boolean;
  required?: string[];
  'x-file'?: string;
}

type Control =
  | { kind: 'switch' | 'text' | 'json' }
  | { kind: 'choice'; choices: unknown[] }
  | { kind: 'number'; whole: boolean; minimum?: number; maximum?: number }
  | { kind: 'lines'; numbers: boolean }
  | { kind: 'files'; many: boolean }
  | { kind: 'map'; entry: Setting }
  | { kind: 'group' | 'tables'; settings: Setting[] };

export type Setting = Control & {
  key: string;
  /** The path without positions, like `inbound.key`. */
  id: string;
  label: string;
  /** The description, with the default and the range. */
  help: string;
  required: boolean;
  fallback: unknown;
};

const root = schemaFile as unknown as Node & { $defs: Record<string, Node> };

/** Every top-level key of the document. */
export const sections: Setting[] = settingsOf(root, '');

/** The setting with this `id`, like `pools.health.kind`. */
export function settingAt(id: string, among = sections): Setting {
  const setting = among.find((it) => `${id}.`.startsWith(`${it.id}.`));
  if (setting?.id === id) return setting;
  if (!setting || !('settings' in setting)) throw new Error(`The schema has no ${id}.`);
  return settingAt(id, setting.settings);
}

function settingsOf(table: Node, prefix: string): Setting[] {
  const settings = Object.entries(table.properties ?? {}).map(([key, node]) =>
    describe(key, prefix + key, node, table.required?.includes(key) ?? false),
  );
  return settings.sort((a, b) => rank(a) - rank(b));
}

// The schema is alphabetical. What turns a feature on comes first, and tuning last.
function rank(setting: Setting): number {
  const first = ['enabled', 'listen', 'mode', 'pairs', 'proxy', 'roots', 'block_page'];
  if (setting.required || first.includes(setting.key)) return 0;
  // Its heading would claim whatever followed it.
  if (setting.kind === 'group') return 4;
  if (['switch', 'choice', 'text'].includes(setting.kind)) return 1;
  return setting.kind === 'number' ? 3 : 2;
}

function describe(key: string, id: string, raw: Node, required: boolean): Setting {
  const node = resolve(raw);
  const control = controlOf(id, node);
  const fallback = node.default ?? undefined;
  const help = [node.description?.replace(/`"?|"`/g, (_mark, at: number, text: string) => quote(text, at))];
  if (node['x-file'] === 'output') help.push('A path, or output:NAME for a file in Margay’s own folder.');
  if (key === 'listen') help.push('As ADDRESS:PORT.');
  if (control.kind === 'lines') help.push('One on each line.');
  if (control.kind === 'number' && node.minimum !== undefined && node.maximum !== undefined) {
    help.push(`From ${node.minimum.toLocaleString('en')} to ${node.maximum.toLocaleString('en')}.`);
  }
  if (fallback !== undefined && ['switch', 'choice', 'number'].includes(control.kind)) {
    help.push(`Default: ${choiceLabel(id, fallback).toLowerCase()}.`);
  }
  return { ...control, key, id, label: labelOf(id), help: help.filter(Boolean).join(' '), required, fallback };
}

/** The opening or closing quotation mark that stands for a Markdown backtick at this place. */
function quote(text: string, at: number): string {
  return text.slice(0, at).split('`').length % 2 ? '“' : '”';
}

/** Follows references, and drops the null that stands for "not set". */
function resolve(node: Node): Node {
  const { $ref, anyOf, ...own } = node;
  if ($ref) return { ...resolve(root.$defs[$ref.replace('#/$defs/', '')] ?? {}), ...own };
  const options = anyOf?.filter((option) => option.type !== 'null') ?? [];
  if (options.length === 1) return { ...resolve(options[0] ?? {}), ...own };
  return anyOf ? { ...own, type: options.flatMap((option) => typesOf(resolve(option))) } : own;
}

function typesOf(node: Node): string[] {
  return [node.type ?? []].flat().filter((type) => type !== 'null');
}

function controlOf(id: string, node: Node): Control {
  const type = typesOf(node).join();
  if (node['x-file'] === 'input') return { kind: 'files', many: type === 'array' };
  if (node.enum) return { kind: 'choice', choices: node.enum.filter((choice) => choice !== null) };
  if (type === 'boolean')
    return node.default === null ? { kind: 'choice', choices: [true, false] } : { kind: 'switch' };
  if (type === 'string') return { kind: 'text' };
  if (type === 'integer' || type === 'number') {
    return { kind: 'number', whole: type === 'integer', minimum: node.minimum, maximum: node.maximum };
  }
  if (node.properties) return { kind: 'group', settings: settingsOf(node, `${id}.`) };
  if (typeof node.additionalProperties === 'object') {
    return { kind: 'map', entry: describe('value', `${id}.value`, node.additionalProperties, true) };
  }
  if (node.items) {
    const item = resolve(node.items);
    const types = typesOf(item);
    if (item.properties) return { kind: 'tables', settings: settingsOf(item, `${id}.`) };
    if (types.every((one) => one === 'string' || one === 'integer')) {
      return { kind: 'lines', numbers: types.includes('integer') };
    }
  }
  return { kind: 'json' };
}
