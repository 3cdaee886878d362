//! Relaying bytes as they are.

use margay_model::event::{Action, Note};
use margay_model::{Failure, Reason, Side};
use margay_wire::hello::looks_like_hello;
use margay_wire::proxy::{Dialect, HttpBody, Refusal, parent};

use super::Phase;
use crate::closure::Closure;
use crate::turn::Turn;
use crate::{Closing, HEADROOM, Input};

#[derive(Default)]
pub struct Passing {
    closure: Closure,
    /// A plain HTTP proxy request: what follows its body was meant for any origin, so it goes to none.
    body: Option<HttpBody>,
    /// The first bytes of a parent's response, held while they may still turn out to be a 407.
    from_parent: Option<Vec<u8>>,
}

impl Passing {
    /// `held` has been read from the client. With [`Action::None`], neither side has said anything yet.
    pub fn start(turn: &mut Turn<'_>, action: Action, held: &[u8]) -> Phase {
        turn.carry_as(action);
        Box::<Passing>::default().pass(turn, Side::Client, held)
    }

    pub fn http(turn: &mut Turn<'_>, head: &[u8], body: HttpBody, held: &[u8]) -> Phase {
        turn.carry_as(Action::Pass);
        turn.carried(Side::Client, head.len());
        turn.send(Side::Origin, head);
        let from_parent = turn.record().notes.contains(&Note::ViaParent).then(Vec::new);
        Box::new(Passing { closure: Closure::default(), body: Some(body), from_parent }).pass(turn, Side::Client, held)
    }

    pub fn handle(mut self: Box<Self>, turn: &mut Turn<'_>, input: Input<'_>) -> Phase {
        match input {
            Input::Data(Side::Origin, buffer) if let Some(start) = self.from_parent.take() => {
                self.hear_parent(turn, [&start, &buffer[HEADROOM..]].concat())
            }
            Input::End(Side::Origin) if let Some(start) = self.from_parent.take() => {
                self.pass(turn, Side::Origin, &start).handle(turn, Input::End(Side::Origin))
            }
            Input::Data(from, buffer) => {
                let bytes = &buffer[HEADROOM..];
                if turn.record().action == Action::None {
                    turn.carry_as(Action::Pass);
                }
                if from == Side::Client && turn.record().action == Action::Pass && looks_like_hello(bytes) {
                    turn.record().note(Note::LateTls);
                }
                self.pass(turn, from, bytes)
            }
            Input::Spliced(from, length @ 1..) => {
                self.closure.data_passed();
                turn.carried(from, length);
                Phase::Passing(self)
            }
            Input::End(side) => {
                self.closure.end(side, true);
                if let Some(outcome) = self.closure.outcome() {
                    return self.end(turn, outcome, side, Closing::Close);
                }
                turn.driver.shut(side.other());
                Phase::Passing(self)
            }
            Input::Reset(side) => self.end(turn, self.closure.outcome_of_reset(side), side, Closing::Reset),
            Input::Deadline => turn.abort(Reason::IdleTimeout),
            Input::Abort(failure) => turn.abort(failure),
            _ => Phase::Passing(self),
        }
    }

    /// A 407 would make the client ask its user for a password that is not theirs to give.
    fn hear_parent(mut self: Box<Self>, turn: &mut Turn<'_>, start: Vec<u8>) -> Phase {
        match parent::wants_credentials(&start) {
            None => {
                self.from_parent = Some(start);
                Phase::Passing(self)
            }
            Some(false) => self.pass(turn, Side::Origin, &start),
            Some(true) => {
                turn.send(Side::Client, &Dialect::Http.refused(Refusal::Refused, Reason::ParentRefused.code()));
                turn.end(Reason::ParentRefused.because("it answered 407"), Side::Origin, Closing::Close)
            }
        }
    }

    fn pass(mut self: Box<Self>, turn: &mut Turn<'_>, from: Side, mut bytes: &[u8]) -> Phase {
        if let (Side::Client, Some(body)) = (from, &mut self.body) {
            match body.take(bytes) {
                Ok(length) => bytes = &bytes[..length],
                Err(why) => return turn.abort(Reason::ProxyRequestInvalid.because(why)),
            }
        }
        self.closure.data_passed();
        turn.carried(from, bytes.len());
        turn.send(from.other(), bytes);
        Phase::Passing(self)
    }

    fn end(&self, turn: &mut Turn<'_>, outcome: Failure, last: Side, closing: Closing) -> Phase {
        let by = self.closure.first().filter(|_| outcome.reason.fault().is_none()).unwrap_or(last);
        match (turn.record().action, by) {
            (Action::None, Side::Client) => turn.end(Reason::ClientLeft, by, closing),
            _ => turn.end(outcome, by, closing),
        }
    }
}
