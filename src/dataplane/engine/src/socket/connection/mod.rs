//! One flow with its sockets: moving bytes between them, and closing them.

mod looped;
mod reaching;

use std::rc::Rc;
use std::time::{Duration, Instant};

use margay_flow::{Closing, Context, Flow, HEADROOM, Input, Settings};
use margay_model::event::{Action, FlowId, FlowRecord, Ingress};
use margay_model::{Now, Party, Reason, Side, Sides};
use mio::event::Event;

use super::network::{Network, SMALL_READ};
use super::stream::Received;
use super::transport::Transport;
use super::wires::{Reaching, SocketDriver, Wires};
use crate::outputs::Tapped;
use crate::{Handle, Services};

/// After this many reads from each side, other flows have their turn.
const READS_PER_TURN: usize = 4;
/// Most flows end sooner, and are spared the system calls that set up keepalives.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// How long a reset waits behind data that the other side does not take.
const RESET_PATIENCE: Duration = Duration::from_secs(10);
/// The kernel does not announce that its send queue has emptied.
const DELIVERY_CHECK: Duration = Duration::from_millis(20);

pub struct Connection {
    flow: Flow,
    wires: Wires,
    started: Instant,
    milestone: Milestone,
    /// Once a side is broken or the flow has ended: since when nothing could be written.
    stalled_since: Option<Instant>,
    /// The engine's entries for this connection.
    pub timer: Option<Instant>,
    pub evictable: bool,
}

pub struct Surroundings<'a> {
    pub services: &'a mut Services,
    pub network: &'a mut Network,
    pub now: Now,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Waiting(Instant),
    Runnable,
    Closed,
}

/// What is due next as the flow grows old.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Milestone {
    Keepalive,
    LongFlowEvent,
    None,
}

impl Connection {
    pub fn start(
        handle: Handle,
        client: Transport,
        record: FlowRecord,
        settings: Rc<Settings>,
        around: &mut Surroundings<'_>,
    ) -> Connection {
        let link = match &client {
            Transport::Kernel(_) => None,
            Transport::Bridged(stream) => Some(stream.link().clone()),
        };
        let mut wires = Wires {
            handle,
            id: record.id,
            client: record.client,
            next_hop: None,
            link,
            streams: Sides { client: Some(client), origin: None },
            reaching: None,
            chain: None,
            tapped: Tapped::default(),
            lease: None,
        };
        let flow =
            with_context(&mut wires, around.services, around.now, |context| Flow::start(record, settings, context));
        let (started, milestone) = (around.now.instant, Milestone::Keepalive);
        Connection { flow, wires, started, milestone, stalled_since: None, timer: None, evictable: true }
    }

    pub fn handle(&self) -> Handle {
        self.wires.handle
    }

    pub fn id(&self) -> FlowId {
        self.wires.id
    }

    pub fn is_inspected(&self) -> bool {
        let record = self.flow.record();
        let is_private =
            record.ingress == Ingress::Balancer && self.wires.chain.is_none() && self.wires.tapped.is_empty();
        record.action == Action::Inspect && record.ingress != Ingress::SelfTest && !is_private
    }

    pub fn is_bridged(&self) -> bool {
        self.wires.link.is_some()
    }

    pub fn has_not_started(&self) -> bool {
        self.flow.has_not_started()
    }

    pub fn record(&self, now: Now) -> FlowRecord {
        completed(self.flow.record().clone(), &self.wires, now.instant - self.started)
    }

    pub fn note(&mut self, event: &Event) {
        let Sides { client, origin } = &mut self.wires.streams;
        let stream =
            client.iter_mut().chain(origin).filter_map(Transport::kernel).find(|stream| stream.token == event.token());
        match (stream, &mut self.wires.reaching) {
            (Some(stream), _) => stream.note(event),
            (None, Some(Reaching::Dialling(dial))) => dial.note(event),
            (None, _) => {}
        }
    }

    pub fn feed(&mut self, input: Input<'_>, around: &mut Surroundings<'_>) {
        feed(&mut self.flow, &mut self.wires, input, around.services, around.now);
    }

    /// Ends the flow without waiting for anything to be delivered.
    pub fn abort(&mut self, reason: Reason, around: &mut Surroundings<'_>) {
        self.feed(Input::Abort(reason.into()), around);
        self.flush();
        self.close(around, |_, _| true);
    }

    /// The connection's timer has fired.
    pub fn wake(&mut self, around: &mut Surroundings<'_>) {
        self.timer = None;
        let now = around.now;
        if self.milestone_due().is_some_and(|due| due <= now.instant) {
            self.pass_milestone(around);
        }
        if self.flow.deadline() <= now.instant {
            let input = match self.wires.reaching {
                Some(Reaching::Resolving(..)) => {
                    Input::Connected(Err(Reason::NameNotResolved.because("no answer in time")))
                }
                _ => Input::Deadline,
            };
            self.feed(input, around);
        }
    }

