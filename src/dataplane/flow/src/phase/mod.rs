//! The phases of a flow. Each takes an input and gives the phase that follows.

mod balancing;
mod connecting;
mod examined;
mod examining;
mod negotiating;
mod opening;
mod paging;
mod passing;
mod presenting;
mod publishing;
mod relaying;
mod terminating;

use margay_model::{Side, Sides};

pub use connecting::Connecting;
pub use examining::Examining;
pub use negotiating::Negotiating;
pub use passing::Passing;
pub use presenting::Presenting;
pub use publishing::Publishing;
pub use terminating::Terminating;

use crate::turn::Turn;
use crate::{Closing, Input};

pub enum Phase {
    Negotiating(Box<Negotiating>),
    Connecting(Box<Connecting>),
    Opening(Box<opening::Opening>),
    Examining(Box<Examining>),
    Presenting(Box<Presenting>),
    Paging(Box<paging::Paging>),
    Publishing(Box<Publishing>),
    Terminating(Box<Terminating>),
    Balancing(Box<balancing::Balancing>),
    Passing(Box<Passing>),
    Relaying(Box<relaying::Relaying>),
    Ended(Sides<Closing>),
}

impl Phase {
    pub const RESET: Phase = Phase::Ended(Sides { client: Closing::Reset, origin: Closing::Reset });

    pub fn handle(self, turn: &mut Turn<'_>, input: Input<'_>) -> Phase {
        match self {
            Phase::Negotiating(phase) => phase.handle(turn, input),
            Phase::Connecting(phase) => phase.handle(turn, input),
            Phase::Opening(phase) => phase.handle(turn, input),
            Phase::Examining(phase) => phase.handle(turn, input),
            Phase::Presenting(phase) => phase.handle(turn, input),
            Phase::Paging(phase) => phase.handle(turn, input),
            Phase::Publishing(phase) => phase.handle(turn, input),
            Phase::Terminating(phase) => phase.handle(turn, input),
            Phase::Balancing(phase) => phase.handle(turn, input),
            Phase::Passing(phase) => phase.handle(turn, input),
            Phase::Relaying(phase) => phase.handle(turn, input),
            Phase::Ended(_) => self,
        }
    }

    pub fn wants(&self, side: Side) -> bool {
        match self {
            Phase::Negotiating(_) | Phase::Paging(_) | Phase::Publishing(_) | Phase::Terminating(_) => {
                side == Side::Client
            }
            Phase::Ended(_) => false,
            Phase::Connecting(phase) => phase.wants(side),
            Phase::Opening(phase) => phase.wants(side),
            Phase::Examining(phase) => phase.wants(side),
            Phase::Presenting(phase) => phase.wants(side),
            Phase::Balancing(phase) => phase.wants(side),
            Phase::Relaying(phase) => phase.wants(side),
            Phase::Passing(_) => true,
        }
    }
}
