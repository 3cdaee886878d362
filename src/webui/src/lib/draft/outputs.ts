import type { Schemas } from '$lib/api';

/** Every name that a rule's `outputs` may hold, with what it stands for. */
export function outputNames(document?: Schemas['Config']): { name: string; is: string }[] {
  const [outputs, loops] = [document?.outputs ?? [], document?.loops ?? []];
  const groups = new Set([...outputs, ...loops].flatMap(({ group }) => group ?? []));
  return [
    ...outputs.map(({ name }) => ({ name, is: 'output' })),
    ...loops.map(({ name }) => ({ name, is: 'IPS loop' })),
    ...[...groups].map((name) => ({ name, is: 'group' })),
    { name: 'pcap', is: 'the rotating file' },
    { name: 'capture', is: 'on-demand captures' },
  ];
}