    pub fn advance(&mut self, around: &mut Surroundings<'_>) -> State {
        for _ in 0..READS_PER_TURN {
            self.reach_origin(around);
            Side::BOTH.into_iter().for_each(|side| self.receive(side, around));
            let is_owed = self.collect(around);
            self.flush();
            if self.flow.ending().is_some() {
                return self.linger(around);
            }
            let more = matches!(self.wires.reaching, Some(Reaching::Wanted(..)));
            let can_move = |side| self.can_receive(side, around) || (is_owed[side] && self.has_room_towards(side));
            if !more && !Side::BOTH.into_iter().any(can_move) {
                return self.wait(around);
            }
        }
        State::Runnable
    }

    pub fn report(mut self, around: &mut Surroundings<'_>) {
        let Services { outputs, reports, counters, .. } = around.services;
        let record = self.flow.into_record();
        if let Some(link) = self.wires.link.take() {
            link.release();
        }
        let by = if record.closed_by == Some(Party::Client) { Side::Client } else { Side::Origin };
        outputs.close(&mut self.wires.tapped, by, around.now);
        reports.event(completed(record, &self.wires, around.now.instant - self.started), counters);
    }

    fn can_receive(&self, side: Side, around: &Surroundings<'_>) -> bool {
        self.wires.streams[side].as_ref().is_some_and(Transport::has_input)
            && match self.chain() {
                Some(chain) => chain.has_room(&around.services.loops, side),
                None => self.has_room_towards(side.other()),
            }
            && self.flow.wants(side)
    }

    fn receive(&mut self, side: Side, around: &mut Surroundings<'_>) {
        if !self.can_receive(side, around) || self.splice(side, around) {
            return;
        }
        let is_crowded = self.chain().is_some() && around.services.loops.is_crowded();
        let stream = match &mut self.wires.streams[side] {
            Some(Transport::Kernel(stream)) => stream,
            Some(Transport::Bridged(stream)) => {
                return stream.link().clone().read(side, |input| self.feed(input, around));
            }
            None => return,
        };
        let end = HEADROOM + if is_crowded { SMALL_READ } else { around.network.read_size() };
        let buffer = &mut around.network.buffer[..end];
        let input = match stream.read(&mut buffer[HEADROOM..], self.flow.is_tls()) {
            Received::Data(length) => Input::Data(side, &mut buffer[..HEADROOM + length]),
            Received::Opened(content_type, length) => Input::Opened(side, content_type, &buffer[HEADROOM..][..length]),
            Received::NotOpened => Input::NotOpened(side),
            Received::End => Input::End(side),
            Received::Reset => Input::Reset(side),
            Received::Nothing => return,
        };
        feed(&mut self.flow, &mut self.wires, input, around.services, around.now);
    }

    /// False if the bytes must be read instead.
    fn splice(&mut self, from: Side, around: &mut Surroundings<'_>) -> bool {
        let size = around.network.read_size();
        let Network { splicer, splicing, buffer, .. } = around.network;
        let (Some(pipe), (Some(Transport::Kernel(source)), Some(Transport::Kernel(sink)))) =
            (splicer.as_ref(), self.wires.streams.split(from))
        else {
            return false;
        };
        match self.flow.is_opaque().then(|| source.splice_to(sink, pipe, &mut buffer[..size])).flatten() {
            None => return false,
            Some(Ok(length)) => {
                splicing.note(length, around.now.instant);
                self.feed(Input::Spliced(from, length), around);
            }
            Some(Err(error)) => {
                // What is left in the pipe must not reach another flow.
                *splicer = None;
                self.feed(Input::Abort(Reason::Internal.because(error)), around);
            }
        }
        true
    }

    fn flush(&mut self) {
        for side in Side::BOTH {
            if self.wires.streams[side].as_mut().is_some_and(Transport::flush) {
                self.stalled_since = None;
            }
        }
    }

    fn wait(&mut self, around: &mut Surroundings<'_>) -> State {
        let now = around.now.instant;
        let is_broken = |side: Side| self.wires.streams[side].as_ref().is_some_and(Transport::is_broken);
        // A broken side is read to its end first, unless that is pointless or the other side takes nothing.
        let mut give_up = None;
        if let Some(side) = Side::BOTH.into_iter().find(|&side| is_broken(side)) {
            let is_unwanted = side == Side::Client && !self.flow.wants(side) && self.chain().is_none();
            let pointless = is_broken(side.other()) || is_unwanted;
            let due = *self.stalled_since.get_or_insert(now) + RESET_PATIENCE;
            if pointless || due <= now {
                self.feed(Input::Abandoned(side), around);
                return self.linger(around);
            }
            give_up = Some(due);
        }
        let next_attempt = match &self.wires.reaching {
            Some(Reaching::Dialling(dial)) => dial.next_attempt(),
            _ => None,
        };
        let [client_end, origin_end] =
            Side::BOTH.map(|side| self.wires.streams[side].as_mut()?.kernel()?.end_when_due(now));
        State::Waiting(
            [give_up, next_attempt, client_end, origin_end, self.milestone_due()]
                .into_iter()
                .flatten()
                .fold(self.flow.deadline(), Instant::min),
        )
    }

