import type { Schemas } from '$lib/api';

export type Rule = Schemas['Rule'];
export type DraftRule = Schemas['DraftRule'];

export const STARTER_LISTS = ['finance', 'health', 'pinning'];
export const VERBS = { inspect: 'Inspect', bypass: 'Bypass', block: 'Block' };
export const EXPECTATIONS = {
  never_decrypted: 'Never decrypted',
  bypass: 'Bypassed',
  inspect: 'Inspected',
  block: 'Blocked',
};

/** The steps that are no rule, by their names in events. */
export const BUILT_IN: Record<string, string> = {
  '--bypass-list': 'the bypass files',
  'policy.bypass_lists': 'the bypassed lists',
  default: 'the default action',
};

const SHOWN_VALUES = 3;
const DAY_MS = 86_400_000;

export const ruleLink = (name: string) => `/policy?rule=${encodeURIComponent(name)}`;
export const listLink = (name: string) => `/lists/${encodeURIComponent(name)}`;
export const flowsLink = (rule: string) =>
  `/flows?filter=${encodeURIComponent(`rule:"${rule.replace(/["\\*]/g, '\\$&')}"`)}`;

/** A bare date lasts through that day, in UTC. */
export const expiry = (expires: string) => new Date(Date.parse(expires) + (expires.length === 10 ? DAY_MS : 0));
export const hasExpired = (rule: Rule) => !!rule.expires && expiry(rule.expires).getTime() <= Date.now();

/** Plain words, or one of the rule's values. */
export type Part = string | { value: string; href?: string };

export function series(values: (string | number)[], joint = 'or', link?: (value: string) => string): Part[] {
  const parts: Part[] = values.slice(0, SHOWN_VALUES).map((it) => ({ value: `${it}`, href: link?.(`${it}`) }));
  if (values.length > SHOWN_VALUES) parts.push(`${values.length - SHOWN_VALUES} more`);
  return parts.flatMap((part, at) => (at === 0 ? [part] : [at === parts.length - 1 ? ` ${joint} ` : ', ', part]));
}

/** What follows the verb: "TLS from 10.0.0.0/8 to .example.com on port 443". */
export function conditions(rule: Rule): Part[] {
  const clause = (lead: string, values: (string | number)[] = []) => (values.length ? [lead, ...series(values)] : []);
  const lists = rule.lists ?? [];
  const parts = [
    ...clause(' from ', rule.clients),
    ...clause(' to ', rule.names),
    ...(lists.length
      ? [rule.names?.length ? ', or to' : ' to', ' anything in ', ...series(lists, 'or', listLink)]
      : []),
    ...clause(rule.names?.length || lists.length ? ' at ' : ' to ', rule.destinations),
    ...clause(' on port ', rule.ports),
    ...clause(' in VLAN ', rule.vlans),
    ...clause(' that offers ', rule.alpn),
    ...clause(' with the fingerprint ', rule.ja4),
    ...clause(' certified by ', rule.issuers),
  ];
  const subject = rule.tls === true ? 'TLS' : rule.tls === false ? 'non-TLS traffic' : 'traffic';
  return [parts.length ? subject : `all ${subject}`, ...parts];
}

export function options(rule: Rule): string[] {
  return [
    rule.outputs && (rule.outputs.length ? `plaintext only to ${rule.outputs.join(', ')}` : 'plaintext to no output'),
    rule.min_tls && `at least TLS ${rule.min_tls}`,
    rule.bad_origin === 'warn' && 'clients may accept a bad certificate',
    rule.revocation && `revocation ${rule.revocation}`,
    rule.downgrade_http2 && 'no HTTP/2',
    rule.proof === false && 'no proof of the name',
  ].filter((text) => typeof text === 'string');
}

export function matches({ name, rule }: DraftRule, search: string): boolean {
  const text = [name, ...Object.values(rule)].join(' ').toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}
