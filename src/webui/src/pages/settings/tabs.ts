import { sections } from '$lib/settings/schema';

/** Keys with pages of their own, and the document's version. */
const ELSEWHERE = ['rules', 'tests', 'lists', 'outputs', 'loops', 'virtual_servers', 'pools', 'format'];

const GROUPED = [
  { id: 'traffic', label: 'Traffic', sections: ['proxy', 'transparent', 'parent', 'dns'] },
  { id: 'bridge', label: 'Bridge', sections: ['bridge', 'responder'] },
  { id: 'policy', label: 'Policy', sections: ['policy', 'pinning'] },
  { id: 'tls', label: 'TLS', sections: ['tls', 'trust', 'forging'] },
  { id: 'inbound', label: 'Inbound', sections: ['inbound'] },
  { id: 'ca', label: 'CA', sections: ['ca'] },
  { id: 'outputs', label: 'Outputs', sections: ['mirror', 'events'] },
  { id: 'limits', label: 'Limits', sections: ['limits', 'timeouts'] },
  { id: 'system', label: 'System', sections: ['node', 'workers', 'management'] },
];

const placed = [...ELSEWHERE, ...GROUPED.flatMap((tab) => tab.sections)];

/** A section that is named nowhere above gets a tab of its own. */
export const tabs = [
  ...GROUPED,
  ...sections.filter(({ key }) => !placed.includes(key)).map(({ key, label }) => ({ id: key, label, sections: [key] })),
];
