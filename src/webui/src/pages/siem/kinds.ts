import type { Schemas } from '$lib/api';

export type Destination = Schemas['Destination'];

export const KINDS: Record<Destination['kind'], { label: string; example: string }> = {
  syslog: { label: 'Syslog over TLS', example: 'tls://logs.example:6514' },
  splunk: { label: 'Splunk', example: 'https://splunk.example:8088' },
  elasticsearch: { label: 'Elasticsearch or OpenSearch', example: 'https://search.example:9200' },
  kafka: { label: 'Kafka', example: 'tls://kafka1.example:9093,kafka2.example:9093' },
};

export const FEEDS: Record<Schemas['FeedName'], string> = { flows: 'Flows', audit: 'Audit log', alarms: 'Alarms' };
export const FEED_NAMES = Object.keys(FEEDS) as Schemas['FeedName'][];

/** What a PUT needs to leave a destination as it is. Its secrets are kept when left out. */
export function settingsOf(destination: Destination): Schemas['DestinationInput'] {
  const { name, kind, url, enabled, feeds, format, index, username, mechanism, ca, client_certificate } = destination;
  return { name, kind, url, enabled, feeds, format, index, username, mechanism, ca, client_certificate };
}
