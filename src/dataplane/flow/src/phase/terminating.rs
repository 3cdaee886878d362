//! A virtual server's handshake with its client. No backend hears of a client that does not finish it.

use std::rc::Rc;

use margay_model::counters::Counter;
use margay_model::event::Action;
use margay_model::{Failure, Party, Reason, Side};
use margay_tls::{ClientHandshake, Progress, ServiceTerms};
use margay_wire::hello::{self, ClientHello, HelloError, HelloReader};
use margay_wire::name::{Host, escape};

use super::Phase;
use super::balancing::Balancing;
use super::opening::note_hello;
use crate::published::Server;
use crate::slots::Slot;
use crate::turn::Turn;
use crate::{Closing, HEADROOM, Input};

pub struct Terminating {
    server: Rc<Server>,
    step: Step,
}

enum Step {
    Reading(HelloReader, Vec<u8>),
    Shaking { handshake: ClientHandshake, groups: Vec<u16>, _slot: Slot },
}

impl Terminating {
    pub fn start(turn: &mut Turn<'_>) -> Phase {
        let Some(server) = turn.facts.record.destination.and_then(|to| turn.facts.settings.published.reached_at(to))
        else {
            return turn.abort(Reason::NoBackend.because("no virtual server has this address"));
        };
        let server = server.clone();
        turn.record().virtual_server = Some(server.config.name.as_str().into());
        if !server.config.admits(turn.record().client.ip()) {
            turn.record().action = Action::Block;
            return turn.abort(Reason::ClientNotAllowed.because("the virtual server's allow or deny refuses it"));
        }
        // One limit for the hello and the handshake, however slowly they come.
        turn.wait(|timeouts| timeouts.handshake_seconds);
        Phase::Terminating(Box::new(Terminating { server, step: Step::Reading(HelloReader::default(), Vec::new()) }))
    }

    pub fn awaits_hello(&self) -> bool {
        matches!(self.step, Step::Reading(..))
    }

    pub fn handle(self: Box<Self>, turn: &mut Turn<'_>, input: Input<'_>) -> Phase {
        let (on_leaving, on_deadline) = match &self.step {
            Step::Reading(_, held) if held.is_empty() => (Reason::ClientLeft, Reason::ClientSilent),
            Step::Reading(..) => (Reason::HelloUnfinished, Reason::HelloUnfinished),
            Step::Shaking { .. } => (Reason::ClientAbortedHandshake, Reason::ClientHandshakeTimeout),
        };
        match input {
            Input::Data(Side::Client, buffer) => self.read(turn, &buffer[HEADROOM..]),
            Input::End(_) | Input::Reset(_) => turn.end(on_leaving, Party::Client, Closing::Close),
            Input::Deadline => turn.end(on_deadline, Party::Margay, Closing::Close),
            Input::Abort(failure) => turn.abort(failure),
            _ => Phase::Terminating(self),
        }
    }

    fn read(mut self: Box<Self>, turn: &mut Turn<'_>, bytes: &[u8]) -> Phase {
        let Step::Reading(reader, held) = &mut self.step else { return self.shake(turn, bytes) };
        held.extend_from_slice(bytes);
        let hello = match hello::classify(held) {
            hello::Opening::Undecided => Ok(None),
            hello::Opening::NotTls => Err(HelloError::Malformed("the client does not speak TLS")),
            hello::Opening::Tls => reader.read(held),
        };
        match hello {
            Ok(None) => Phase::Terminating(self),
            Ok(Some(hello)) => {
                let held = std::mem::take(held);
                self.answer(turn, hello, &held)
            }
            Err(HelloError::Malformed(why)) => turn.block_hello(Reason::HelloMalformed.because(why)),
            Err(HelloError::TooLarge) => turn.block_hello(Reason::HelloTooLarge),
        }
    }

    fn answer(mut self: Box<Self>, turn: &mut Turn<'_>, hello: ClientHello, bytes: &[u8]) -> Phase {
        note_hello(turn, &hello);
        if !hello.offers_tls12 && !hello.offers_tls13 {
            return turn.block_hello(Reason::ClientVersionUnsupported);
        }
        // The name goes on to backends and logs.
        let name = hello.server_name.as_deref().and_then(Host::parse);
        if name.is_some() != hello.server_name.is_some() {
            return turn.block_hello(Reason::ServerNameInvalid);
        }
        let slot = match turn.take_slot() {
            Ok(slot) => slot,
            Err(reason) => return turn.block_hello(reason),
        };
        let terms = ServiceTerms {
            hello: &hello,
            name: name.as_ref(),
            ticket_keys: &turn.shared.ticket_keys,
            staples: self.server.config.stapling.then_some(&turn.shared.staples),
            now: turn.now,
        };
        match self.server.service.accept(terms) {
            Ok(handshake) => self.step = Step::Shaking { handshake, groups: hello.groups, _slot: slot },
            Err(refusal) => return turn.block_hello(refusal),
        }
        self.shake(turn, bytes)
    }

    fn shake(mut self: Box<Self>, turn: &mut Turn<'_>, bytes: &[u8]) -> Phase {
        let Step::Shaking { handshake, .. } = &mut self.step else { return turn.abort(Reason::Internal) };
        let progress = handshake.advance(bytes);
        turn.send(Side::Client, &handshake.take_output());
        match progress {
            Ok(Progress::Waiting) => Phase::Terminating(self),
            Ok(Progress::Complete) => self.finish(turn).unwrap_or_else(|failure| turn.abort(failure)),
            Err(failure) if failure.reason == Reason::ClientCertificateRefused => {
                turn.record().action = Action::Block;
                turn.end(failure, Party::Margay, Closing::Close)
            }
            Err(failure) => turn.end(failure, Party::Client, Closing::Close),
        }
    }

    fn finish(self, turn: &mut Turn<'_>) -> Result<Phase, Failure> {
        let Step::Shaking { handshake, groups, .. } = self.step else { return Err(Reason::Internal.into()) };
        let leg = handshake.summary();
        if leg.resumed {
            turn.count(Counter::ClientResumptions);
        }
        turn.record().legs.client = Some(leg);
        turn.record().protocol = handshake.protocol().map(escape);
        let holder = handshake.client_certificate();
        // Each resumption renews the ticket, which would otherwise carry a certificate past its end.
        if holder.as_ref().is_some_and(|holder| holder.not_after < turn.now.unix_seconds()) {
            turn.record().action = Action::Block;
            return Err(Reason::ClientCertificateRefused.because("certificate has expired"));
        }
        let mut offer = ClientHello::default();
        (offer.offers_tls12, offer.offers_tls13, offer.groups) = (true, true, groups);
        offer.protocols.extend(handshake.protocol().map(<[u8]>::to_vec));
        Ok(Balancing::start(turn, self.server, handshake.finish()?, offer, holder))
    }
}
