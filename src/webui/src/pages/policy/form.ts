import { sparse, splitLines, splitWords } from '$lib/editing/fields';
import { expiry, type Rule } from './rules';

export type RuleForm = ReturnType<typeof toForm>;

/** A rule as the editor's inputs hold it. */
export function toForm(rule: Rule) {
  return {
    name: rule.name ?? '',
    action: rule.action,
    names: rule.names?.join('\n') ?? '',
    lists: [...(rule.lists ?? [])],
    clients: rule.clients?.join('\n') ?? '',
    destinations: rule.destinations?.join(', ') ?? '',
    ports: rule.ports?.join(', ') ?? '',
    vlans: rule.vlans?.join(', ') ?? '',
    tls: rule.tls ?? null,
    alpn: rule.alpn?.join('\n') ?? '',
    ja4: rule.ja4?.join('\n') ?? '',
    issuers: rule.issuers?.join('\n') ?? '',
    outputs: rule.outputs ? (rule.outputs.length ? 'chosen' : 'none') : 'all',
    chosenOutputs: [...(rule.outputs ?? [])],
    min_tls: rule.min_tls ?? null,
    bad_origin: rule.bad_origin ?? null,
    revocation: rule.revocation ?? null,
    downgrade_http2: rule.downgrade_http2 ?? false,
    proof: rule.proof ?? true,
    enabled: rule.enabled ?? true,
    note: rule.note ?? '',
    expires: localTime(rule.expires),
  };
}

/** Options that the chosen action does not take are left out. */
export function toRule(form: RuleForm, original: Rule): Rule {
  const inspects = form.action === 'inspect';
  const rule = sparse<Rule>(
    {
      name: form.name.trim(),
      action: form.action,
      names: splitWords(form.names),
      lists: form.lists,
      clients: splitWords(form.clients),
      destinations: splitWords(form.destinations),
      ports: spans(form.ports),
      vlans: spans(form.vlans),
      tls: form.tls,
      alpn: splitWords(form.alpn),
      ja4: splitWords(form.ja4),
      issuers: splitLines(form.issuers),
      min_tls: inspects ? form.min_tls : null,
      bad_origin: inspects ? form.bad_origin : null,
      downgrade_http2: inspects && form.downgrade_http2,
      revocation: form.action === 'block' ? null : form.revocation,
      proof: form.action !== 'bypass' || form.proof,
      enabled: form.enabled,
      note: form.note.trim(),
      // The input drops seconds, so an untouched expiry is kept as it was written.
      expires: form.expires === localTime(original.expires) ? original.expires : utcTime(form.expires),
    },
    { downgrade_http2: false, proof: true, enabled: true },
  );
  if (inspects && form.outputs !== 'all') rule.outputs = form.outputs === 'chosen' ? form.chosenOutputs : [];
  return rule;
}

function spans(text: string) {
  return splitWords(text.replace(/\s*[-–]\s*/g, '-')).map((span) => (/^\d+$/.test(span) ? Number(span) : span));
}

function localTime(expires?: string | null) {
  if (!expires) return '';
  const moment = expiry(expires);
  return new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** What is no time goes to the daemon as it is, to be refused in its words. */
function utcTime(local: string) {
  const moment = new Date(local);
  return Number.isNaN(moment.getTime()) ? local : moment.toISOString().replace('.000', '');
}
