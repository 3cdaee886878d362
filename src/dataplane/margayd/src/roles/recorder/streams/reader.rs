//! One connection to a reader. It gets the file header, and then whole packets.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use margay_wire::pcap;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream};
use openssl::x509::X509VerifyResult;
use socket2::{SockRef, TcpKeepalive};

use crate::describe;

/// To connect and shake hands.
const PATIENCE: Duration = Duration::from_secs(10);
/// Finds a reader whose host has vanished while there is nothing to send.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5));
const CLOSED: &str = "it closed the connection";

pub struct Reader {
    pub address: SocketAddr,
    pub began: Instant,
    /// When it last took anything, or was found to owe nothing.
    pub moved: Instant,
    channel: Channel,
    is_ready: bool,
    /// What it must take before anything else, from `paid` on.
    owed: Vec<u8>,
    paid: usize,
}

enum Channel {
    Plain(TcpStream),
    Tls(SslStream<TcpStream>),
}

impl Reader {
    /// The socket may still be connecting.
    pub fn new(socket: TcpStream, address: SocketAddr, tls: Option<Ssl>, now: Instant) -> io::Result<Reader> {
        socket.set_nonblocking(true)?;
        // These fail only on a connection that has failed, which the first look at it shows better.
        let _ = socket.set_nodelay(true).and_then(|()| SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE));
        let channel = match tls {
            Some(session) => Channel::Tls(SslStream::new(session, socket)?),
            None => Channel::Plain(socket),
        };
        Ok(Reader { address, began: now, moved: now, channel, is_ready: false, owed: Vec::new(), paid: 0 })
    }

    pub fn descriptor(&self) -> RawFd {
        self.socket().as_raw_fd()
    }

    /// Connected, and verified.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    pub fn owes(&self) -> bool {
        !self.owed.is_empty()
    }

    /// Does what the socket allows now. An error says why the reader is gone.
    pub fn tend(&mut self, now: Instant) -> Result<(), String> {
        if !self.is_ready {
            if !self.establish()? {
                return if now < self.began + PATIENCE { Ok(()) } else { Err("it did not answer in time".into()) };
            }
            (self.is_ready, self.owed, self.moved) = (true, pcap::FILE_HEADER.to_vec(), now);
        }
        // A reader has nothing to say, so this only notices its close, or a TLS alert.
        match self.read(&mut [0; 4096]) {
            Ok(0) => return Err(CLOSED.into()),
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(describe(&error)),
            _ => {}
        }
        let owed = std::mem::take(&mut self.owed);
        let paid = self.paid + self.write(&owed[self.paid..], now)?;
        (self.owed, self.paid) = if paid < owed.len() { (owed, paid) } else { (Vec::new(), 0) };
        Ok(())
    }

    /// For a reader that owes nothing: takes all of `bytes`, and keeps what the socket does not.
    pub fn send(&mut self, bytes: &[u8], now: Instant) -> Result<(), String> {
        self.moved = now;
        let sent = self.write(bytes, now)?;
        self.owed.extend_from_slice(&bytes[sent..]);
        Ok(())
    }

    /// How much the socket took.
    fn write(&mut self, all: &[u8], now: Instant) -> Result<usize, String> {
        let mut bytes = all;
        while !bytes.is_empty() {
            let written = match &mut self.channel {
                Channel::Plain(socket) => socket.write(bytes),
                Channel::Tls(stream) => stream.ssl_write(bytes).map_err(plain_error),
            };
            match written {
                Ok(0) => return Err(CLOSED.into()),
                Ok(length) => (bytes, self.moved) = (&bytes[length..], now),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(describe(&error)),
            }
        }
        Ok(all.len() - bytes.len())
    }

    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        match &mut self.channel {
            Channel::Plain(socket) => socket.read(room),
            Channel::Tls(stream) => stream.ssl_read(room).map_err(plain_error),
        }
    }

    fn establish(&mut self) -> Result<bool, String> {
        let socket = self.socket();
        if let Some(error) = socket.take_error().unwrap_or_else(Some) {
            return Err(describe(&error));
        }
        match socket.peer_addr() {
            Err(_) => return Ok(false),
            // TCP lets a socket connect to itself if nothing listens on a local port.
            Ok(peer) if socket.local_addr().is_ok_and(|local| local == peer) => return Err("nothing listens".into()),
            Ok(_) => {}
        }
        let Channel::Tls(stream) = &mut self.channel else { return Ok(true) };
        match (stream.do_handshake().map_err(plain_error), stream.ssl().verify_result()) {
            (Ok(()), _) => Ok(true),
            (Err(error), _) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            (Err(error), X509VerifyResult::OK) => Err(describe(&error)),
            (Err(_), verdict) => Err(format!("its certificate does not verify: {}", verdict.error_string())),
        }
    }

    fn socket(&self) -> &TcpStream {
        match &self.channel {
            Channel::Plain(socket) => socket,
            Channel::Tls(stream) => stream.get_ref(),
        }
    }
}

impl Drop for Reader {
    /// A stream that is cut within a packet gets no `close_notify`.
    fn drop(&mut self) {
        if let (Channel::Tls(stream), true) = (&mut self.channel, self.is_ready && self.owed.is_empty()) {
            let _ = stream.shutdown();
        }
    }
}

fn plain_error(error: ssl::Error) -> io::Error {
    if matches!(error.code(), ErrorCode::WANT_READ | ErrorCode::WANT_WRITE) {
        return ErrorKind::WouldBlock.into();
    }
    error.into_io_error().unwrap_or_else(|error| {
        let reason = error.ssl_error().and_then(|stack| stack.errors().first()?.reason());
        io::Error::other(reason.map_or(CLOSED.into(), |reason| format!("TLS: {reason}")))
    })
}
