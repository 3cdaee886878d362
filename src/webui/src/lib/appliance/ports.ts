export function portLabel({ name, mac, link }: { name: string; mac?: string | null; link?: boolean | null }): string {
  return `${name} (${[mac, link ? 'link up' : 'no link'].filter(Boolean).join(', ')})`;
}
