//! Finding out from the first bytes whether the flow is TLS, or mail that becomes TLS, and reading its hello.
//!
//! An origin that speaks first is relayed at once, but decides nothing: otherwise one byte from it would earn
//! a bypass.

use margay_model::config::{Starttls, Verdict};
use margay_model::event::{Action, HelloSummary, Ingress, Note};
use margay_model::message::control::PROBE_SUFFIX;
use margay_model::{Failure, Party, Reason, Side};
use margay_wire::hello::{self, ClientHello, HelloError, HelloReader};
use margay_wire::name::{Host, escape};
use margay_wire::starttls::{Sight, Watcher};

use super::{Passing, Phase, Presenting};
use crate::held::Held;
use crate::plan::Plan;
use crate::turn::Turn;
use crate::{Closing, HEADROOM, Input};

/// An event lists no more of the client's ALPN protocols.
const MAX_LISTED_PROTOCOLS: usize = 16;
const MAX_LISTED_NAME: usize = 255;
const BROWSER_METHODS: [&[u8]; 2] = [b"GET /", b"POST /"];

#[derive(Default)]
pub struct Opening {
    held: Vec<u8>,
    /// Once the bytes are known to be TLS.
    reader: Option<HelloReader>,
    /// While the stream may be mail that turns into TLS.
    mail: Option<Watcher>,
    /// The client is read only to choose how to refuse it, and nothing is exchanged with the origin.
    is_blocked: bool,
}

impl Opening {
    pub fn start(turn: &mut Turn<'_>, held: &[u8]) -> Phase {
        turn.wait(|timeouts| timeouts.first_bytes_seconds);
        let mail = (turn.config().tls.starttls == Starttls::Inspect).then(Watcher::default);
        Box::new(Opening { mail, ..Opening::default() }).read(turn, held)
    }

    pub fn blocked(turn: &mut Turn<'_>, held: &[u8]) -> Phase {
        turn.wait(|timeouts| timeouts.handshake_seconds);
        Box::new(Opening { is_blocked: true, ..Opening::default() }).read(turn, held)
    }

    /// While the client may be in the middle of a hello, nothing from the origin may put off its deadline.
    pub fn wants(&self, side: Side) -> bool {
        side == Side::Client || (self.held.is_empty() && !self.is_blocked)
    }

    pub fn handle(self: Box<Self>, turn: &mut Turn<'_>, input: Input<'_>) -> Phase {
        match input {
            Input::Data(Side::Client, buffer) => self.read(turn, &buffer[HEADROOM..]),
            Input::End(_) | Input::Reset(_) | Input::Deadline if self.is_blocked => self.block_plain(turn),
            Input::Data(Side::Origin, buffer) => self.hear_origin(turn, &buffer[HEADROOM..]),
            Input::End(Side::Client) | Input::Reset(Side::Client) if self.reader.is_some() => {
                turn.end(Reason::HelloUnfinished, Party::Client, Closing::Close)
            }
            Input::End(_) | Input::Reset(_) => {
                let silent = self.held.is_empty() && turn.record().bytes.origin == 0;
                self.plain(turn, if silent { Action::None } else { Action::Pass }).handle(turn, input)
            }
            Input::Deadline if !self.held.is_empty() => self.unusable(turn, Reason::HelloUnfinished.into()),
            Input::Deadline if turn.record().bytes.origin > 0 => turn.abort(Reason::IdleTimeout),
            Input::Deadline => turn.end(Reason::ClientSilent, Party::Margay, Closing::Close),
            Input::Abort(failure) => turn.abort(failure),
            _ => Phase::Opening(self),
        }
    }

    fn hear_origin(mut self: Box<Self>, turn: &mut Turn<'_>, bytes: &[u8]) -> Phase {
        match self.mail.as_mut().map_or(Sight::Plain, |mail| mail.from_origin(bytes)) {
            Sight::Undecided | Sight::Upgraded => {}
            Sight::Injected if !turn.is_observing() => return injected(turn),
            Sight::Plain | Sight::Injected => {
                self.mail = None;
                let blocking = turn.decide_plain().filter(|decision| decision.verdict == Verdict::Block);
                if let Some(decision) = blocking.filter(|_| !turn.is_observing()) {
                    turn.settle(&decision);
                    return self.block_plain(turn);
                }
            }
        }
        relay(turn, Side::Origin, bytes);
        Phase::Opening(self)
    }

