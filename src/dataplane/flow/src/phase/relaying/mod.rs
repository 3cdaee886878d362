//! Opening each record, showing its plaintext, and sealing it for the other leg.

mod detour;
mod kernel;
mod plain;

use std::time::{Duration, Instant};

use margay_model::event::{Action, Ingress, Note};
use margay_model::{Failure, Party, Reason, Side, Sides};
use margay_tls::record::{self, Content, HEADER, OVERHEAD, RecordError};
use margay_tls::{Alert, Channel, SessionScope};

use self::detour::Detour;
use self::kernel::Offers;
use super::Phase;
use crate::closure::Closure;
use crate::turn::Turn;
use crate::{Closing, HEADROOM, Input, Plaintext};

/// How long the origin's handshake state is kept for its tickets, if it sends no data.
const TICKET_WAIT: Duration = Duration::from_secs(2);

pub struct Relaying {
    legs: Sides<Leg>,
    closure: Closure,
    /// Where the origin's session is filed, and until when it is waited for.
    session_wanted: Option<Box<(SessionScope, Instant)>>,
    detour: Option<Box<Detour>>,
    offers: Offers,
}

struct Leg {
    channel: Channel,
    /// The start of a record whose rest has not come. An idle flow holds no buffer.
    partial: Vec<u8>,
}

/// What ends the data from one side.
enum Stop {
    CloseNotify,
    EndOfStream,
    Reset,
    Fatal(Alert),
    Unreadable(RecordError),
    Unwritable(&'static str),
}

impl Relaying {
    /// Each leg comes with the bytes that were read behind its handshake.
    pub fn start(
        turn: &mut Turn<'_>,
        legs: Sides<(Channel, Vec<u8>)>,
        scope: Option<SessionScope>,
        outputs: Option<&[String]>,
    ) -> Phase {
        turn.carry_as(Action::Inspect);
        let (destination, port) = (turn.record().destination, turn.port());
        // From here on they count plaintext, without any STARTTLS exchange.
        turn.record().bytes = Sides::default();
        // A self-test judges this box, and must not fail with another.
        let is_self_test = turn.record().ingress == Ingress::SelfTest;
        let detour = match if is_self_test { Ok(false) } else { turn.driver.enter_loops(destination, port, outputs) } {
            Ok(is_diverted) => is_diverted.then(Box::default),
            Err(failure) => return turn.abort(failure),
        };
        let record = &turn.facts.record;
        let server_name = record.hello.as_ref().and_then(|hello| hello.server_name.as_deref());
        let name = server_name.or(record.requested.as_ref().map(|(name, _)| name.as_str()));
        turn.driver.observe(Plaintext::Start { destination, port, name, outputs });
        let Sides { client: (client, mut from_client), origin: (origin, mut from_origin) } = legs;
        let [client, origin] = [client, origin].map(|channel| Leg { channel, partial: Vec::new() });
        let relaying = Box::new(Relaying {
            legs: Sides { client, origin },
            closure: Closure::default(),
            session_wanted: scope.map(|scope| Box::new((scope, turn.now.instant + TICKET_WAIT))),
            detour,
            offers: Offers::new(turn.config().tls.kernel),
        });
        let next = match relaying.receive(turn, Side::Origin, &mut from_origin) {
            Phase::Relaying(relaying) => relaying.receive(turn, Side::Client, &mut from_client),
            ended => ended,
        };
        Relaying::offer_keys(next, turn)
    }

    /// A reset that waits in the loop has been read, and would only be read again.
    pub fn wants(&self, side: Side) -> bool {
        !self.detour.as_ref().is_some_and(|detour| detour.is_reset(side))
    }

    pub fn handle(self: Box<Self>, turn: &mut Turn<'_>, input: Input<'_>) -> Phase {
        Relaying::offer_keys(self.take(turn, input), turn)
    }

