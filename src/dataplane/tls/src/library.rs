//! One OpenSSL connection over memory, and what its callbacks saw.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, OnceLock};

use margay_model::event::{LegSummary, TlsVersion};
use margay_model::{Side, Sides};
use openssl::error::ErrorStack;
use openssl::ex_data::Index;
use openssl::ssl::{self, ErrorCode, Ssl, SslRef, SslStream, SslVersion};
use zeroize::Zeroizing;

use crate::record::{self, Content, RecordError};
use crate::{Alert, OriginSession, TicketKeys, TicketName, ffi};

const SERVER_KEY_EXCHANGE: u8 = 12;
const CERTIFICATE_REQUEST: u8 = 13;
const CLIENT_KEY_EXCHANGE: u8 = 16;

pub struct Connection {
    stream: SslStream<Pipe>,
}

/// What the callbacks of one connection need, and what they saw.
#[derive(Default)]
pub struct Notes {
    /// The ALPN protocol to select.
    pub protocol: Option<Vec<u8>>,
    pub tickets: Option<(Arc<TicketKeys>, TicketName)>,
    pub staple: Option<Arc<[u8]>>,
    /// The first TLS 1.3 application secrets: `client` is that of the side that sent the hello.
    pub secrets: Sides<Zeroizing<Vec<u8>>>,
    pub tickets_sent: u64,
    pub certificate_requested: bool,
    pub key_exchange_received: bool,
    /// We answered a ServerKeyExchange, which OpenSSL does only once its signature has verified.
    pub key_exchange_verified: bool,
    pub alert_received: Option<Alert>,
    pub renegotiation_refused: bool,
}

#[derive(Default)]
struct Pipe {
    input: Vec<u8>,
    consumed: usize,
    output: Vec<u8>,
}

static NOTES: OnceLock<Index<Ssl, Mutex<Notes>>> = OnceLock::new();

impl Connection {
    pub fn new(mut ssl: Ssl, notes: Notes) -> Result<Connection, ErrorStack> {
        let index = match NOTES.get() {
            Some(index) => index,
            None => Ssl::new_ex_index().map(|index| NOTES.get_or_init(|| index))?,
        };
        ssl.set_ex_data(*index, Mutex::new(notes));
        Ok(Connection { stream: SslStream::new(ssl, Pipe::default())? })
    }

    pub fn ssl(&self) -> &SslRef {
        self.stream.ssl()
    }

    pub fn notes<T: Default>(&self, read: impl FnOnce(&mut Notes) -> T) -> T {
        Notes::with(self.ssl(), read).unwrap_or_default()
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let pipe = self.stream.get_mut();
        pipe.input.drain(..std::mem::take(&mut pipe.consumed));
        pipe.input.extend_from_slice(bytes);
    }

