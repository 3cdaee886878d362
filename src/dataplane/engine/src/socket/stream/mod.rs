//! One TCP connection under edge-triggered readiness, with what waits to be written to it.

mod kernel;

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::rc::Rc;
use std::time::Duration;

use margay_flow::Closing;
use margay_os::net::Splicer;
use mio::Token;
use mio::event::Event;
use mio::net::TcpStream;
use socket2::{SockRef, TcpKeepalive};

use self::kernel::KernelTls;

/// Less than this is gathered and written at the end of the turn; more goes out from where it lies.
const GATHER_BELOW: usize = 4096;
/// Below this, copying is cheaper than the further system call that splicing takes.
const SPLICE_FROM: usize = 16 << 10;
const KEEPALIVE_PROBES: u32 = 4;
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(15);

pub struct Stream {
    socket: TcpStream,
    pub token: Token,
    unwritten: Vec<u8>,
    written: usize,
    backlog: Rc<Cell<usize>>,
    readable: bool,
    writable: bool,
    /// The end of the stream waits behind the data, so a short read is not the last.
    hung_up: bool,
    ended: bool,
    broken: bool,
    has_failed_write: bool,
    shut_wanted: bool,
    progressed: bool,
    last_read: usize,
    kernel: KernelTls,
}

pub enum Received {
    Data(usize),
    /// By the kernel: the content type, and the length.
    Opened(u8, usize),
    NotOpened,
    End,
    Reset,
    Nothing,
}

impl Stream {
    pub fn new(socket: TcpStream, token: Token, backlog: Rc<Cell<usize>>) -> Stream {
        Stream {
            socket,
            token,
            unwritten: Vec::new(),
            written: 0,
            backlog,
            readable: false,
            writable: true,
            hung_up: false,
            ended: false,
            broken: false,
            has_failed_write: false,
            shut_wanted: false,
            progressed: false,
            last_read: 0,
            kernel: KernelTls::default(),
        }
    }

    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    pub fn note(&mut self, event: &Event) {
        self.broken |= event.is_error();
        self.hung_up |= event.is_read_closed() || self.broken;
        self.readable |= event.is_readable() || self.hung_up;
        self.writable |= event.is_writable() || self.broken;
    }

    /// Nothing more can be written, but what arrived earlier can still be read.
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    pub fn has_input(&self) -> bool {
        if self.ended { self.broken } else { self.readable }
    }

    pub fn has_room(&self) -> bool {
        !self.broken && self.unwritten.len() - self.written < GATHER_BELOW
    }