    fn read(mut self: Box<Self>, turn: &mut Turn<'_>, bytes: &[u8]) -> Phase {
        if bytes.is_empty() {
            return Phase::Opening(self);
        }
        if self.held.is_empty() {
            turn.wait(|timeouts| timeouts.handshake_seconds);
        }
        self.held.extend_from_slice(bytes);
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => match hello::classify(&self.held) {
                hello::Opening::Undecided => return Phase::Opening(self),
                hello::Opening::NotTls => return self.hear_command(turn),
                hello::Opening::Tls => self.reader.insert(HelloReader::default()),
            },
        };
        match reader.read(&self.held) {
            Ok(None) => Phase::Opening(self),
            Ok(Some(hello)) => self.hold(turn, hello),
            Err(HelloError::Malformed(why)) => self.unusable(turn, Reason::HelloMalformed.because(why)),
            Err(HelloError::TooLarge) => self.unusable(turn, Reason::HelloTooLarge.into()),
        }
    }

    fn hear_command(mut self: Box<Self>, turn: &mut Turn<'_>) -> Phase {
        match self.mail.as_mut().map_or(Sight::Plain, |mail| mail.from_client(&self.held)) {
            Sight::Undecided => {
                relay(turn, Side::Client, &std::mem::take(&mut self.held));
                Phase::Opening(self)
            }
            Sight::Injected if !turn.is_observing() => injected(turn),
            _ => self.plain(turn, Action::Pass),
        }
    }

    fn hold(self, turn: &mut Turn<'_>, hello: ClientHello) -> Phase {
        note_hello(turn, &hello);
        let name = hello.server_name.as_deref().and_then(Host::parse);
        // A self-test brings its own root, which must not earn a trusted leaf for a real name.
        let is_reserved = matches!(&name, Some(Host::Name(name)) if name.ends_with(PROBE_SUFFIX));
        if name.is_some() != hello.server_name.is_some() || (turn.record().ingress == Ingress::SelfTest && !is_reserved)
        {
            return self.unusable(turn, Reason::ServerNameInvalid.into());
        }
        let starttls = self.mail.and_then(|mail| mail.dialogue()).inspect(|_| turn.record().note(Note::Starttls));
        let held = Box::new(Held { hello, name, bytes: self.held, starttls, spoilt: false });
        if self.is_blocked { Presenting::block_page(turn, held) } else { Plan::begin(turn, held) }
    }

    fn plain(self, turn: &mut Turn<'_>, action: Action) -> Phase {
        if !self.is_blocked {
            let Some(decision) = turn.decide_plain() else { return turn.abort(Reason::Internal) };
            let blocks = decision.verdict == Verdict::Block;
            if blocks || action != Action::None {
                turn.settle(&decision);
            }
            if !blocks || turn.is_observing() {
                return Passing::start(turn, action, &self.held);
            }
        }
        self.block_plain(turn)
    }

    fn block_plain(self, turn: &mut Turn<'_>) -> Phase {
        turn.record().action = Action::Block;
        if turn.config().policy.block_page && BROWSER_METHODS.iter().any(|method| self.held.starts_with(method)) {
            turn.show_plain_block_page();
            return turn.end(Reason::PolicyBlocked, Party::Margay, Closing::Close);
        }
        turn.abort(Reason::PolicyBlocked)
    }

    /// A hello that cannot be used earns no bypass that the flow's addresses do not give it anyway.
    fn unusable(self, turn: &mut Turn<'_>, failure: Failure) -> Phase {
        if self.is_blocked {
            return turn.block_hello(Reason::PolicyBlocked);
        }
        match turn.decide_by_address() {
            Some(decision) => turn.settle(&decision),
            None if turn.is_observing() => {
                turn.would_break(failure.reason);
                turn.record().bypassed_for = Some(Reason::Observing);
            }
            None => return turn.block_hello(failure),
        }
        Passing::start(turn, Action::Bypass, &self.held)
    }
}

fn relay(turn: &mut Turn<'_>, from: Side, bytes: &[u8]) {
    turn.record().action = Action::Pass;
    turn.carried(from, bytes.len());
    turn.send(from.other(), bytes);
}

fn injected(turn: &mut Turn<'_>) -> Phase {
    turn.record().action = Action::Block;
    turn.abort(Reason::StarttlsFailed.because("plaintext followed the STARTTLS exchange"))
}

pub(super) fn note_hello(turn: &mut Turn<'_>, hello: &ClientHello) {
    turn.record().hello = Some(HelloSummary {
        server_name: hello.server_name.as_ref().map(|name| escape(&name[..name.len().min(MAX_LISTED_NAME)])),
        protocols: hello.protocols.iter().take(MAX_LISTED_PROTOCOLS).map(|protocol| escape(protocol)).collect(),
        ja3: hello.ja3(),
        ja4: hello.ja4(),
    });
    if hello.has_ech {
        turn.record().note(Note::EchOffered);
    }
}
