//! Reaching the origin, directly or through the parent proxy. The client's bytes wait unread meanwhile.

use margay_model::config::Verdict;
use margay_model::event::{Action, Note};
use margay_model::{Failure, Party, Reason, Side};
use margay_policy::Decision;
use margay_wire::name::Host;
use margay_wire::proxy::{Refusal, Request, parent};
use margay_wire::starttls::Dialogue;

use super::opening::Opening;
use super::{Passing, Phase, Publishing};
use crate::held::Held;
use crate::plan::Plan;
use crate::turn::Turn;
use crate::{Closing, HEADROOM, Hop, Input};

pub struct Connecting {
    purpose: Purpose,
    step: Step,
}

enum Purpose {
    Redirected,
    /// With the bytes that were read behind the request.
    Requested(Request, Vec<u8>),
    /// Our own handshake has spoilt the first connection. The new one is for the held hello, or for inspecting
    /// under other options.
    Again(Box<Held>, Option<Decision>),
}

enum Step {
    Dialling,
    Tunnelling(parent::Reply),
    Upgrading(Dialogue),
}

impl Connecting {
    pub fn redirected(turn: &mut Turn<'_>) -> Phase {
        Connecting::begin(turn, Purpose::Redirected)
    }

    pub fn for_request(turn: &mut Turn<'_>, request: Request, behind: Vec<u8>) -> Phase {
        Connecting::begin(turn, Purpose::Requested(request, behind))
    }

    pub fn again(turn: &mut Turn<'_>, mut held: Box<Held>, inspect: Option<Decision>) -> Phase {
        held.spoilt = false;
        Connecting::dial(turn, Purpose::Again(held, inspect))
    }

    pub fn wants(&self, side: Side) -> bool {
        side == Side::Origin && !matches!(self.step, Step::Dialling)
    }

    pub fn handle(self: Box<Self>, turn: &mut Turn<'_>, input: Input<'_>) -> Phase {
        let via_parent = is_via_parent(turn);
        match input {
            Input::Connected(Ok(_)) if via_parent => self.ask_parent(turn),
            Input::Connected(Ok(destination)) => {
                let was_known = turn.record().destination.replace(destination).is_some();
                match self.purpose.blocking_rule(turn).filter(|_| !was_known) {
                    Some(decision) => self.purpose.block(turn, &decision),
                    None => self.reached(turn, &[]),
                }
            }
            Input::Connected(Err(failure)) if via_parent && failure.reason.fault() == Some(Party::Origin) => {
                // The dialler calls every next hop an origin.
                let cause = failure.reason.code().trim_start_matches("origin_").replace('_', " ");
                self.fail(turn, Reason::ParentUnreachable.because(cause))
            }
            Input::Connected(Err(failure)) | Input::Abort(failure) => self.fail(turn, failure),
            Input::Data(Side::Origin, buffer) => self.read(turn, &buffer[HEADROOM..]),
            Input::Deadline if via_parent && matches!(self.step, Step::Dialling) => {
                self.fail(turn, Reason::ParentUnreachable.because("no answer in time"))
            }
            Input::Deadline => self.fail(turn, Reason::OriginConnectTimeout.into()),
            Input::End(Side::Origin) | Input::Reset(Side::Origin) => {
                self.interrupted(turn, "the connection was closed")
            }
            Input::End(_) | Input::Reset(_) => turn.end(Reason::ClientLeft, Party::Client, Closing::Close),
            _ => Phase::Connecting(self),
        }
    }

    fn begin(turn: &mut Turn<'_>, purpose: Purpose) -> Phase {
        if Publishing::is_target(turn) {
            return purpose.publish(turn);
        }
        let settings = &turn.facts.settings;
        let goes_through = |(host, _): (Host, u16)| !host.is_on_this_link() && !settings.policy.skips_parent(&host);
        if settings.parent.is_some() && turn.target().is_some_and(goes_through) {
            turn.record().note(Note::ViaParent);
        }
        match purpose.blocking_rule(turn) {
            Some(decision) => purpose.block(turn, &decision),
            None => Connecting::dial(turn, purpose),
        }
    }

    fn dial(turn: &mut Turn<'_>, purpose: Purpose) -> Phase {
        match (turn.facts.settings.parent.as_ref().filter(|_| is_via_parent(turn)), turn.target()) {
            (Some(parent), _) => turn.driver.connect(&parent.host, parent.port, Hop::Parent),
            (None, Some((host, port))) => turn.driver.connect(&host, port, Hop::Origin),
            (None, None) => return turn.abort(Reason::Internal),
        }
        turn.wait(|timeouts| timeouts.connect_seconds);
        Phase::Connecting(Box::new(Connecting { purpose, step: Step::Dialling }))
    }

    fn ask_parent(mut self: Box<Self>, turn: &mut Turn<'_>) -> Phase {
        let settings = turn.facts.settings.clone();
        let (Some(proxy), Some((host, port))) = (&settings.parent, turn.target()) else {
            return turn.abort(Reason::Internal);
        };
        let authorization = proxy.authorization.as_ref().map(|value| value.as_str());
        if let Purpose::Requested(Request { http: Some((head, _)), .. }, _) = &mut self.purpose {
            *head = parent::absolute_request(head, &host, port, authorization);
            return self.reached(turn, &[]);
        }
        turn.send(Side::Origin, &parent::connect_request(&host, port, authorization));
        self.step = Step::Tunnelling(parent::Reply::default());
        Phase::Connecting(self)
    }