    fn take(mut self: Box<Self>, turn: &mut Turn<'_>, input: Input<'_>) -> Phase {
        match input {
            // Whatever follows close_notify is to be ignored.
            Input::Data(from, _) | Input::Opened(from, ..) if self.has_stopped(from) => Phase::Relaying(self),
            Input::Opened(from, content_type, content) => self.opened(turn, from, content_type, content),
            Input::NotOpened(from) => self.not_opened(turn, from),
            Input::Data(from, buffer) => {
                let partial = std::mem::take(&mut self.legs[from].partial);
                let records = &mut buffer[HEADROOM - partial.len()..];
                records[..partial.len()].copy_from_slice(&partial);
                self.receive(turn, from, records)
            }
            Input::End(side) if self.legs[side].channel.is_plain() => self.stop(turn, side, Stop::CloseNotify),
            Input::End(side) => self.stop(turn, side, Stop::EndOfStream),
            Input::Reset(side) => self.stop(turn, side, Stop::Reset),
            Input::Abandoned(side) => self.stop_now(turn, side, Stop::Reset),
            Input::Returned(from, plaintext) => self.returned(turn, from, plaintext),
            Input::EndReturned(from) => self.end_returned(turn, from),
            Input::Deadline if self.session_wanted.is_some() => {
                self.legs.origin.channel.stop_awaiting_tickets();
                self.session_wanted = None;
                turn.wait(|timeouts| timeouts.idle_seconds);
                Phase::Relaying(self)
            }
            Input::Deadline => turn.abort(Reason::IdleTimeout),
            Input::Abort(failure) => turn.abort(failure),
            _ => Phase::Relaying(self),
        }
    }

    fn receive(mut self: Box<Self>, turn: &mut Turn<'_>, from: Side, records: &mut [u8]) -> Phase {
        let stop = match self.legs[from].channel.is_plain() {
            true => self.forward_plain(turn, from, records).err(),
            false => self.forward(turn, from, records).err(),
        };
        self.go_on(turn, from, stop)
    }

    fn go_on(mut self: Box<Self>, turn: &mut Turn<'_>, from: Side, stop: Option<Stop>) -> Phase {
        self.file_session(turn);
        match stop.or_else(|| self.spent_key()) {
            None => Phase::Relaying(self),
            Some(stop) => self.stop(turn, from, stop),
        }
    }

    fn has_stopped(&self, side: Side) -> bool {
        self.closure.has_ended(side) || self.detour.as_ref().is_some_and(|detour| detour.is_stopping(side))
    }

    fn stop(mut self: Box<Self>, turn: &mut Turn<'_>, from: Side, stop: Stop) -> Phase {
        if matches!(stop, Stop::CloseNotify | Stop::EndOfStream) && !self.has_stopped(from) {
            turn.driver.observe(Plaintext::End(from));
        }
        let due = match &mut self.detour {
            Some(detour) => detour.postpone(turn, from, stop),
            None => Some(stop),
        };
        match due {
            Some(stop) => self.stop_now(turn, from, stop),
            None => Phase::Relaying(self),
        }
    }

    fn stop_now(mut self: Box<Self>, turn: &mut Turn<'_>, from: Side, stop: Stop) -> Phase {
        let is_fault = matches!(stop, Stop::Fatal(_) | Stop::Unreadable(_));
        let must_reset_backend = is_fault && self.has_plain_leg();
        let mut next = match stop {
            Stop::CloseNotify => self.close(turn, from, true),
            Stop::EndOfStream => self.close(turn, from, false),
            Stop::Reset => self.end(turn, self.closure.outcome_of_reset(from), from, Closing::Reset),
            Stop::Fatal(alert) => {
                self.alert(turn, from.other(), alert);
                let reason = Sides { client: Reason::ClientAlert, origin: Reason::OriginAlert }[from];
                self.end(turn, reason.because(alert), from, Closing::Close)
            }
            Stop::Unreadable(error) => {
                let (alert, failure) = judge(from, error);
                self.alert(turn, from, alert);
                self.alert(turn, from.other(), Alert::INTERNAL_ERROR);
                turn.end(failure, Party::Margay, Closing::Close)
            }
            Stop::Unwritable(why) => turn.abort(Reason::Internal.because(why)),
        };
        // No alert can tell it of the fault.
        if must_reset_backend && let Phase::Ended(closing) = &mut next {
            closing.origin = Closing::Reset;
        }
        next
    }

