//! A flow's plaintext on its way to its outputs. What does not fit is counted and left out, and never waited for.

use std::net::SocketAddr;
use std::rc::Rc;

use margay_model::config::CAPTURE_OUTPUT;
use margay_model::counters::Counter;
use margay_model::event::{FlowRecord, OutputUse};
use margay_model::{Now, Side, Sides};
use margay_monitor::{Framing, MirrorFlow, flow_hash, rendezvous};
use margay_wire::packet::Segment;

use super::Outputs;
use super::feed::Feeds;
use super::outlet::Outlet;

/// An inspected flow that is about to carry plaintext.
pub struct Opening<'a> {
    pub client: SocketAddr,
    /// The parent proxy's address stands in for one that is unknown.
    pub origin: SocketAddr,
    pub is_origin_known: bool,
    pub name: Option<&'a str>,
    /// The rule's outputs, if it names any.
    pub chosen: Option<&'a [String]>,
    pub seed: u64,
}

/// One flow's place in each of its outputs.
#[derive(Default)]
pub struct Tapped(Box<[Stream]>);

struct Stream {
    outlet: u32,
    name: Rc<str>,
    /// None if the port map had no tuple for it.
    flow: Option<MirrorFlow>,
    lent: Option<Box<Sides<SocketAddr>>>,
    has_handshake: bool,
    mirrored: u64,
    lost: u64,
    capped: u64,
}

impl Outputs {
    pub(crate) fn open(&mut self, opening: &Opening<'_>, now: Now) -> Tapped {
        let streams = self.choose(opening).into_iter().map(|index| {
            let outlet = &mut self.outlets[index];
            outlet.counts.flows += 1;
            let shown = outlet.mapper.show(&outlet.settings.port_map, opening.client, opening.origin);
            let mut stream = Stream {
                outlet: outlet.serial,
                name: outlet.name.clone(),
                flow: shown.map(|shown| MirrorFlow::new(shown.ends.client, shown.ends.origin, opening.seed)),
                lent: shown.filter(|shown| shown.is_lent).map(|shown| Box::new(shown.ends)),
                has_handshake: false,
                mirrored: 0,
                lost: 0,
                capped: 0,
            };
            stream.write(outlet, &mut self.feeds, 0, now, |_, _, _| {});
            stream
        });
        Tapped(streams.collect())
    }

    pub(crate) fn data(&mut self, tapped: &mut Tapped, from: Side, bytes: &[u8], now: Now) {
        for stream in &mut tapped.0 {
            let Some(outlet) = find(&mut self.outlets, stream) else { continue };
            let cap = outlet.settings.flow_bytes.filter(|_| stream.capped == 0);
            let allowed = match cap {
                Some(cap) => cap.saturating_sub(stream.mirrored + stream.lost).min(bytes.len() as u64),
                // A cap that is lifted must not join later bytes to the earlier ones.
                None if stream.capped > 0 => 0,
                None => bytes.len() as u64,
            };
            stream.capped += bytes.len() as u64 - allowed;
            let bytes = &bytes[..allowed as usize];
            if bytes.is_empty() {
                continue;
            }
            let data = |flow: &mut MirrorFlow, framing: &_, emit: Emit| flow.data(framing, from, bytes, emit);
            if stream.write(outlet, &mut self.feeds, bytes.len(), now, data) {
                stream.mirrored += allowed;
                outlet.counts.bytes += allowed;
                self.counters.add(Counter::MirrorBytes, allowed);
            } else {
                stream.flow.iter_mut().for_each(|flow| flow.skip(from, bytes.len()));
                stream.lost += allowed;
                outlet.counts.lost += allowed;
                self.counters.add(Counter::MirrorBytesLost, allowed);
            }
        }
    }

    pub(crate) fn end(&mut self, tapped: &mut Tapped, from: Side, now: Now) {
        for stream in tapped.0.iter_mut().filter(|stream| stream.has_handshake) {
            let Some(outlet) = find(&mut self.outlets, stream) else { continue };
            stream.write(outlet, &mut self.feeds, 0, now, |flow, framing, emit| flow.fin(framing, from, emit));
        }
    }

    /// The flow is over. Unless both sides have ended, `by` resets it.
    pub(crate) fn close(&mut self, tapped: &mut Tapped, by: Side, now: Now) {
        for stream in &mut tapped.0 {
            let Some(outlet) = find(&mut self.outlets, stream) else { continue };
            if stream.has_handshake {
                stream.write(outlet, &mut self.feeds, 0, now, |flow, framing, emit| flow.reset(framing, by, emit));
            }
            if let Some(ends) = stream.lent.take() {
                outlet.mapper.give_back(*ends);
            }
        }
    }

    /// The places of the flow's outlets: those that are named or in no group, and one of each group.
    fn choose(&mut self, opening: &Opening<'_>) -> Vec<usize> {
        let Opening { client, origin, name, chosen, .. } = *opening;
        let is_named = |name: &str| chosen.is_some_and(|chosen| chosen.iter().any(|it| it == name));
        let Outputs { outlets, feeds, filter, .. } = self;
        let mut winner = |group: &str| {
            let members = outlets.iter().filter(|member| member.settings.group.as_deref() == Some(group));
            let hash = flow_hash(client, origin);
            members.max_by_key(|it| (it.down(feeds).is_none(), rendezvous(hash, &it.name))).map(|it| it.serial)
        };
        let destination = opening.is_origin_known.then(|| origin.ip());
        let mut takes = |outlet: &Outlet| match outlet.settings.group.as_deref() {
            _ if &*outlet.name == CAPTURE_OUTPUT
                && !filter.as_ref().is_some_and(|filter| filter.takes(client, destination, origin.port(), name)) =>
            {
                false
            }
            _ if is_named(&outlet.name) => true,
            Some(group) => (chosen.is_none() || is_named(group)) && winner(group) == Some(outlet.serial),
            None => chosen.is_none(),
        };
        (0..outlets.len()).filter(|&index| takes(&outlets[index])).collect()
    }
}

impl Tapped {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_to(&self, record: &mut FlowRecord) {
        record.mirrored_bytes = self.0.iter().map(|stream| stream.mirrored).sum();
        record.mirror_lost_bytes = self.0.iter().map(|stream| stream.lost).sum();
        let used = |&Stream { ref name, mirrored, lost, capped, .. }| OutputUse {
            name: name.to_string(),
            mirrored,
            lost,
            capped,
        };
        record.outputs = self.0.iter().map(used).collect();
    }
}

type Emit<'a> = &'a mut dyn FnMut(&Segment);

impl Stream {
    /// False if there is no room. A handshake that found none goes first.
    fn write(
        &mut self,
        outlet: &mut Outlet,
        feeds: &mut Feeds,
        payload: usize,
        now: Now,
        make: impl FnOnce(&mut MirrorFlow, &Framing, Emit),
    ) -> bool {
        let Some(flow) = &mut self.flow else { return false };
        self.has_handshake =
            self.has_handshake || outlet.write(feeds, 0, now, |framing, emit| flow.handshake(framing, emit));
        self.has_handshake && outlet.write(feeds, payload, now, |framing, emit| make(flow, framing, emit))
    }
}

/// None once the output has been switched off.
fn find<'a>(outlets: &'a mut [Outlet], stream: &Stream) -> Option<&'a mut Outlet> {
    outlets.iter_mut().find(|outlet| outlet.serial == stream.outlet)
}
