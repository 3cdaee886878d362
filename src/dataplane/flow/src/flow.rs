//! One flow, as an engine sees it.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Instant;

use margay_model::event::{Action, FlowRecord, Ingress};
use margay_model::{Config, Failure, Now, Side, Sides};
use margay_tls::Identity;

use crate::phase::{Connecting, Negotiating, Phase, Publishing, Terminating};
use crate::turn::{Facts, Turn};
use crate::{Closing, Driver, Settings, Shared};

/// The room that a flow needs before received bytes, for the start of a record that came earlier.
pub const HEADROOM: usize = margay_tls::record::MAX_RECORD;

pub struct Flow {
    facts: Facts,
    phase: Phase,
}

pub struct Context<'a> {
    pub now: Now,
    pub shared: &'a mut Shared,
    pub driver: &'a mut dyn Driver,
}

pub enum Input<'a> {
    /// The bytes are in the buffer from [`HEADROOM`] on. The flow may overwrite all of it.
    Data(Side, &'a mut [u8]),
    /// The kernel has opened records of this content type; see [`Driver::hand_over`].
    Opened(Side, u8, &'a [u8]),
    /// It has met one that it cannot open, and reads no further.
    NotOpened(Side),
    /// The engine has moved this many bytes from that side itself; see [`Flow::is_opaque`].
    Spliced(Side, usize),
    /// The side closed its stream.
    End(Side),
    Reset(Side),
    /// A reset that will wait no longer behind the side's data.
    Abandoned(Side),
    /// Plaintext from that side has come back from the loops; see [`Driver::enter_loops`].
    Returned(Side, &'a [u8]),
    /// So has its end.
    EndReturned(Side),
    Connected(Result<SocketAddr, Failure>),
    Forged(Result<Rc<Identity>, Failure>),
    /// An answer to [`Driver::look_up`] is among the shared findings.
    LookedUp,
    /// [`Flow::deadline`] has come.
    Deadline,
    /// The engine ends the flow.
    Abort(Failure),
}

impl Flow {
    /// A record with a destination is that of a redirected client; one without, that of an explicit proxy's.
    pub fn start(record: FlowRecord, settings: Rc<Settings>, context: Context<'_>) -> Flow {
        let mut facts = Facts { record, settings, deadline: context.now.instant };
        let turn = &mut Turn::new(&mut facts, context);
        let phase = match (turn.record().ingress, turn.record().destination) {
            (Ingress::CaEndpoint, _) => Publishing::start(turn, &[]),
            (Ingress::Balancer, _) => Terminating::start(turn),
            (Ingress::Proxy, _) | (_, None) => Negotiating::start(turn),
            (_, Some(_)) => Connecting::redirected(turn),
        };
        Flow { facts, phase }
    }

    pub fn handle(&mut self, input: Input<'_>, context: Context<'_>) {
        let phase = std::mem::replace(&mut self.phase, Phase::RESET);
        let input = match input {
            // No other phase makes a reset wait.
            Input::Abandoned(side) if !matches!(phase, Phase::Relaying(_)) => Input::Reset(side),
            input => input,
        };
        self.phase = phase.handle(&mut Turn::new(&mut self.facts, context), input);
    }

    /// Whether the engine should read from `side` now. What it leaves unread is the backpressure.
    pub fn wants(&self, side: Side) -> bool {
        self.phase.wants(side)
    }

    pub fn deadline(&self) -> Instant {
        self.facts.deadline
    }

    /// Once the flow has ended: what to do with each connection.
    pub fn ending(&self) -> Option<Sides<Closing>> {
        match self.phase {
            Phase::Ended(closing) => Some(closing),
            _ => None,
        }
    }

    /// Whether ending the flow would lose nothing that has been carried or computed.
    pub fn has_not_started(&self) -> bool {
        let is_early = match &self.phase {
            Phase::Negotiating(_) | Phase::Connecting(_) | Phase::Opening(_) | Phase::Publishing(_) => true,
            Phase::Terminating(phase) => phase.awaits_hello(),
            _ => false,
        };
        is_early && self.facts.record.bytes == Sides::default()
    }

    /// Whether the flow has no more need to see its bytes.
    pub fn is_opaque(&self) -> bool {
        matches!(self.phase, Phase::Passing(_)) && self.facts.record.action == Action::Bypass
    }

    pub fn is_tls(&self) -> bool {
        self.facts.record.hello.is_some()
    }

    /// The configuration that the flow started under.
    pub fn config(&self) -> &Config {
        &self.facts.settings.config
    }

    pub fn record(&self) -> &FlowRecord {
        &self.facts.record
    }

    pub fn into_record(self) -> FlowRecord {
        self.facts.record
    }
}
