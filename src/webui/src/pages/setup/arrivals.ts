/** The ways in which traffic can reach the box. */

import type { Component } from 'svelte';
import { appliance } from '$lib/appliance/appliance.svelte';
import { status } from '$lib/status.svelte';
import RedirectRules from './RedirectRules.svelte';

export interface Arrival {
  /** Its table in the configuration, and the kind of its listeners if it has any. */
  id: 'proxy' | 'transparent' | 'bridge';
  label: string;
  hint: string;
  suggested?: string;
  /** What must be done outside Margay, on a box that is no appliance. */
  Preparation?: Component<{ port: string }>;
  curlOptions: (address: string) => string[];
}

const PROXY: Arrival = {
  id: 'proxy',
  label: 'Explicit proxy',
  hint: 'Clients are set to use Margay. Nothing else changes, so it is the quickest to try.',
  suggested: '0.0.0.0:3128',
  curlOptions: (address) => [`--proxy http://${reachable(address)}`, "--noproxy ''"],
};

export const ARRIVALS: Arrival[] = [
  PROXY,
  {
    id: 'transparent',
    label: 'Transparent',
    hint: 'This box is the clients’ router, and its firewall hands their connections to Margay.',
    suggested: '[::]:3129',
    Preparation: RedirectRules,
    curlOptions: () => ["--noproxy '*'"],
  },
  {
    id: 'bridge',
    label: 'Bridge',
    hint: 'Two ports without addresses are cut into a link. Neither routing nor clients change.',
    curlOptions: () => ["--noproxy '*'"],
  },
];

export const arrivalNamed = (id: string | null) => ARRIVALS.find((arrival) => arrival.id === id) ?? PROXY;
export const portOf = (address: string) => address.slice(address.lastIndexOf(':') + 1);
export const isLoopback = (address: string) => /^(127\.|\[::1\])/.test(address);

/** Those that other machines can reach come first. */
export function listenersOf(arrival: Arrival): string[] {
  const own = status.data?.listeners.filter(({ kind }) => kind === arrival.id) ?? [];
  return own.map(({ address }) => address).sort((a, b) => Number(isLoopback(a)) - Number(isLoopback(b)));
}

/** The name that led to this console, except on an appliance, where traffic has ports of its own. */
function hostForClients(): string {
  const ports = appliance.data?.settings.traffic.ports;
  if (!ports) return location.hostname;
  const addresses = [...ports.filter((port) => port.clients), ...ports].flatMap((port) => port.addresses);
  const host = addresses[0]?.split('/')[0] ?? 'ADDRESS-OF-A-TRAFFIC-PORT';
  return host.includes(':') ? `[${host}]` : host;
}

export function reachable(address: string): string {
  return /^(0\.0\.0\.0|\[::\]):/.test(address) ? `${hostForClients()}:${portOf(address)}` : address;
}
