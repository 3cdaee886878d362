//! One PCAP-over-IP output. Its readers all get the same packets, so it moves at the pace of the slowest.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use margay_model::message::recorder::StreamSetup;
use margay_os::net;
use margay_os::ring::Unread;
use margay_wire::pcap;
use mio::unix::SourceFd;
use mio::{Interest, Registry};
use openssl::ssl::SslContext;

use super::reader::Reader;
use super::tls;
use crate::roles::recorder::{STREAMS, feeds};
use crate::{describe, log};

const MAX_READERS: usize = 8;
const MAX_HANDSHAKES: usize = 32;
const ACCEPTS_PER_TURN: usize = 64;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(8);
/// A reader that takes nothing for this long is dropped, if it holds up another.
const STALL: Duration = Duration::from_secs(1);

pub struct Stream {
    pub setup: StreamSetup,
    /// What last went wrong, until a reader is connected.
    pub fault: Option<String>,
    tls: Result<Option<SslContext>, String>,
    listener: Option<TcpListener>,
    readers: Vec<Reader>,
    /// When to ask the supervisor for a socket, if one is needed. None while it has been asked.
    ask_at: Option<Instant>,
    delay: Duration,
}

impl Stream {
    pub fn new(setup: StreamSetup, now: Instant) -> Stream {
        let tls = match (setup.output.tls, &setup.keys) {
            (false, _) => Ok(None),
            (true, Some(keys)) => tls::context(&setup.output, keys).map(Some).map_err(|error| format!("TLS: {error}")),
            (true, None) => Err("its TLS keys are missing".into()),
        };
        let fault = tls.as_ref().err().cloned();
        Stream { setup, fault, tls, listener: None, readers: Vec::new(), ask_at: Some(now), delay: FIRST_DELAY }
    }

    pub fn name(&self) -> &str {
        &self.setup.output.name
    }

    pub fn is_up(&self) -> bool {
        self.readers.iter().any(Reader::is_ready)
    }

    pub fn owes(&self) -> bool {
        self.readers.iter().any(Reader::owes)
    }

    /// True once for each time that the supervisor should be asked.
    pub fn take_socket_request(&mut self, now: Instant) -> bool {
        self.needs_socket() && self.ask_at.take_if(|at| *at <= now).is_some()
    }

    /// A listener, or a socket that is connecting.
    pub fn give_socket(&mut self, socket: Result<OwnedFd, String>, registry: &Registry, now: Instant) {
        if !self.needs_socket() {
            return;
        }
        let result = socket.and_then(|socket| {
            let added = match self.setup.output.address {
                Some(address) => self.add_reader(socket.into(), address, registry, now),
                None => watch(socket.as_raw_fd(), registry).map(|()| self.listener = Some(socket.into())),
            };
            added.map_err(|error| describe(&error))
        });
        match result {
            Ok(()) => self.ask_at = None,
            Err(why) => {
                self.note(why);
                self.back_off(now);
            }
        }
    }

    /// Accepts, shakes hands, and writes what is owed.
    pub fn tend(&mut self, registry: &Registry, now: Instant) {
        self.accept(registry, now);
        let holds_up_another = self.readers.iter().any(|reader| reader.is_ready() && !reader.owes());
        let mut places = MAX_READERS.saturating_sub(self.ready_readers());
        self.for_each_reader(now, |reader| {
            if !reader.is_ready() && places == 0 {
                return Err(format!("there are {MAX_READERS} readers already"));
            }
            let was_ready = reader.is_ready();
            reader.tend(now)?;
            places -= usize::from(reader.is_ready() && !was_ready);
            let is_stalled = holds_up_another && reader.owes() && now >= reader.moved + STALL;
            if is_stalled { Err("it stopped reading, and held up other readers".into()) } else { Ok(()) }
        });
    }

    /// Takes all of `blocks` or, while a reader owes, none. Returns how many bytes.
    pub fn send(&mut self, blocks: Unread, records: &mut Vec<u8>, now: Instant) -> usize {
        if self.owes() || !self.is_up() {
            return 0;
        }
        records.clear();
        for (head, frame) in feeds::packets(blocks) {
            pcap::emit_record_header(records, &head);
            frame.copy_to(records);
        }
        self.for_each_reader(now, |reader| if reader.is_ready() { reader.send(records, now) } else { Ok(()) });
        blocks.len()
    }