    /// The flow has ended, but what it sent may not have left yet.
    fn linger(&mut self, around: &mut Surroundings<'_>) -> State {
        let now = around.now.instant;
        self.wires.chain.iter_mut().for_each(|chain| chain.close(&mut around.services.loops));
        let resetting = self.flow.ending().is_none_or(|closing| closing.client == Closing::Reset);
        let patience = match (resetting, self.flow.record().closed_by) {
            (true, Some(Party::Margay)) => Duration::ZERO,
            (false, _) if self.flow.record().outcome.reason.fault().is_none() => {
                Duration::from_secs(self.flow.config().timeouts.idle_seconds.into())
            }
            _ => RESET_PATIENCE,
        };
        let give_up = *self.stalled_since.get_or_insert(now) + patience;
        self.close(around, |stream, closing| give_up <= now || stream.has_delivered(closing));
        // The bridge holds a stream until all is acknowledged, but its end need not wait for that.
        for side in Side::BOTH.into_iter().filter(|_| !resetting) {
            if let Some(Transport::Bridged(stream)) = &mut self.wires.streams[side] {
                stream.shut();
            }
        }
        match self.wires.streams {
            Sides { client: None, origin: None } => State::Closed,
            _ if resetting => State::Waiting(now + DELIVERY_CHECK),
            _ => State::Waiting(self.milestone_due().map_or(give_up, |due| due.min(give_up))),
        }
    }

    fn close(&mut self, around: &mut Surroundings<'_>, is_time: impl Fn(&Transport, Closing) -> bool) {
        self.wires.reaching = None;
        for side in Side::BOTH {
            let closing = self.flow.ending().map_or(Closing::Reset, |closing| closing[side]);
            if let Some(stream) = self.wires.streams[side].take_if(|stream| is_time(stream, closing)) {
                // A close that loses data must not look like a clean one.
                let whole = stream.has_delivered(Closing::Close);
                stream.close(if whole { closing } else { Closing::Reset }, &mut around.network.buffer);
            }
        }
    }

    fn milestone_due(&self) -> Option<Instant> {
        match self.milestone {
            Milestone::Keepalive => Some(self.started + SETTLING_TIME),
            Milestone::LongFlowEvent => {
                Some(self.started + Duration::from_secs(self.flow.config().events.long_flow_seconds.into()))
            }
            Milestone::None => None,
        }
    }

    fn pass_milestone(&mut self, around: &mut Surroundings<'_>) {
        let Services { reports, counters, .. } = around.services;
        if self.milestone == Milestone::Keepalive {
            let Sides { client, origin } = &self.wires.streams;
            client.iter().chain(origin).for_each(|stream| self.keep_alive(stream));
            // A flow that was passed for overload may live long, and its alarm should not wait for its end.
            self.flow.record().bypassed_for.inspect(|&reason| reports.alarm_for(reason));
            self.milestone = Milestone::LongFlowEvent;
        } else {
            if self.flow.ending().is_none() {
                reports.event(self.record(around.now), counters);
            }
            self.milestone = Milestone::None;
        }
    }

    fn keep_alive(&self, stream: &Transport) {
        stream.keep_alive(Duration::from_secs(self.flow.config().timeouts.keepalive_seconds.into()));
    }
}

fn feed(flow: &mut Flow, wires: &mut Wires, input: Input<'_>, services: &mut Services, now: Now) {
    with_context(wires, services, now, |context| flow.handle(input, context));
}

fn with_context<T>(wires: &mut Wires, services: &mut Services, now: Now, act: impl FnOnce(Context<'_>) -> T) -> T {
    let Services { shared, leaves, loops, lookups, outputs, pools, settings, counters, .. } = services;
    let settings = settings.as_deref();
    let driver = &mut SocketDriver { wires, leaves, loops, lookups, outputs, pools, settings, counters, now };
    act(Context { now, shared, driver })
}

/// Adds what only the engine knows.
fn completed(mut record: FlowRecord, wires: &Wires, age: Duration) -> FlowRecord {
    record.duration_micros = age.as_micros() as u64;
    wires.chain.iter().for_each(|chain| chain.describe(&mut record));
    wires.tapped.add_to(&mut record);
    record
}
