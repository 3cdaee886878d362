//! Which backend a client's frame goes to.

use std::hash::{Hash, Hasher};

use margay_port::{Offload, Verdict};
use margay_wire::frame::{Addresses, Fragment, Kind, Layout, Mac, PROTOCOL_TCP, icmp};
use margay_wire::tcp::flag;

use super::directory::Slot;
use super::local::is_intact;
use super::plan::{Server, Standing};
use super::table::{Entry, Key, LONGEST_LIFE, Stage, Stored};
use super::{Dsr, tarpit};
use crate::maglev::{hash_address, mix};

const OPENING_SECONDS: u32 = 30;
/// A little longer than TCP's usual keep-alive.
const ESTABLISHED_SECONDS: u32 = 7500;
const CLOSING_SECONDS: u32 = 300;
const UDP_SECONDS: u32 = 120;
/// No flood takes the place of a connection that has spoken in the last five minutes.
const EVICTABLE_SECONDS: u32 = ESTABLISHED_SECONDS - 300;
const TCP_FLAGS_AT: usize = 13;

/// As the client sends it.
#[derive(Clone, Copy)]
struct Flow {
    server: usize,
    vlan: u32,
    protocol: u8,
    addresses: Addresses,
    ports: (u16, u16),
}

impl Dsr {
    /// None if the frame is for no virtual server.
    #[inline]
    pub(super) fn balance(&mut self, frame: &mut [u8], layout: &Layout, offload: Offload) -> Option<Verdict> {
        let Kind::Ip { addresses, protocol, fragment, .. } = layout.kind else { return None };
        if layout.link.destination != self.mac {
            return None;
        }
        let backend = if let Some(ports) = layout.ports(frame) {
            let flow = self.flow(layout, protocol, addresses, ports)?;
            let backend = self.follow(&flow, frame, layout, offload);
            if let (Some(backend), Fragment::First) = (backend, fragment) {
                self.note_first_fragment(frame, layout, backend);
            }
            backend
        } else if fragment == Fragment::Later && self.plan.is_virtual(layout.link.tags, addresses.destination()) {
            self.follow_fragment(frame, layout)
        } else {
            let (protocol, quote) = icmp::quoted_transport(frame, layout)?;
            let (back, ports) = (quote.addresses.reversed(), (quote.ports.1, quote.ports.0));
            let flow =
                self.flow(layout, protocol, back, ports).filter(|_| back.destination() == addresses.destination())?;
            self.follow_error(&flow)
        };
        Some(if backend.is_some_and(|backend| self.redirect(frame, backend)) {
            Verdict::Forward
        } else {
            Verdict::Consume
        })
    }

    /// The source becomes ours, or the switch would learn that the router is on our port.
    #[inline]
    pub(super) fn redirect(&mut self, frame: &mut [u8], backend: Slot) -> bool {
        let header = frame.first_chunk_mut::<{ 2 * size_of::<Mac>() }>();
        let Some((header, mac)) = header.zip(self.memory.directory().mac(backend)) else {
            self.tally.no_backend += 1;
            return false;
        };
        header.copy_from_slice([mac, self.mac].as_flattened());
        self.tally.packets += 1;
        self.tally.bytes += frame.len() as u64;
        true
    }

    #[inline]
    fn flow(&self, layout: &Layout, protocol: u8, addresses: Addresses, ports: (u16, u16)) -> Option<Flow> {
        let server = self.plan.server(layout.link.tags, addresses.destination(), protocol, ports.1)?;
        Some(Flow { server, vlan: layout.link.tags.key(), protocol, addresses, ports })
    }

    #[inline]
    fn follow(&mut self, flow: &Flow, frame: &[u8], layout: &Layout, offload: Offload) -> Option<Slot> {
        let stage = match layout.segment(frame).get(TCP_FLAGS_AT) {
            _ if flow.protocol != PROTOCOL_TCP => Stage::Unconnected,
            Some(flags) if flags & (flag::FIN | flag::RST) != 0 => Stage::Closing,
            Some(flags) if flags & flag::SYN != 0 => Stage::Opening,
            Some(_) => Stage::Established,
            None => {
                self.tally.dropped += 1;
                return None;
            }
        };
        let (key, server) = (self.memory.key(flow), &self.plan.servers[flow.server]);
        let still_serves = |backend| self.plan.standing(server, backend) > Standing::Gone;
        let known = self.memory.flows().get(key).filter(|entry| match stage {
            // A repeated or forged SYN moves nothing, but one on a finished tuple is a new connection.
            Stage::Opening => entry.stage != Stage::Closing && still_serves(entry.backend),
            Stage::Unconnected => still_serves(entry.backend),
            Stage::Established | Stage::Closing => true,
        });
        let Some(old) = known else { return self.begin(flow, key, stage, (frame, layout, offload)) };
        let new =
            entry(old.backend, if old.stage == Stage::Closing || stage == Stage::Opening { old.stage } else { stage });
        // A busy flow writes once a second.
        if new != old {
            self.memory.flows().store(key, new, EVICTABLE_SECONDS);
            self.renew_affinity(server, flow, old.backend);
        }
        Some(old.backend)
    }

