import { words } from '$lib/format';

interface AlarmKind {
  title: string;
  remedy?: string;
  /** Where to act on it. */
  link?: { href: string; label: string };
}

const KINDS: Record<string, AlarmKind | undefined> = {
  daemon_unavailable: {
    title: 'The daemon does not answer',
    remedy: 'Traffic may not be passing. Check that margayd is running, and read its log.',
    link: { href: '/status', label: 'Status' },
  },
  role_restarted: {
    title: 'A process was restarted',
    remedy: 'It died or hung, and Margay replaced it. The daemon’s log has the cause.',
    link: { href: '/status', label: 'Status' },
  },
  config_refused: {
    title: 'A configuration was refused',
    remedy: 'The one before it still runs. Mend what the detail names, and commit or reload again.',
    link: { href: '/changes', label: 'Pending changes' },
  },
  config_reverted: {
    title: 'A commit was reverted',
    remedy: 'It was not confirmed in time, or could not be loaded. The next commit clears this alarm.',
    link: { href: '/history', label: 'History' },
  },
  stored_test_failing: {
    title: 'A policy test fails',
    remedy: 'Mend the list or the expired rule that the test depends on, or the test itself.',
    link: { href: '/policy', label: 'Policy' },
  },
  list_stale: {
    title: 'A list could not be downloaded',
    remedy: 'The last good copy is in use. Mend the list’s URL, or the way to it.',
    link: { href: '/lists', label: 'Lists' },
  },
  decryption_stopped: {
    title: 'Decryption is stopped',
    remedy: 'All that would be inspected is bypassed until an administrator resumes decryption.',
    link: { href: '/status', label: 'Status' },
  },
  ca_expiring: {
    title: 'The CA expires soon',
    remedy: 'Stage a successor, let clients trust it, and activate it.',
    link: { href: '/ca', label: 'Certificate authority' },
  },
  ca_locked: {
    title: 'The CA’s key is locked',
    remedy: 'It cannot sign until you give its passphrase or PIN.',
    link: { href: '/ca', label: 'Certificate authority' },
  },
  hsm_unavailable: {
    title: 'The hardware token cannot be reached',
    remedy: 'Check the token, and the setting ca.pkcs11_module.',
    link: { href: '/ca', label: 'Certificate authority' },
  },
  canary_rolled_back: {
    title: 'Too many clients refused the new CA',
    remedy: 'Its trial was ended. Install its root on the clients that refused it, and try again.',
    link: { href: '/ca', label: 'Certificate authority' },
  },
  link_down: {
    title: 'A port of the bridge or the balancer is down',
    remedy: 'Check its cable, and the device at the other end. A bridge port’s partner comes back by itself.',
    link: { href: '/bridge', label: 'Bridge' },
  },
  one_sided_routing: {
    title: 'The bridge sees only one direction of some connections',
    remedy: 'Route both directions through it, and give it every link of an aggregation as a pair.',
    link: { href: '/bridge', label: 'Bridge' },
  },
  syn_flood: {
    title: 'Too many TCP handshakes are unfinished',
    remedy: 'SYN cookies keep real clients connecting. Find the source, and add it to the blocked networks.',
    link: { href: '/settings?tab=bridge', label: 'Bridge settings' },
  },
  flow_table_full: {
    title: 'A worker holds all the flows that it may',
    remedy: 'Raise limits.flows, or add workers.',
    link: { href: '/flows?filter=reason:flow_table_full', label: 'The affected flows' },
  },
  too_many_handshakes: {
    title: 'Too many handshakes are under way',
    remedy: 'Raise limits.handshakes, or add workers.',
    link: { href: '/flows?filter=reason:too_many_handshakes', label: 'The affected flows' },
  },
  out_of_descriptors: {
    title: 'A worker ran out of descriptors or ports',
    remedy: 'Raise the hard limit on open files.',
    link: { href: '/flows?filter=reason:out_of_descriptors', label: 'The affected flows' },
  },
  resolver_busy: {
    title: 'Too many names wait for DNS',
    remedy: 'Check this box’s DNS servers.',
    link: { href: '/flows?filter=reason:resolver_busy', label: 'The affected flows' },
  },
  signer_busy: {
    title: 'New names arrive faster than they can be signed',
    remedy: 'Find the client that asks for them.',
    link: { href: '/flows?filter=reason:signer_busy', label: 'The affected flows' },
  },
  signer_unavailable: {
    title: 'Certificates cannot be signed',
    remedy: 'Check that the CA’s key is unlocked and that the signer is running.',
    link: { href: '/ca', label: 'Certificate authority' },
  },
  clock_implausible: {
    title: 'The clock is wrong',
    remedy: 'No certificate can be judged until this box’s clock is set.',
  },
  disk_write_failed: {
    title: 'The disk cannot be written',
    remedy: 'Free some space, or mend the path that the detail names.',
  },
  spool_full: {
    title: 'The event spool is full',
    remedy: 'Check that the database is running, or raise events.spool_mib.',
  },
  events_lost: {
    title: 'Events were dropped',
    remedy: 'Check the disk, the event file’s reader, or why a role was restarted.',
  },
  mirror_loss: {
    title: 'The plaintext mirror dropped packets',
    remedy: 'Check the disk, or the program that reads the mirror.',
  },
  output_down: {
    title: 'An output is down',
    remedy: 'Traffic is not disturbed, but the sensor misses it. Check the cable or the reader, and send a test flow.',
    link: { href: '/wiring', label: 'Wiring' },
  },
  mirror_port_changed: {
    title: 'A mirror port has other hardware',
    remedy: 'It sends nothing, as it may now lead elsewhere. Check its cable, then accept the new hardware address.',
    link: { href: '/wiring', label: 'Wiring' },
  },
  ips_down: {
    title: 'An inline IPS does not answer',
    remedy:
      'Its flows are refused or go unchecked, as its loop is set. Check the IPS and both cables; it recovers by itself.',
    link: { href: '/wiring', label: 'Wiring' },
  },
  backend_down: {
    title: 'A backend fails its health checks',
    remedy: 'It gets no new connections until it passes again. Mend it, or disable it while you work on it.',
    link: { href: '/balancer', label: 'Balancer' },
  },
  pool_down: {
    title: 'A pool has no backend to use',
    remedy: 'New connections to its virtual servers fail. Mend a backend, or enable one that is drained.',
    link: { href: '/balancer', label: 'Balancer' },
  },
  address_conflict: {
    title: 'Another host claims a virtual address',
    remedy:
      'Find it by the hardware address in the detail. A backend must hold the address without answering ARP or ND.',
    link: { href: '/balancer', label: 'Balancer' },
  },
  staple_stale: {
    title: 'An OCSP staple could not be renewed',
    remedy: 'Check that this box can reach the certificate’s OCSP responder, and that the certificate is not revoked.',
    link: { href: '/balancer', label: 'Balancer' },
  },
  streaming_down: {
    title: 'A streaming server is not running',
    remedy: 'Mend what the detail names. Margay keeps trying to start it.',
    link: { href: '/balancer', label: 'Balancer' },
  },
  flow_log_gap: {
    title: 'The flow log has a gap',
    remedy: 'Keep the database running, or raise events.spool_mib to outlast its pauses. This clears after an hour.',
    link: { href: '/log', label: 'Flow log' },
  },
  destination_failing: {
    title: 'A SIEM destination is failing',
    remedy: 'Events wait in the log meanwhile. Check the destination’s address and credentials, and send a test event.',
    link: { href: '/siem', label: 'SIEM destinations' },
  },
  destination_lost_events: {
    title: 'A SIEM destination missed events',
    remedy: 'It rejected them, or they left the log before they were sent. This clears after an hour.',
    link: { href: '/siem', label: 'SIEM destinations' },
  },
  firmware_fallback: {
    title: 'A new release failed its trial',
    remedy: 'The box went back to the release before it, with its settings and logs. Dismiss this once you know why.',
    link: { href: '/firmware', label: 'Firmware' },
  },
  network_reverted: {
    title: 'System settings were reverted',
    remedy: 'The old ones are back. Check that the new address can be reached, and apply them again.',
    link: { href: '/appliance', label: 'Appliance' },
  },
  network_fault: {
    title: 'A part of the network could not be set up',
    remedy: 'Mend the port, address or route that the detail names, and apply the settings again.',
    link: { href: '/appliance', label: 'Appliance' },
  },
  settings_damaged: {
    title: 'The system settings could not be read',
    remedy: 'Check the addresses that the box uses now, and apply the right ones.',
    link: { href: '/appliance', label: 'Appliance' },
  },
  disk_full: {
    title: 'A disk is nearly full',
    remedy: 'Traffic goes on, but logs and changes may be lost. Delete captures and backups, or keep a smaller log.',
    link: { href: '/log', label: 'Log and captures' },
  },
  fleet_database_unreachable: {
    title: 'A node cannot reach the fleet’s database',
    remedy: 'Its traffic goes on, and its logs wait. Check the server and the network in between.',
    link: { href: '/fleet', label: 'Fleet' },
  },
  fleet_node_unreachable: {
    title: 'A node does not report',
    remedy: 'It is off, or cut off from the database. Bring it back, or revoke it if it is gone for good.',
    link: { href: '/fleet', label: 'Fleet' },
  },
  rollout_failed: {
    title: 'A rollout has stopped',
    remedy: 'Mend what the detail names and retry it, or cancel it.',
    link: { href: '/fleet?tab=rollouts', label: 'Rollouts' },
  },
  config_out_of_step: {
    title: 'A node’s configuration differs from the fleet’s',
    remedy: 'Run the newest rollout of the configuration again.',
    link: { href: '/fleet?tab=rollouts', label: 'Rollouts' },
  },
  fleet_ca: {
    title: 'The fleet’s CA needs attention',
    link: { href: '/fleet?tab=ca', label: 'The fleet’s CA' },
  },
  ca_of_former_fleet: {
    title: 'This box signs with a CA from a fleet that it has left',
    remedy: 'The fleet may have revoked that CA, and clients that check would then refuse every site. Replace it.',
    link: { href: '/ca', label: 'Certificate authority' },
  },
  cluster_fault: {
    title: 'A node cannot ask for its share of the traffic',
    remedy: 'Other nodes take it, if there are any. Mend the self-test, link or session that the detail names.',
    link: { href: '/fleet?tab=scale-out', label: 'Scale-out' },
  },
  backup_failed: {
    title: 'The scheduled backup failed',
    remedy: 'Mend what the detail names. The next scheduled backup that succeeds clears this alarm.',
    link: { href: '/backup', label: 'Backup' },
  },
};

export const alarmKind = (kind: string): AlarmKind => KINDS[kind] ?? { title: words(kind) };
