/** Values as people read them. A missing one is a dash. */

type Amount = number | null | undefined;
/** RFC 3339 text, milliseconds since 1970, or a date. */
export type Moment = string | number | Date | null | undefined;

const MISSING = '–';
const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const dateAndTime = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'medium' });
const relative = new Intl.RelativeTimeFormat('en');

const SPANS: [Intl.RelativeTimeFormatUnit, number][] = [
  ['year', 365 * 86400],
  ['month', 30 * 86400],
  ['day', 86400],
  ['hour', 3600],
  ['minute', 60],
];
const ACRONYMS =
  /\b(alpn|api|ca|cpu|crl|csr|dns|ech|hsm|https?|id|ip|ips|mac|mtu|ocsp|oidc|quic|siem|sni|starttls|tcp|tls|totp|udp|url|vlan|vni)\b/g;

export function bytes(value: Amount): string {
  return scaled(value, ['B', 'kB', 'MB', 'GB', 'TB', 'PB']);
}

export function bitsPerSecond(value: Amount): string {
  return scaled(value, ['bit/s', 'kbit/s', 'Mbit/s', 'Gbit/s', 'Tbit/s']);
}

/** `count(1200)` is "1,200", and `count(2, 'rule')` is "2 rules". */
export function count(value: Amount, noun?: string, plural = `${noun}s`): string {
  if (!known(value)) return MISSING;
  return noun ? `${whole.format(value)} ${value === 1 ? noun : plural}` : whole.format(value);
}

/** Of a share from 0 to 1. Nearly none and nearly all are not rounded to none and all. */
export function percent(share: Amount): string {
  if (!known(share)) return MISSING;
  if (share > 0 && share < 0.001) return '<0.1%';
  if (share > 0.999 && share < 1) return '>99.9%';
  return `${Number((share * 100).toFixed(share < 0.1 || share > 0.99 ? 1 : 0))}%`;
}

export function duration(seconds: Amount): string {
  if (!known(seconds)) return MISSING;
  if (seconds > 0 && seconds < 0.9995) return `${short.format(seconds * 1000)} ms`;
  if (seconds < 59.5) return `${Number(seconds.toFixed(1))} s`;
  const total = Math.round(seconds);
  const [size, unit, partSize, partUnit] =
    total < 3600 ? [60, 'min', 1, 's'] : total < 86400 ? [3600, 'h', 60, 'min'] : [86400, 'd', 3600, 'h'];
  const part = Math.floor((total % size) / partSize);
  return `${Math.floor(total / size)} ${unit}${part ? ` ${part} ${partUnit}` : ''}`;
}

/** In the browser's time zone. */
export function time(moment: Moment): string {
  const at = milliseconds(moment);
  return known(at) ? dateAndTime.format(at) : MISSING;
}

/** "5 minutes ago", or "in 3 days". */
export function ago(moment: Moment, now = Date.now()): string {
  const seconds = (milliseconds(moment) - now) / 1000;
  if (!known(seconds)) return MISSING;
  if (Math.abs(seconds) < 10) return 'just now';
  const [unit, size] = SPANS.find(([, span]) => Math.abs(seconds) >= span * (span > 86400 ? 2 : 1)) ?? ['second', 1];
  return relative.format(Math.round(seconds / size), unit);
}

/** `unknown_ca` is "Unknown CA". */
export function words(code: string | null | undefined): string {
  if (!code) return MISSING;
  const text = code.replaceAll('_', ' ').replace(ACRONYMS, (acronym) => acronym.toUpperCase());
  return text[0].toUpperCase() + text.slice(1);
}

export function milliseconds(moment: Moment): number {
  return moment == null ? NaN : new Date(moment).getTime();
}

function known(value: Amount): value is number {
  return Number.isFinite(value);
}

function scaled(value: Amount, units: string[]): string {
  if (!known(value)) return MISSING;
  let step = 0;
  while (Math.abs(value) >= 999.5 * 1000 ** step && step < units.length - 1) step++;
  return `${short.format(value / 1000 ** step)} ${units[step]}`;
}
