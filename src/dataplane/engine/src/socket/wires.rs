//! A flow's sockets, and the [`Driver`] that works them.

use std::net::{Ipv4Addr, SocketAddr};

use margay_balancer::proxy_header::{self, TlsDetails};
use margay_balancer::{Lease, Pools};
use margay_flow::{Driver, Handover, Hop, LeafKey, Plaintext, Settings, Subject};
use margay_model::config::ProxyProtocol;
use margay_model::counters::{Counter, Counters};
use margay_model::event::{FlowId, FlowRecord, TlsVersion};
use margay_model::message::fetcher::ToFetcher;
use margay_model::message::lookup::Lookup;
use margay_model::{Failure, Now, Reason, Side, Sides};
use margay_tls::Alert;
use margay_tls::CertificateHolder;
use margay_tls::record::{ExportedKeys, Half};
use margay_wire::name::Host;

use super::bridged::BridgedLink;
use super::dial::Dial;
use super::transport::Transport;
use crate::Handle;
use crate::leaves::{Forged, Leaves};
use crate::looping::{Chain, Loops};
use crate::outputs::{Opening, Outputs, Tapped};
use crate::waiting::Waiting;

pub struct Wires {
    pub handle: Handle,
    pub id: FlowId,
    pub client: SocketAddr,
    /// The origin, or the parent proxy.
    pub next_hop: Option<SocketAddr>,
    /// The way to the origin, for a client that came over the bridge.
    pub link: Option<BridgedLink>,
    pub streams: Sides<Option<Transport>>,
    pub reaching: Option<Reaching>,
    pub chain: Option<Box<Chain>>,
    pub tapped: Tapped,
    /// Counts the flow against its backend for as long as it lasts.
    pub lease: Option<Box<Lease>>,
}

/// The steps to a connection with the origin.
pub enum Reaching {
    Wanted(Host, u16, Hop),
    Resolving(u16, Hop),
    Dialling(Box<Dial>),
    /// Over the bridge, to where the client was bound.
    Bridging(SocketAddr),
}

pub struct SocketDriver<'a> {
    pub wires: &'a mut Wires,
    pub leaves: &'a mut Leaves,
    pub loops: &'a mut Loops,
    pub lookups: &'a mut Waiting<Lookup, ToFetcher>,
    pub outputs: &'a mut Outputs,
    pub pools: &'a mut Pools,
    pub settings: Option<&'a Settings>,
    pub counters: &'a mut Counters,
    pub now: Now,
}

impl Driver for SocketDriver<'_> {
    fn connect(&mut self, host: &Host, port: u16, hop: Hop) {
        self.wires.streams.origin = None;
        self.wires.reaching = Some(Reaching::Wanted(host.clone(), port, hop));
    }

    fn send(&mut self, to: Side, bytes: &[u8]) {
        if let Some(stream) = &mut self.wires.streams[to] {
            stream.send(bytes);
        }
    }

    fn shut(&mut self, to: Side) {
        if let Some(stream) = &mut self.wires.streams[to] {
            stream.shut();
        }
    }

    fn hand_over(&mut self, side: Side, half: Half, keys: &ExportedKeys) -> Handover {
        let stream = self.wires.streams[side].as_mut().and_then(Transport::kernel);
        stream.map_or(Handover::NoKernel, |stream| stream.hand_over(half, keys))
    }

    fn send_alert(&mut self, to: Side, alert: Alert) {
        if let Some(Transport::Kernel(stream)) = &mut self.wires.streams[to] {
            stream.send_alert(alert.message());
        }
    }

    fn forge(&mut self, subject: Subject<'_>, key: LeafKey) -> Option<Forged> {
        if let Some(leaf) = self.leaves.cached(&key, self.now, self.counters) {
            return Some(Ok(leaf));
        }
        self.leaves.request(subject, key, (self.wires.handle, self.wires.client.ip()), self.now).err().map(Err)
    }

    fn look_up(&mut self, lookup: &Lookup) -> bool {
        let request = |id| {
            self.counters.add(Counter::Lookups, 1);
            ToFetcher::Look { id, lookup: lookup.clone() }
        };
        self.lookups.join(lookup.clone(), self.wires.handle, self.now.instant, request)
    }

    fn enter_loops(&mut self, to: Option<SocketAddr>, port: u16, outputs: Option<&[String]>) -> Result<bool, Failure> {
        let Wires { handle, client, next_hop, chain, .. } = self.wires;
        let origin = to.or(next_hop.map(|parent| SocketAddr::new(parent.ip(), port)));
        let origin = origin.unwrap_or(SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), port));
        *chain = self.loops.enter((*client, origin), outputs, *handle, self.now.instant)?;
        Ok(chain.as_ref().is_some_and(|chain| chain.diverts()))
    }

    fn divert(&mut self, from: Side, plaintext: &[u8]) {
        self.wires.chain.iter().for_each(|chain| chain.write(self.loops, from, plaintext));
    }

    fn divert_end(&mut self, from: Side) {
        self.wires.chain.iter().for_each(|chain| chain.end(self.loops, from));
    }

    fn newest_settings(&self) -> Option<&Settings> {
        self.settings
    }

    fn lease_backend(&mut self, pool: &str, tried: &[SocketAddr]) -> Result<SocketAddr, Reason> {
        self.wires.lease = None;
        let lease = self.pools.pick(pool, self.wires.client.ip(), tried)?;
        Ok(self.wires.lease.insert(Box::new(lease)).address())
    }

    fn introduce_client(&mut self, version: ProxyProtocol, record: &FlowRecord, holder: Option<&CertificateHolder>) {
        let (Some(server), Some(leg)) = (record.destination, &record.legs.client) else { return };
        let details = TlsDetails {
            server_name: record.hello.as_ref().and_then(|hello| hello.server_name.as_deref()),
            protocol: record.protocol.as_deref().map(str::as_bytes),
            version: if leg.version == TlsVersion::Tls13 { "TLSv1.3" } else { "TLSv1.2" },
            cipher: &leg.cipher,
            resumed: leg.resumed,
            verified: holder.is_some(),
            common_name: holder.and_then(|holder| holder.common_name.as_deref()),
        };
        self.send(Side::Origin, &proxy_header::emit(version, record.client, server, Some(&details)));
    }

    fn backend_reached(&mut self) {
        self.wires.lease.iter_mut().for_each(|lease| lease.connected());
    }

    fn observe(&mut self, plaintext: Plaintext<'_>) {
        let Wires { id, client, next_hop, tapped, .. } = self.wires;
        match plaintext {
            Plaintext::Start { destination, port, name, outputs: chosen } => {
                let Some(origin) = destination.or(next_hop.map(|parent| SocketAddr::new(parent.ip(), port))) else {
                    return;
                };
                let is_origin_known = destination.is_some();
                let opening = Opening { client: *client, origin, is_origin_known, name, chosen, seed: id.0 };
                *tapped = self.outputs.open(&opening, self.now);
            }
            Plaintext::Data(from, bytes) => self.outputs.data(tapped, from, bytes, self.now),
            Plaintext::End(from) => self.outputs.end(tapped, from, self.now),
        }
    }
}