    /// What was fed and not read. OpenSSL reads no further than the record that it needs.
    pub fn take_unread(&mut self) -> Vec<u8> {
        let pipe = self.stream.get_mut();
        let mut unread = std::mem::take(&mut pipe.input);
        unread.drain(..std::mem::take(&mut pipe.consumed));
        unread
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.stream.get_mut().output)
    }

    /// Whether the handshake is complete, or why it never will be.
    pub fn advance(&mut self) -> Result<bool, &'static str> {
        match self.stream.do_handshake() {
            Ok(()) => Ok(true),
            Err(error) if error.code() == ErrorCode::WANT_READ => Ok(false),
            Err(error) => Err(cause(&error)),
        }
    }

    pub fn is_tls13(&self) -> bool {
        self.ssl().version2() == Some(SslVersion::TLS1_3)
    }

    pub fn summary(&self) -> LegSummary {
        let ssl = self.ssl();
        LegSummary {
            version: if self.is_tls13() { TlsVersion::Tls13 } else { TlsVersion::Tls12 },
            cipher: ssl.current_cipher().and_then(|cipher| cipher.standard_name()).unwrap_or_default().to_owned(),
            group: ffi::group_name(ssl),
            resumed: ssl.session_reused(),
        }
    }

    pub fn session(&self) -> Option<OriginSession> {
        self.ssl()
            .session()
            .filter(|session| ffi::is_resumable(session))
            .map(|session| OriginSession(session.to_owned()))
    }

    /// Reads the one record that was fed.
    pub fn read_record(&mut self, plaintext: &mut [u8]) -> Result<Content, RecordError> {
        let result = self.stream.ssl_read(plaintext);
        self.take_unread();
        let error = match result {
            Ok(length) => return Ok(Content::Data(length)),
            Err(error) => error,
        };
        let (alert, renegotiation) = self.notes(|notes| (notes.alert_received, notes.renegotiation_refused));
        match (error.code(), alert) {
            _ if renegotiation => Err(RecordError::Renegotiation),
            (_, Some(alert)) => Ok(Content::Fatal(alert)),
            (ErrorCode::WANT_READ, None) => Ok(Content::Nothing),
            (ErrorCode::ZERO_RETURN, None) => Ok(Content::CloseNotify),
            _ => Err(RecordError::Bad(Alert::BAD_RECORD_MAC, cause(&error))),
        }
    }

    pub fn write(&mut self, plaintext: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
        // OpenSSL writes straight into the caller's buffer, behind anything that it wrote before.
        out.append(&mut self.take_output());
        std::mem::swap(out, &mut self.stream.get_mut().output);
        let result = self.stream.ssl_write(plaintext);
        std::mem::swap(out, &mut self.stream.get_mut().output);
        result.map(drop).map_err(|error| cause(&error))
    }

    pub fn write_close_notify(&mut self) {
        // It fails only if the connection has failed already, and then must not look cleanly closed.
        let _ = self.stream.shutdown();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        ffi::mark_shut_down(self.ssl());
    }
}

impl Notes {
    pub fn with<T>(ssl: &SslRef, visit: impl FnOnce(&mut Notes) -> T) -> Option<T> {
        Some(visit(&mut *ssl.ex_data(*NOTES.get()?)?.lock().ok()?))
    }

    pub fn see(&mut self, sent: bool, content_type: u8, message: &[u8]) {
        match (sent, content_type, message) {
            (true, record::HANDSHAKE, [record::NEW_SESSION_TICKET, ..]) => self.tickets_sent += 1,
            (false, record::HANDSHAKE, [CERTIFICATE_REQUEST, ..]) => self.certificate_requested = true,
            (false, record::HANDSHAKE, [SERVER_KEY_EXCHANGE, ..]) => self.key_exchange_received = true,
            (true, record::HANDSHAKE, [CLIENT_KEY_EXCHANGE, ..]) => {
                self.key_exchange_verified = self.key_exchange_received
            }
            (true, record::ALERT, &[_, code]) if Alert(code) == Alert::NO_RENEGOTIATION => {
                self.renegotiation_refused = true;
            }
            (false, record::ALERT, &[2, code]) if Alert(code) != Alert::CLOSE_NOTIFY => {
                self.alert_received = Some(Alert(code));
            }
            _ => {}
        }
    }

    /// The key-log callback: the only way to the secrets that OpenSSL offers outside QUIC.
    pub fn keep_secret(ssl: &SslRef, line: &str) {
        let side = match line.split_once(' ') {
            Some(("CLIENT_TRAFFIC_SECRET_0", _)) => Side::Client,
            Some(("SERVER_TRAFFIC_SECRET_0", _)) => Side::Origin,
            _ => return,
        };
        let digits = line.rsplit(' ').next().unwrap_or_default();
        let mut secret = Zeroizing::new(vec![0; digits.len() / 2]);
        if hex::decode_to_slice(digits, &mut secret).is_ok() {
            Notes::with(ssl, |notes| notes.secrets[side] = secret);
        }
    }
}

fn cause(error: &ssl::Error) -> &'static str {
    error.ssl_error().map_or("the peer closed", crate::describe)
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (&self.input[self.consumed..]).read(buffer)?;
        self.consumed += length;
        if length == 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(length) }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