    fn needs_socket(&self) -> bool {
        self.tls.is_ok() && self.listener.is_none() && self.readers.is_empty()
    }

    fn accept(&mut self, registry: &Registry, now: Instant) {
        for _ in 0..ACCEPTS_PER_TURN {
            let Some(Ok((socket, address))) = self.listener.as_ref().map(TcpListener::accept) else { return };
            let address = net::canonical(address);
            let refusal = if !self.admits(address.ip()) {
                Some("it is not among the clients".into())
            } else if !self.make_room() {
                Some(format!("there are {MAX_READERS} readers already"))
            } else {
                self.add_reader(socket, address, registry, now).err().map(|error| describe(&error))
            };
            refusal.into_iter().for_each(|why: String| self.note_refusal(address, &why));
        }
    }

    fn admits(&self, client: IpAddr) -> bool {
        let output = &self.setup.output;
        match output.clients.as_slice() {
            [] => client.is_loopback() || (output.tls && output.tls_ca.is_some()),
            networks => networks.iter().any(|network| network.contains(&client)),
        }
    }

    /// The oldest that is still shaking hands gives way, so that strangers cannot keep a reader out by waiting.
    fn make_room(&mut self) -> bool {
        let is_waiting = |reader: &Reader| !reader.is_ready();
        if self.readers.iter().filter(|reader| is_waiting(reader)).count() >= MAX_HANDSHAKES
            && let Some(oldest) = self.readers.iter().position(is_waiting)
        {
            self.readers.remove(oldest);
        }
        self.ready_readers() < MAX_READERS
    }

    fn ready_readers(&self) -> usize {
        self.readers.iter().filter(|reader| reader.is_ready()).count()
    }

    fn add_reader(&mut self, socket: TcpStream, from: SocketAddr, registry: &Registry, now: Instant) -> io::Result<()> {
        let context = self.tls.as_ref().map_err(|why| io::Error::other(why.clone()))?;
        let session = context.as_ref().map(|context| tls::session(context, &self.setup.output)).transpose()?;
        let reader = Reader::new(socket, from, session, now)?;
        watch(reader.descriptor(), registry)?;
        self.readers.push(reader);
        Ok(())
    }

    /// Drops each reader for which `act` fails.
    fn for_each_reader(&mut self, now: Instant, mut act: impl FnMut(&mut Reader) -> Result<(), String>) {
        for mut reader in std::mem::take(&mut self.readers) {
            let was_ready = reader.is_ready();
            match act(&mut reader) {
                Ok(()) => {
                    if reader.is_ready() && !was_ready {
                        log(format_args!("output {}: the reader {} is connected", self.name(), reader.address));
                        self.fault = None;
                    }
                    self.readers.push(reader);
                }
                Err(why) if self.listener.is_some() && !was_ready => self.note_refusal(reader.address, &why),
                Err(why) => {
                    self.note(format!("the reader at {}: {why}", reader.address.ip()));
                    // One that accepts and then closes at once is not tried any faster for that.
                    if was_ready && now >= reader.began + LONGEST_DELAY {
                        self.delay = FIRST_DELAY;
                    }
                    self.back_off(now);
                }
            }
        }
    }

    fn note(&mut self, fault: String) {
        if self.fault.as_ref() != Some(&fault) {
            log(format_args!("output {}: {fault}", self.name()));
            self.fault = Some(fault);
        }
    }

    /// Not logged, since anyone can cause it.
    fn note_refusal(&mut self, address: SocketAddr, why: &str) {
        self.fault = Some(format!("{} was refused: {why}", address.ip()));
    }

    fn back_off(&mut self, now: Instant) {
        self.ask_at = Some(now + self.delay);
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
    }
}

fn watch(socket: RawFd, registry: &Registry) -> io::Result<()> {
    match registry.register(&mut SourceFd(&socket), STREAMS, Interest::READABLE | Interest::WRITABLE) {
        // The supervisor keeps a listener open, so epoll remembers it from an earlier configuration.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
