/** The console's side of the filter language. Only the API parses it. */
import { ApiError, type Schemas } from '$lib/api';

export interface Completion {
  label: string;
  hint: string;
  /** Replaces the word before the caret. */
  text: string;
}

const MOST_COMPLETIONS = 40;

/** A term that selects exactly this value, whatever characters it has. */
export function term(field: string, value: string): string {
  return /^[\w.-]+$/.test(value) ? `${field}:${value}` : `${field}:"${value.replace(/["\\*]/g, '\\$&')}"`;
}

const LEADING_NODE = /^node:([\w.-]+)(?: +|$)/;
const ALTERNATIVES = /\bor\b|\|/i;

/** The filter, made fit to stand beside another term. */
export function grouped(filter: string): string {
  return ALTERNATIVES.test(filter) && !/^\([^()]*\)$/.test(filter) ? `(${filter})` : filter;
}

/** The node that a filter begins with and is confined to, and the rest. */
export function splitNode(filter: string): { node: string; rest: string } {
  const [found = '', node = ''] = LEADING_NODE.exec(filter) ?? [];
  const rest = filter.slice(found.length);
  const isConfined = !ALTERNATIVES.test(rest.replace(/\(.*\)/, '')) && !/^(and\b|&)/i.test(rest);
  return isConfined ? { node, rest } : { node: '', rest: filter };
}

export function withNode(filter: string, node: string): string {
  const { rest } = splitNode(filter);
  return node ? `${term('node', node)} ${grouped(rest)}`.trim() : rest;
}

export function flowsLink(filter: string, more: Record<string, string> = {}): string {
  return `/flows?${new URLSearchParams({ filter, ...more })}`;
}

/** The word that is being typed at the end of `text`, without a leading negation. */
export function lastWord(text: string): string {
  return /[^\s()&|]*$/.exec(text)![0].replace(/^[!-]+/, '');
}

export function completions(
  word: string,
  fields: Schemas['FilterField'][],
  reasons: Schemas['Reason'][],
): Completion[] {
  const [, name = '', operator, value = ''] = /^(\w*)(?:(:|!?=)(.*))?$/.exec(word.toLowerCase()) ?? [];
  if (word && !name) return [];
  const namesOf = (field: Schemas['FilterField']) => [field.name, ...field.aliases];
  if (!operator) {
    return fields
      .filter((field) => namesOf(field).some((known) => known.startsWith(name)))
      .map((field) => {
        const text = field.name + (['size', 'duration'].includes(field.kind) ? '>' : ':');
        return { label: text, hint: field.description, text };
      });
  }
  const field = fields.find((field) => namesOf(field).includes(name));
  const values = ['reason', 'bypassed_for'].includes(name)
    ? reasons.map((reason) => ({ label: reason.code, hint: reason.advice ?? '' }))
    : (field?.values ?? []).map((label) => ({ label, hint: '' }));
  return values
    .filter(({ label }) => label.includes(value) && label !== value)
    .slice(0, MOST_COMPLETIONS)
    .map((found) => ({ ...found, text: `${name}${operator}${found.label} ` }));
}

export function isFilterError(error: unknown): error is ApiError {
  return error instanceof ApiError && error.code === 'bad_filter';
}

/** The filter, cut around the word that the API's message points at. */
export function cutAtError(filter: string, message: string) {
  const position = /At character (\d+)/.exec(message)?.[1];
  if (!position) return null;
  // The API counts code points.
  const before = [...filter].slice(0, Number(position) - 1).join('');
  const wrong = /^\S*/.exec(filter.slice(before.length))![0];
  return { before, wrong: wrong || ' ', after: filter.slice(before.length + wrong.length) };
}
