//! Finding a backend that answers. The client's bytes wait unread meanwhile, so a retry repeats no request.

use std::net::SocketAddr;
use std::rc::Rc;

use margay_model::counters::Counter;
use margay_model::event::TlsVersion;
use margay_model::{Failure, Party, Reason, Side, Sides};
use margay_tls::{
    Alert, CertificateHolder, Channel, OriginHandshake, OriginTerms, Progress, SessionScope, TicketName,
    VerifiedOrigin, Warrant,
};
use margay_wire::hello::ClientHello;
use margay_wire::name::Host;

use super::Phase;
use super::relaying::Relaying;
use crate::published::Server;
use crate::turn::Turn;
use crate::{Closing, HEADROOM, Hop, Input};

pub struct Balancing {
    server: Rc<Server>,
    /// With what was read behind its handshake.
    client: (Channel, Vec<u8>),
    /// Our terms for a backend that speaks TLS: the client's groups, and the protocol agreed with it.
    offer: ClientHello,
    holder: Option<CertificateHolder>,
    tried: Vec<SocketAddr>,
    handshake: Option<OriginHandshake>,
}

impl Balancing {
    pub fn start(
        turn: &mut Turn<'_>,
        server: Rc<Server>,
        client: (Channel, Vec<u8>),
        offer: ClientHello,
        holder: Option<CertificateHolder>,
    ) -> Phase {
        Box::new(Balancing { server, client, offer, holder, tried: Vec::new(), handshake: None }).dial(turn, None)
    }

    pub fn wants(&self, side: Side) -> bool {
        side == Side::Origin && self.handshake.is_some()
    }

    pub fn handle(self: Box<Self>, turn: &mut Turn<'_>, input: Input<'_>) -> Phase {
        match input {
            Input::Connected(Ok(backend)) => self.greet(turn, backend),
            Input::Connected(Err(failure)) => self.retry(turn, failure),
            Input::Data(Side::Origin, buffer) => self.shake(turn, &buffer[HEADROOM..]),
            Input::Deadline if self.handshake.is_some() => self.retry(turn, Reason::OriginHandshakeTimeout.into()),
            Input::Deadline => self.retry(turn, Reason::OriginConnectTimeout.into()),
            Input::End(Side::Origin) | Input::Reset(Side::Origin) => {
                self.retry(turn, Reason::OriginHandshakeFailed.because("the backend closed the connection"))
            }
            Input::End(_) | Input::Reset(_) => turn.end(Reason::ClientLeft, Party::Client, Closing::Close),
            Input::Abort(failure) => turn.abort(failure),
            _ => Phase::Balancing(self),
        }
    }

    /// `earlier` says more than that no backend is left to try.
    fn dial(mut self: Box<Self>, turn: &mut Turn<'_>, earlier: Option<Failure>) -> Phase {
        self.follow_reload(turn);
        let backend = match turn.driver.lease_backend(&self.server.pool.name, &self.tried) {
            Ok(backend) => backend,
            Err(reason) => return self.give_up(turn, earlier.unwrap_or(reason.into())),
        };
        if earlier.is_some() {
            turn.count(Counter::BalancerRetries);
        }
        self.tried.push(backend);
        turn.record().backend = Some(backend);
        turn.driver.connect(&Host::Address(backend.ip()), backend.port(), Hop::Backend);
        turn.facts.deadline = turn.now.instant + self.server.pool.connect_timeout();
        Phase::Balancing(self)
    }

    /// A backend of the new revision must not be spoken to under the old one's terms.
    fn follow_reload(&mut self, turn: &Turn<'_>) {
        let newest = turn.driver.newest_settings().zip(turn.facts.record.destination);
        let server = newest.and_then(|(settings, to)| settings.published.reached_at(to));
        if let Some(server) = server.filter(|server| server.config.name == self.server.config.name) {
            self.server = server.clone();
        }
    }