    /// Records are rewritten where they lie and go out in one piece. Padding and records that are not passed on
    /// only make the output shorter, so it never overtakes the input.
    fn forward(&mut self, turn: &mut Turn<'_>, from: Side, records: &mut [u8]) -> Result<(), Stop> {
        let (source, Leg { channel: sink, .. }) = self.legs.split(from);
        let (mut read, mut written, mut carried) = (0, 0, 0);
        let mut sealed_apart = std::mem::take(&mut turn.shared.sealed);
        let mut run = || {
            while let Some(length) = record::whole(&records[read..]).map_err(Stop::Unreadable)? {
                let room = &mut records[written..read + length];
                let content = source.channel.open(room, read - written).map_err(Stop::Unreadable)?;
                read += length;
                let length = match content {
                    Content::Data(length) => length,
                    Content::Ticket | Content::Nothing => continue,
                    Content::CloseNotify => return Err(Stop::CloseNotify),
                    Content::Fatal(alert) => return Err(Stop::Fatal(alert)),
                };
                let plaintext = &room[HEADER..HEADER + length];
                turn.driver.observe(Plaintext::Data(from, plaintext));
                carried += length;
                if let Some(detour) = &mut self.detour {
                    detour.divert(turn, from, plaintext);
                } else if sealed_apart.is_empty() && sink.can_seal_in_place() && length + OVERHEAD <= room.len() {
                    sink.seal_in_place(&mut room[..length + OVERHEAD]).map_err(Stop::Unwritable)?;
                    written += length + OVERHEAD;
                } else {
                    sink.seal(plaintext, &mut sealed_apart).map_err(Stop::Unwritable)?;
                }
            }
            source.partial = records[read..].to_vec();
            Ok(())
        };
        let result = run();
        turn.send(from.other(), &records[..written]);
        turn.send(from.other(), &sealed_apart);
        sealed_apart.clear();
        turn.shared.sealed = sealed_apart;
        if from == Side::Client && carried > 0 && turn.record().bytes.client == 0 {
            turn.shared.lessons.note_acceptance(&turn.facts.record, turn.now);
        }
        turn.carried(from, carried);
        if carried > 0 && self.detour.is_none() {
            self.closure.data_passed();
        }
        result
    }

    fn file_session(&mut self, turn: &mut Turn<'_>) {
        let Some((scope, until)) = self.session_wanted.as_deref() else { return };
        if let Some(session) = self.legs.origin.channel.take_session() {
            turn.shared.sessions.keep(scope.clone(), session);
        }
        if self.legs.origin.channel.awaits_tickets() {
            turn.facts.deadline = *until;
        } else {
            self.session_wanted = None;
        }
    }

    /// close_notify is passed on as close_notify and the end of the stream as the end of the stream, so the other
    /// side can tell truncation as well as it could without us.
    fn close(mut self: Box<Self>, turn: &mut Turn<'_>, side: Side, notified: bool) -> Phase {
        self.closure.end(side, notified);
        if notified {
            self.alert(turn, side.other(), Alert::CLOSE_NOTIFY);
        }
        if let Some(outcome) = self.closure.outcome() {
            return self.end(turn, outcome, side, Closing::Close);
        }
        if !notified || self.has_plain_leg() {
            turn.driver.shut(side.other());
        }
        Phase::Relaying(self)
    }

    fn alert(&mut self, turn: &mut Turn<'_>, to: Side, alert: Alert) {
        if alert == Alert::CLOSE_NOTIFY || !self.closure.has_ended(to.other()) {
            match &mut self.legs[to].channel {
                channel if channel.is_sealed_by_kernel() => turn.driver.send_alert(to, alert),
                channel => turn.send(to, &channel.seal_alert(alert)),
            }
        }
    }

    fn end(&self, turn: &mut Turn<'_>, mut outcome: Failure, last: Side, closing: Closing) -> Phase {
        let by = self.closure.first().filter(|_| outcome.reason.fault().is_none()).unwrap_or(last);
        // In TLS 1.3 an origin that insists on a client certificate says so only after the handshake.
        let record = turn.record();
        if by == Side::Origin
            && record.bytes.origin == 0
            && outcome.reason != Reason::Completed
            && record.notes.contains(&Note::ClientCertificateRequested)
        {
            outcome.reason = Reason::ClientCertificateRequested;
        }
        turn.end(outcome, by, closing)
    }
}

fn judge(from: Side, error: RecordError) -> (Alert, Failure) {
    match (error, from) {
        (RecordError::Bad(alert, why), Side::Client) => (alert, Reason::ClientBadRecord.because(why)),
        (RecordError::Bad(alert, why), Side::Origin) => (alert, Reason::OriginBadRecord.because(why)),
        (RecordError::KeyUpdate(why), _) => (Alert::INTERNAL_ERROR, Reason::KeyUpdateRefused.because(why)),
        (RecordError::Renegotiation, Side::Client) => (Alert::NO_RENEGOTIATION, Reason::ClientRenegotiation.into()),
        (RecordError::Renegotiation, Side::Origin) => (Alert::NO_RENEGOTIATION, Reason::OriginRenegotiation.into()),
    }
}
