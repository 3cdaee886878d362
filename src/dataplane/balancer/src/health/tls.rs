//! A check's TLS, over memory.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::sync::LazyLock;

use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslContext, SslMethod, SslOptions, SslStream, SslVersion};
use openssl::x509::X509;

static CONTEXT: LazyLock<Result<SslContext, ErrorStack>> = LazyLock::new(|| {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    context.set_options(SslOptions::NO_RENEGOTIATION | SslOptions::NO_TICKET);
    Ok(context.build())
});

pub struct Session(SslStream<Pipe>);

#[derive(Default)]
struct Pipe {
    input: VecDeque<u8>,
    output: Vec<u8>,
}

impl Session {
    /// `host` is as in a `Host` header.
    pub fn new(host: Option<&str>) -> Result<Session, String> {
        let open = || {
            let mut ssl = Ssl::new(CONTEXT.as_ref().map_err(Clone::clone)?)?;
            ssl.set_connect_state();
            if let Some(name) = host.and_then(server_name) {
                ssl.set_hostname(name)?;
            }
            SslStream::new(ssl, Pipe::default())
        };
        open().map(Session).map_err(|errors| failure(&errors.into()))
    }

    /// Whether the handshake is complete.
    pub fn shake(&mut self, input: &[u8]) -> Result<bool, String> {
        self.0.get_mut().input.extend(input);
        match self.0.do_handshake() {
            Ok(()) => Ok(true),
            Err(error) if error.code() == ErrorCode::WANT_READ => Ok(false),
            Err(error) => Err(failure(&error)),
        }
    }

    pub fn exchange(&mut self, request: &[u8], answer: &mut Vec<u8>) -> Result<(), String> {
        if !request.is_empty() {
            self.0.ssl_write(request).map_err(|error| failure(&error))?;
        }
        let mut piece = [0; 4096];
        loop {
            match self.0.ssl_read(&mut piece) {
                Ok(length) => answer.extend_from_slice(&piece[..length]),
                Err(error) if matches!(error.code(), ErrorCode::WANT_READ | ErrorCode::ZERO_RETURN) => return Ok(()),
                Err(error) => return Err(failure(&error)),
            }
        }
    }

    /// Spares the backend's log an error for every check.
    pub fn close(&mut self) {
        let _ = self.0.shutdown();
    }

    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.0.get_mut().output
    }

    pub fn certificates(&self) -> Vec<X509> {
        self.0.ssl().peer_cert_chain().into_iter().flatten().map(ToOwned::to_owned).collect()
    }
}

/// SNI holds neither a port nor an address.
fn server_name(host: &str) -> Option<&str> {
    let name = host.split(':').next()?.trim_end_matches('.');
    let is_address = host.starts_with('[') || [host, name].iter().any(|text| text.parse::<IpAddr>().is_ok());
    (!is_address && !name.is_empty()).then_some(name)
}

fn failure(error: &ssl::Error) -> String {
    let cause = error.ssl_error().and_then(|stack| stack.errors().iter().find_map(|error| error.reason()));
    format!("TLS failed: {}", cause.unwrap_or("no cause is known"))
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { self.input.read(buffer) }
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