    /// Whether anything was written since the last call.
    pub fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.progressed)
    }

    /// A short read proves that nothing is left, which saves a system call, unless the peer may send urgent data.
    pub fn read(&mut self, buffer: &mut [u8], trust_short_reads: bool) -> Received {
        if self.ended {
            return if self.broken { Received::Reset } else { Received::Nothing };
        }
        if self.kernel.opens {
            return self.read_opened(buffer);
        }
        match self.socket.read(buffer) {
            Ok(length @ 1..) => {
                self.readable = self.hung_up || !trust_short_reads || length == buffer.len();
                self.last_read = length;
                Received::Data(length)
            }
            outcome => self.note_no_data(outcome.map(drop)),
        }
    }

    fn note_no_data(&mut self, outcome: io::Result<()>) -> Received {
        match outcome {
            Ok(()) if !self.broken => {
                self.ended = true;
                Received::End
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock && !self.broken => {
                self.readable = false;
                Received::Nothing
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => Received::Nothing,
            _ => {
                self.ended = true;
                self.break_off();
                Received::Reset
            }
        }
    }

    /// Moves bulk data to `sink` inside the kernel, and says how much. None: read as usual.
    pub fn splice_to(&mut self, sink: &mut Stream, splicer: &Splicer, scratch: &mut [u8]) -> Option<io::Result<usize>> {
        if self.last_read < SPLICE_FROM || self.hung_up || !sink.unwritten.is_empty() || !sink.writable {
            return None;
        }
        let length = match splicer.take(&self.socket, scratch.len()) {
            Ok(0) => return None,
            Ok(length) => length,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.readable = false;
                return Some(Ok(0));
            }
            Err(_) => {
                self.break_off();
                return None;
            }
        };
        self.last_read = length;
        let passed = splicer.pass(&sink.socket, length).unwrap_or_else(|error| {
            if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
                sink.break_off();
            }
            0
        });
        sink.progressed |= passed > 0;
        let rest = &mut scratch[..length - passed];
        Some(splicer.reclaim(rest).map(|()| sink.send(rest)).map(|()| length))
    }

    pub fn send(&mut self, mut bytes: &[u8]) {
        if bytes.len() >= GATHER_BELOW {
            self.flush();
            if self.unwritten.is_empty() {
                bytes = &bytes[self.write(bytes)..];
            }
        }
        if !self.broken {
            self.backlog.set(self.backlog.get() + bytes.len());
            self.unwritten.drain(..std::mem::take(&mut self.written));
            self.unwritten.extend_from_slice(bytes);
        }
    }

    pub fn shut(&mut self) {
        self.shut_wanted = true;
    }

    pub fn flush(&mut self) {
        if !self.unwritten.is_empty() {
            let unwritten = std::mem::take(&mut self.unwritten);
            let length = self.write(&unwritten[self.written..]);
            let left = unwritten.len() - self.written - length;
            if left > 0 && !self.broken {
                self.backlog.set(self.backlog.get() - length);
                (self.unwritten, self.written) = (unwritten, self.written + length);
                return;
            }
            self.backlog.set(self.backlog.get() - length - left);
            self.written = 0;
        }
        if self.flush_alert() && std::mem::take(&mut self.shut_wanted) {
            // A failure here shows up as a failed read.
            let _ = self.socket.shutdown(Shutdown::Write);
        }
    }

    /// Whether the stream can be closed in this way without losing what was sent on it.
    pub fn has_delivered(&self, closing: Closing) -> bool {
        let kernel_has_delivered = || !matches!(margay_os::net::unsent_bytes(&self.socket), Ok(1..));
        let is_written = self.unwritten.is_empty() && !self.holds_records();
        self.broken || (is_written && (closing == Closing::Close || kernel_has_delivered()))
    }

    pub fn close(mut self, closing: Closing, scratch: &mut [u8]) {
        match closing {
            Closing::Reset => drop(SockRef::from(&self.socket).set_linger(Some(Duration::ZERO))),
            // Closing over unread bytes would reset the connection, and with it our last words.
            Closing::Close if self.kernel.opens => self.discard_opened(scratch),
            Closing::Close if self.readable && !self.ended => drop(self.socket.read(scratch)),
            Closing::Close => {}
        }
    }

    pub fn keep_alive(&self, after: Duration) -> io::Result<()> {
        let probes = TcpKeepalive::new().with_time(after).with_interval(after.min(LONGEST_PROBE_INTERVAL));
        SockRef::from(&self.socket).set_tcp_keepalive(&probes.with_retries(KEEPALIVE_PROBES))
    }

    /// How many of `bytes` the kernel took.
    fn write(&mut self, bytes: &[u8]) -> usize {
        while self.writable && !self.broken {
            match self.socket.write(bytes) {
                Ok(length) => {
                    self.writable = length == bytes.len();
                    self.progressed = true;
                    return length;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => self.fail_write(),
            }
        }
        0
    }

    fn fail_write(&mut self) {
        self.has_failed_write = true;
        self.break_off();
    }

    fn break_off(&mut self) {
        (self.broken, self.hung_up, self.readable) = (true, true, true);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.backlog.set(self.backlog.get() - (self.unwritten.len() - self.written));
    }
}
