/** A flow's codes in plain words. */
import type { Schemas } from '$lib/api';
import { words } from '$lib/format';
import type { Row } from './feeds.svelte';

export const PARTIES: Record<string, string> = { client: 'The client', origin: 'The origin', margay: 'Margay' };

export const INGRESSES: Record<string, string> = {
  connect: 'Proxy (HTTP CONNECT)',
  http: 'Proxy (plain HTTP)',
  socks5: 'Proxy (SOCKS5)',
  proxy: 'Proxy',
  transparent: 'Redirected traffic',
  bridge: 'The bridge',
  balancer: 'A virtual server',
  ca_endpoint: 'The CA download page',
  self_test: 'The self-test',
};

export const REVOCATIONS: Record<string, string> = {
  good: 'Not revoked',
  unknown: 'No answer in time',
  unchecked: 'Not checked',
};

export const NOTES: Record<string, string> = {
  client_certificate_requested: 'The origin asked for a client certificate.',
  late_tls: 'TLS began inside a stream that was not TLS.',
  ech_offered: 'The hello offers Encrypted Client Hello, really or as a decoy.',
  legacy_origin: 'The origin does not signal secure renegotiation.',
  starttls: 'TLS began inside SMTP, IMAP or POP3.',
  inbound: 'It was served with the real certificate of an inbound server.',
  via_parent: 'It went through the parent proxy.',
  names_narrowed: 'The forged certificate lacks those of the origin’s names that are not inspected.',
  http2_downgraded: 'The rule kept it from using HTTP/2.',
  client_warned: 'The origin is bad, so the client was shown a certificate under an untrusted CA.',
  ips_skipped: 'An inline IPS was dead, so it did not see all of this flow.',
  block_page_shown: 'The client was sent the block page.',
};

// Closing without close_notify is so common that it must not read as trouble.
const RESULTS: Record<string, string> = {
  client_truncated: 'Closed by the client',
  origin_truncated: 'Closed by the origin',
  policy_blocked: 'Blocked by a rule',
  ips_drop: 'Dropped by the IPS',
  ips_reset: 'Reset by the IPS',
  ips_down: 'The IPS is down',
  open: 'Still open',
};

export const result = (reason: string) => RESULTS[reason] ?? words(reason);

export const hostOf = (flow: Row) => flow.name ?? flow.destination ?? 'No destination';

export function endpoint(address: string, port: number | null): string {
  if (port === null) return address;
  return address.includes(':') ? `[${address}]:${port}` : `${address}:${port}`;
}

/** What enforcing the policy would have done, in observe mode. */
export function observed(flow: Schemas['FlowDetail']): { action: string; breaks?: string } | undefined {
  return (flow.event.margay as { observed?: { action: string; breaks?: string } }).observed;
}