    fn read(mut self: Box<Self>, turn: &mut Turn<'_>, bytes: &[u8]) -> Phase {
        match &mut self.step {
            Step::Dialling => Phase::Connecting(self),
            Step::Tunnelling(reply) => match reply.read(bytes) {
                Ok(None) => Phase::Connecting(self),
                Ok(Some((200..300, behind))) => self.reached(turn, &behind),
                Ok(Some((status, _))) => self.interrupted(turn, &format!("it answered {status}")),
                Err(why) => self.interrupted(turn, why),
            },
            Step::Upgrading(dialogue) => {
                let mut commands = Vec::new();
                let is_ready = dialogue.read(bytes, &mut commands);
                turn.send(Side::Origin, &commands);
                match is_ready {
                    Ok(false) => Phase::Connecting(self),
                    Ok(true) => self.purpose.proceed(turn),
                    Err(why) => self.interrupted(turn, why),
                }
            }
        }
    }

    /// `early` is what the origin has said already.
    fn reached(mut self: Box<Self>, turn: &mut Turn<'_>, early: &[u8]) -> Phase {
        let next = match &self.purpose {
            Purpose::Again(held, _) if let Some(dialogue) = &held.starttls => {
                self.step = Step::Upgrading(dialogue.clone());
                Phase::Connecting(self)
            }
            _ => self.purpose.proceed(turn),
        };
        if early.is_empty() {
            return next;
        }
        next.handle(turn, Input::Data(Side::Origin, &mut [&[0; HEADROOM], early].concat()))
    }

    fn interrupted(self, turn: &mut Turn<'_>, why: &str) -> Phase {
        let reason = if let Step::Upgrading(_) = self.step { Reason::StarttlsFailed } else { Reason::ParentRefused };
        self.fail(turn, reason.because(why))
    }

    fn fail(self, turn: &mut Turn<'_>, failure: Failure) -> Phase {
        self.purpose.fail(turn, failure)
    }
}

impl Purpose {
    fn blocking_rule(&self, turn: &Turn<'_>) -> Option<Decision> {
        let decision = match self {
            _ if turn.is_observing() => None,
            Purpose::Again(..) => None,
            Purpose::Requested(Request { http: Some(_), .. }, _) => turn.decide_plain(),
            Purpose::Requested(..) | Purpose::Redirected => turn.decide_unseen(),
        };
        decision.filter(|decision| decision.verdict == Verdict::Block)
    }

    fn block(self, turn: &mut Turn<'_>, decision: &Decision) -> Phase {
        turn.settle(decision);
        turn.record().action = Action::Block;
        match self {
            _ if !turn.config().policy.block_page => self.fail(turn, Reason::PolicyBlocked.into()),
            Purpose::Requested(Request { http: Some(_), .. }, _) => {
                turn.show_plain_block_page();
                turn.end(Reason::PolicyBlocked, Party::Margay, Closing::Close)
            }
            Purpose::Requested(request, behind) => {
                turn.send(Side::Client, request.dialect.granted());
                Opening::blocked(turn, &behind)
            }
            _ => Opening::blocked(turn, &[]),
        }
    }

    fn publish(self, turn: &mut Turn<'_>) -> Phase {
        match self {
            Purpose::Requested(Request { http: Some((head, _)), .. }, _) => Publishing::start(turn, &head),
            Purpose::Requested(request, behind) => {
                turn.send(Side::Client, request.dialect.granted());
                Publishing::start(turn, &behind)
            }
            _ => Publishing::start(turn, &[]),
        }
    }

    fn proceed(self, turn: &mut Turn<'_>) -> Phase {
        match self {
            Purpose::Redirected => Opening::start(turn, &[]),
            Purpose::Requested(Request { http: Some((head, body)), .. }, behind) => {
                turn.decide_plain().inspect(|decision| turn.settle(decision));
                Passing::http(turn, &head, body, &behind)
            }
            Purpose::Requested(request, behind) => {
                turn.send(Side::Client, request.dialect.granted());
                Opening::start(turn, &behind)
            }
            Purpose::Again(held, None) => Passing::start(turn, Action::Bypass, &held.bytes),
            Purpose::Again(held, Some(decision)) => Plan::new(turn, &held, decision).carry_out(turn, held),
        }
    }

    fn fail(self, turn: &mut Turn<'_>, failure: Failure) -> Phase {
        if matches!(failure.reason, Reason::DestinationForbidden | Reason::NotRedirected) {
            turn.record().action = Action::Block;
        }
        let refused = matches!(failure.reason, Reason::OriginRefused | Reason::ParentRefused);
        let by = if refused { Party::Origin } else { Party::Margay };
        match self {
            // The client's connection is accepted already, so a reset is the nearest to what it would have seen.
            Purpose::Redirected => turn.end(failure, by, Closing::Reset),
            Purpose::Requested(request, _) => {
                turn.send(Side::Client, &request.dialect.refused(refusal_for(failure.reason), failure.reason.code()));
                turn.end(failure, by, Closing::Close)
            }
            Purpose::Again(..) => turn.fail_hello(failure, by),
        }
    }
}

fn is_via_parent(turn: &Turn<'_>) -> bool {
    turn.facts.record.notes.contains(&Note::ViaParent)
}

fn refusal_for(reason: Reason) -> Refusal {
    match reason {
        Reason::DestinationForbidden | Reason::PolicyBlocked => Refusal::Forbidden,
        Reason::NameNotResolved => Refusal::Unresolved,
        Reason::OriginRefused | Reason::ParentRefused => Refusal::Refused,
        Reason::OriginUnreachable | Reason::ParentUnreachable => Refusal::Unreachable,
        Reason::OriginConnectTimeout => Refusal::TimedOut,
        _ => Refusal::Overloaded,
    }
}