    fn begin(&mut self, flow: &Flow, key: Key, stage: Stage, arrival: (&[u8], &Layout, Offload)) -> Option<Slot> {
        let (server, (frame, layout, offload)) = (&self.plan.servers[flow.server], arrival);
        if !server.enabled || !flow.addresses.are_unicast() {
            self.tally.dropped += 1;
            return None;
        }
        if !server.admits(flow.addresses.source()) {
            if server.tarpit
                && is_intact(frame, layout, offload)
                && tarpit::answer(frame, layout, key, &mut self.replies)
            {
                self.tally.tarpitted += 1;
            }
            self.tally.denied += 1;
            return None;
        }
        let Some(backend) = self.choose(server, flow) else {
            self.tally.no_backend += 1;
            return None;
        };
        // A connection that is met in its middle, after a restart or a failover, has yet to show that it is one.
        let first = if stage == Stage::Established { Stage::Opening } else { stage };
        match self.memory.flows().store(key, entry(backend, first), EVICTABLE_SECONDS) {
            Stored::Freely => {}
            Stored::ByEviction => self.tally.evicted += 1,
            Stored::Not => self.tally.untracked += 1,
        }
        if matches!(stage, Stage::Opening | Stage::Unconnected) {
            self.bind_client(server, flow, backend);
            self.tally.flows += 1;
            self.totals[backend.index()] += 1;
        }
        Some(backend)
    }

    /// An error neither begins a flow nor keeps one alive.
    fn follow_error(&mut self, flow: &Flow) -> Option<Slot> {
        let server = &self.plan.servers[flow.server];
        let by_hash = || self.choose(server, flow).filter(|_| server.enabled && server.admits(flow.addresses.source()));
        let backend = self.memory.flows().get(self.memory.key(flow)).map(|entry| entry.backend).or_else(by_hash);
        *if backend.is_some() { &mut self.tally.icmp_errors } else { &mut self.tally.dropped } += 1;
        backend
    }

    fn choose(&self, server: &Server, flow: &Flow) -> Option<Slot> {
        // Without a secret, so that another box, or this one after a restart, chooses the same.
        let mut hash = hash_address(flow.addresses.source());
        if server.affinity_seconds == 0 {
            hash = mix(hash ^ u64::from(flow.ports.0));
        } else if let Some(bound) = self.bound_backend(server, flow)
            && self.plan.standing(server, bound) == Standing::Open
        {
            return Some(bound);
        }
        let directory = self.memory.directory();
        self.plan.groups[server.group].choices(hash).find(|&backend| directory.mac(backend).is_some())
    }

    /// A flow that lingers on a draining backend does not call its client back there.
    fn renew_affinity(&self, server: &Server, flow: &Flow, backend: Slot) {
        if server.affinity_seconds > 0 && self.bound_backend(server, flow).is_none_or(|bound| bound == backend) {
            self.bind_client(server, flow, backend);
        }
    }

    fn bound_backend(&self, server: &Server, flow: &Flow) -> Option<Slot> {
        self.memory.clients().get(self.client_key(server, flow)).map(|entry| entry.backend)
    }

    fn bind_client(&self, server: &Server, flow: &Flow, backend: Slot) {
        if server.affinity_seconds > 0 {
            // The clock's current second is partly over.
            let entry = Entry { backend, stage: Stage::Unconnected, seconds_left: server.affinity_seconds + 1 };
            self.memory.clients().store(self.client_key(server, flow), entry, LONGEST_LIFE);
        }
    }

    /// By pool, so that a client meets one backend on ports 80 and 443.
    fn client_key(&self, server: &Server, flow: &Flow) -> Key {
        self.memory.key((&self.plan.groups[server.group].pool.name, flow.addresses.source()))
    }
}

/// Leaves out the server's index, which a reload changes.
impl Hash for Flow {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self.addresses {
            Addresses::V4(client, server) => {
                hasher.write_u64(u64::from(client.to_bits()) << 32 | u64::from(server.to_bits()))
            }
            Addresses::V6(client, server) => hasher.write([client.octets(), server.octets()].as_flattened()),
        }
        let ports = u64::from(self.ports.0) << 16 | u64::from(self.ports.1);
        hasher.write_u64(ports << 32 | u64::from(self.protocol) << 24 | u64::from(self.vlan));
    }
}

#[inline]
fn entry(backend: Slot, stage: Stage) -> Entry {
    let seconds_left = match stage {
        Stage::Opening => OPENING_SECONDS,
        Stage::Established => ESTABLISHED_SECONDS,
        Stage::Closing => CLOSING_SECONDS,
        Stage::Unconnected => UDP_SECONDS,
    };
    Entry { backend, stage, seconds_left }
}
