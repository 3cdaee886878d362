//! A leg after its handshake: our own record layer where it can be, OpenSSL's where not.

use margay_model::Side;

use crate::library::Connection;
use crate::record::{Content, ExportedKeys, HEADER, Half, KernelSealer, Opener, RecordError, Sealer, Suite};
use crate::{Alert, OriginSession};

const CANNOT_SEAL: &str = "a record could not be sealed";

pub struct Channel {
    layer: Layer,
    session: Option<OriginSession>,
}

enum Layer {
    Own(Box<OwnLayer>),
    Library(Connection),
    /// A backend that speaks no TLS.
    Plain,
}

struct OwnLayer {
    opener: Opener,
    sealer: Sealing,
    /// Only OpenSSL can make a session of a ticket, so it is shown the records that hold one.
    ticket_reader: Option<Connection>,
}

enum Sealing {
    Here(Box<Sealer>),
    Kernel(KernelSealer),
}

impl Channel {
    /// It has no records to open, and seals by copying.
    pub fn plain() -> Channel {
        Channel { layer: Layer::Plain, session: None }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.layer, Layer::Plain)
    }

    pub(crate) fn in_library(connection: Connection, keep_session: bool) -> Channel {
        Channel { session: connection.session().filter(|_| keep_session), layer: Layer::Library(connection) }
    }

    /// Takes the keys of a finished TLS 1.3 handshake with `peer`.
    pub(crate) fn own(connection: Connection, peer: Side, keep_session: bool) -> Option<Channel> {
        let suite = Suite::from_id(connection.ssl().current_cipher()?.protocol_id())?;
        let (mut secrets, sent) = connection.notes(|notes| (std::mem::take(&mut notes.secrets), notes.tickets_sent));
        let (theirs, ours) = secrets.split(peer);
        let layer = OwnLayer {
            opener: Opener::new(suite, std::mem::take(theirs), peer).ok()?,
            sealer: Sealing::Here(Box::new(Sealer::new(suite, std::mem::take(ours), sent).ok()?)),
            ticket_reader: keep_session.then_some(connection),
        };
        Some(Channel { layer: Layer::Own(Box::new(layer)), session: None })
    }

    /// Opens the record that fills `buffer[start..]`. Its plaintext goes to `buffer[HEADER..]`.
    pub fn open(&mut self, buffer: &mut [u8], start: usize) -> Result<Content, RecordError> {
        let own = match &mut self.layer {
            Layer::Own(own) => own,
            Layer::Plain => return Err(RecordError::Bad(Alert::INTERNAL_ERROR, "a record on a leg without TLS")),
            Layer::Library(connection) => {
                connection.feed(&buffer[start..]);
                return match &mut buffer[HEADER..] {
                    [] => Err(RecordError::Bad(Alert::BAD_RECORD_MAC, "an empty record")),
                    plaintext => connection.read_record(plaintext),
                };
            }
        };
        if let Some(reader) = &mut own.ticket_reader {
            reader.feed(&buffer[start..]);
        }
        let content = own.opener.open(buffer, start)?;
        if own.opener.take_update_request() {
            match &mut own.sealer {
                Sealing::Here(sealer) => sealer.request_update(),
                Sealing::Kernel(sealer) => sealer.request_update(),
            }
        }
        if let Some(mut reader) = own.ticket_reader.take()
            && content == Content::Ticket
            && reader.read_record(&mut [0]) == Ok(Content::Nothing)
        {
            self.session = reader.session();
            own.ticket_reader = Some(reader);
        }
        Ok(content)
    }

    pub fn can_seal_in_place(&self) -> bool {
        matches!(self.sealing(), Some(Sealing::Here(sealer)) if !sealer.owes_update())
    }

    /// See [`Sealer::seal_in_place`].
    pub fn seal_in_place(&mut self, record: &mut [u8]) -> Result<(), &'static str> {
        match &mut self.layer {
            Layer::Own(own) => match &mut own.sealer {
                Sealing::Here(sealer) => sealer.seal_in_place(record).map_err(|_| CANNOT_SEAL),
                Sealing::Kernel(_) => Err(CANNOT_SEAL),
            },
            Layer::Library(_) | Layer::Plain => Err(CANNOT_SEAL),
        }
    }

    pub fn seal(&mut self, plaintext: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        match &mut self.layer {
            Layer::Own(own) => match &mut own.sealer {
                Sealing::Here(sealer) => sealer.seal(plaintext, out).map_err(|_| CANNOT_SEAL),
                Sealing::Kernel(sealer) => {
                    sealer.seal(plaintext, out);
                    Ok(())
                }
            },
            Layer::Library(connection) => connection.write(plaintext, out),
            Layer::Plain => {
                out.extend_from_slice(plaintext);
                Ok(())
            }
        }
    }

    /// The record that carries `alert`. OpenSSL sends no fatal alert but one of its own making, so on its legs
    /// this may be empty, and the peer sees a close without close_notify.
    pub fn seal_alert(&mut self, alert: Alert) -> Vec<u8> {
        match &mut self.layer {
            Layer::Own(own) => {
                let Sealing::Here(sealer) = &mut own.sealer else { return Vec::new() };
                let mut record = Vec::new();
                sealer.seal_alert(alert, &mut record).map(|()| record).unwrap_or_default()
            }
            Layer::Library(connection) => {
                if alert == Alert::CLOSE_NOTIFY {
                    connection.write_close_notify();
                }
                connection.take_output()
            }
            Layer::Plain => Vec::new(),
        }
    }

    /// None if that half cannot go to the kernel now.
    pub fn export(&self, half: Half) -> Option<ExportedKeys> {
        let Layer::Own(own) = &self.layer else { return None };
        match (half, &own.sealer) {
            (Half::Sealing, Sealing::Here(sealer)) => sealer.export(),
            (Half::Opening, _) if own.ticket_reader.is_none() => own.opener.export(),
            _ => None,
        }
    }

    /// Wipes that half's keys. Then [`Channel::seal`] only copies, or [`Channel::interpret`] takes the place of `open`.
    pub fn leave_to_kernel(&mut self, half: Half) {
        let Layer::Own(own) = &mut self.layer else { return };
        match (half, &own.sealer) {
            (Half::Sealing, Sealing::Here(sealer)) => own.sealer = Sealing::Kernel(sealer.successor()),
            (Half::Sealing, Sealing::Kernel(_)) => {}
            (Half::Opening, _) => own.opener.forget_keys(),
        }
    }

    /// See [`Opener::interpret`].
    pub fn interpret(&mut self, content_type: u8, content: &[u8]) -> Result<Content, RecordError> {
        match &mut self.layer {
            Layer::Own(own) => own.opener.interpret(content_type, content),
            _ => Err(RecordError::Bad(Alert::INTERNAL_ERROR, "an opened record on a leg that opens its own")),
        }
    }

    pub fn is_sealed_by_kernel(&self) -> bool {
        matches!(self.sealing(), Some(Sealing::Kernel(_)))
    }

    pub fn why_kernel_key_is_spent(&self) -> Option<&'static str> {
        match self.sealing()? {
            Sealing::Kernel(sealer) => sealer.why_spent(),
            Sealing::Here(_) => None,
        }
    }

    fn sealing(&self) -> Option<&Sealing> {
        match &self.layer {
            Layer::Own(own) => Some(&own.sealer),
            _ => None,
        }
    }

    /// The origin's newest session, once.
    pub fn take_session(&mut self) -> Option<OriginSession> {
        self.session.take()
    }

    pub fn awaits_tickets(&self) -> bool {
        matches!(&self.layer, Layer::Own(own) if own.ticket_reader.is_some())
    }

    pub fn stop_awaiting_tickets(&mut self) {
        if let Layer::Own(own) = &mut self.layer {
            own.ticket_reader = None;
        }
    }
}