    fn retry(mut self: Box<Self>, turn: &mut Turn<'_>, failure: Failure) -> Phase {
        self.handshake = None;
        if self.tried.len() > self.server.pool.retries.into() {
            return self.give_up(turn, failure);
        }
        self.dial(turn, Some(failure))
    }

    fn give_up(mut self, turn: &mut Turn<'_>, failure: Failure) -> Phase {
        turn.send(Side::Client, &self.client.0.seal_alert(Alert::INTERNAL_ERROR));
        turn.end(failure, Party::Margay, Closing::Close)
    }

    fn greet(mut self: Box<Self>, turn: &mut Turn<'_>, backend: SocketAddr) -> Phase {
        turn.driver.introduce_client(self.server.pool.proxy_protocol, &turn.facts.record, self.holder.as_ref());
        if !self.server.pool.tls {
            return self.relay(turn, (Channel::plain(), Vec::new()), None);
        }
        self.offer.server_name = match &self.server.backend_name {
            Some(Host::Name(name)) => Some(name.clone().into_bytes()),
            _ => None,
        };
        let terms = OriginTerms {
            hello: &self.offer,
            name: self.server.backend_name.as_ref(),
            session: turn.shared.sessions.take(&self.session_scope(turn, backend)),
            floor: TlsVersion::Tls12,
            want_staple: false,
        };
        match OriginHandshake::new(&turn.shared.contexts, terms) {
            Ok(handshake) => self.handshake = Some(handshake),
            Err(failure) => return self.give_up(turn, failure),
        }
        turn.wait(|timeouts| timeouts.handshake_seconds);
        self.shake(turn, &[])
    }

    fn shake(mut self: Box<Self>, turn: &mut Turn<'_>, bytes: &[u8]) -> Phase {
        let (Some(mut handshake), Some(&backend)) = (self.handshake.take(), self.tried.last()) else {
            return turn.abort(Reason::Internal);
        };
        let progress = handshake.advance(bytes);
        turn.send(Side::Origin, &handshake.take_output());
        match progress {
            Ok(Progress::Complete) => {}
            Ok(Progress::Waiting) => {
                self.handshake = Some(handshake);
                return Phase::Balancing(self);
            }
            Err(refusal) => return self.retry(turn, refusal.failure),
        }
        let verified = match self.verify(turn, &handshake, backend) {
            Ok(verified) => verified,
            Err(failure) => return self.retry(turn, failure),
        };
        let leg = handshake.summary();
        if leg.resumed {
            turn.count(Counter::OriginResumptions);
        }
        turn.record().legs.origin = Some(leg);
        turn.record().origin_certificate = Some(verified.summary.clone());
        let scope = self.session_scope(turn, backend);
        match handshake.finish(Warrant::Verified(&verified), true) {
            Ok(origin) => self.relay(turn, origin, Some(scope)),
            Err(failure) => self.give_up(turn, failure),
        }
    }

    fn verify(
        &self,
        turn: &mut Turn<'_>,
        handshake: &OriginHandshake,
        backend: SocketAddr,
    ) -> Result<Rc<VerifiedOrigin>, Failure> {
        let chain = handshake.chain().ok_or_else(|| Reason::CertificateInvalid.because("the backend sent none"))?;
        self.server.verify_backend(backend, &chain, &turn.facts.settings, turn.shared, turn.now)
    }

    /// A backend is not a third party, so its session is offered whether or not the client resumed its own.
    fn session_scope(&self, turn: &Turn<'_>, backend: SocketAddr) -> SessionScope {
        let (client, name) = (turn.facts.record.client.ip(), self.server.backend_name.clone());
        SessionScope { ticket: TicketName::default(), client, origin: backend, name }
    }

    fn relay(self, turn: &mut Turn<'_>, origin: (Channel, Vec<u8>), scope: Option<SessionScope>) -> Phase {
        turn.driver.backend_reached();
        // Stopping decryption leaves the service up, but shows its plaintext to no tool.
        let outputs = if turn.may_decrypt() { &self.server.config.outputs[..] } else { &[] };
        Relaying::start(turn, Sides { client: self.client, origin }, scope, Some(outputs))
    }
}
