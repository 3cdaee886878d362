//! Steering by hardware address for rings, which an interface fills by a hash. A worker passes on the frames that are
//! another's, those of one batch in one datagram.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use margay_wire::frame::complete_checksum;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};

use crate::loops::worker_of;
use crate::{Abilities, Checksum, Offload, Port, Queue, Statistics};

const LONGEST_PARCEL: usize = 64 << 10;
/// FreeBSD's default limit for a socket's buffer is a little above this.
const QUEUE_BYTES: usize = 1 << 20;
/// Before each frame in a parcel.
const LENGTH: usize = size_of::<u16>();

/// The queue's last descriptors are the worker's inbox, and then an outbox for each of `workers`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Route {
    worker: u16,
    workers: Vec<u16>,
}

pub(crate) struct Relay {
    port: Box<dyn Port>,
    worker: u16,
    /// Stands for the port and the inbox.
    both: (Poll, Events),
    inbox: Inbox,
    outboxes: Vec<Outbox>,
    dropped: u64,
}

struct Inbox {
    socket: Socket,
    parcel: Box<[u8]>,
    unread: std::ops::Range<usize>,
}

struct Outbox {
    worker: u16,
    socket: Socket,
    parcel: Vec<u8>,
    frames: u64,
}

/// Gives each worker's queue a way to all the others.
pub(crate) fn connect(queues: &mut [Queue], workers: &[u16]) -> io::Result<()> {
    let mut outboxes = Vec::new();
    for (queue, &worker) in queues.iter_mut().zip(workers) {
        let (inbox, outbox) = Socket::pair(Domain::UNIX, Type::DGRAM, None)?;
        inbox.set_nonblocking(true).and(outbox.set_nonblocking(true))?;
        inbox.set_recv_buffer_size(QUEUE_BYTES).and(outbox.set_send_buffer_size(QUEUE_BYTES))?;
        queue.description.route = Some(Route { worker, workers: workers.to_vec() });
        queue.descriptors.push(inbox.into());
        outboxes.push(outbox);
    }
    for queue in queues {
        for outbox in &outboxes {
            queue.descriptors.push(outbox.try_clone()?.into());
        }
    }
    Ok(())
}

impl Route {
    pub fn descriptors(&self) -> usize {
        1 + self.workers.len()
    }
}

impl Relay {
    pub fn new(port: Box<dyn Port>, route: &Route, descriptors: Vec<OwnedFd>) -> io::Result<Relay> {
        let mut sockets = descriptors.into_iter().map(Socket::from);
        let socket = sockets.next().ok_or(io::ErrorKind::InvalidInput)?;
        let poll = Poll::new()?;
        for descriptor in [port.descriptor(), socket.as_raw_fd()] {
            poll.registry().register(&mut SourceFd(&descriptor), Token(0), Interest::READABLE)?;
        }
        let outbox = |(&worker, socket)| Outbox { worker, socket, parcel: Vec::new(), frames: 0 };
        Ok(Relay {
            port,
            worker: route.worker,
            both: (poll, Events::with_capacity(2)),
            inbox: Inbox { socket, parcel: vec![0; LONGEST_PARCEL].into(), unread: 0..0 },
            outboxes: route.workers.iter().zip(sockets).map(outbox).collect(),
            dropped: 0,
        })
    }
}

impl Port for Relay {
    fn descriptor(&self) -> RawFd {
        self.both.0.as_raw_fd()
    }

    fn abilities(&self) -> Abilities {
        self.port.abilities()
    }

    fn receive(&mut self, budget: usize, deliver: &mut dyn FnMut(&mut [u8], Offload)) -> usize {
        // Readies the descriptor for its next edge.
        let _ = self.both.0.poll(&mut self.both.1, Some(Duration::ZERO));
        // At most half at first, so that a full inbox cannot starve the other workers of their frames.
        let mut taken = self.inbox.receive(budget / 2, deliver);
        taken += self.port.receive(budget - taken, &mut |frame, offload| {
            let owner = worker_of(frame);
            if owner == Some(self.worker) {
                deliver(frame, offload);
            } else if let Some(outbox) = self.outboxes.iter_mut().find(|outbox| Some(outbox.worker) == owner) {
                self.dropped += outbox.push(frame, offload);
            }
        });
        self.dropped += self.outboxes.iter_mut().map(Outbox::send).sum::<u64>();
        taken + self.inbox.receive(budget - taken, deliver)
    }

    fn send(&mut self, parts: &[&[u8]], offload: Offload) -> bool {
        self.port.send(parts, offload)
    }

    fn flush(&mut self) {
        self.port.flush();
    }

    fn has_backlog(&self) -> bool {
        self.port.has_backlog()
    }

    fn take_statistics(&mut self) -> Statistics {
        let mut statistics = self.port.take_statistics();
        statistics.dropped_in += std::mem::take(&mut self.dropped);
        statistics
    }
}

impl Inbox {
    fn receive(&mut self, budget: usize, deliver: &mut dyn FnMut(&mut [u8], Offload)) -> usize {
        let mut taken = 0;
        while taken < budget {
            if self.unread.is_empty() {
                let Ok(length @ 1..) = self.socket.read(&mut self.parcel) else { break };
                self.unread = 0..length;
            }
            let frame = self.parcel[self.unread.clone()]
                .split_first_chunk_mut()
                .and_then(|(length, rest)| rest.get_mut(..u16::from_ne_bytes(*length).into()));
            match frame {
                Some(frame) => {
                    self.unread.start += LENGTH + frame.len();
                    deliver(frame, Offload::default());
                }
                None => self.unread = 0..0,
            }
            taken += 1;
        }
        taken
    }
}

impl Outbox {
    /// Returns how many frames were lost, as does `send`.
    fn push(&mut self, frame: &mut [u8], offload: Offload) -> u64 {
        if LENGTH + frame.len() > LONGEST_PARCEL {
            return 1;
        }
        if let Checksum::Partial { start, offset } = offload.checksum {
            complete_checksum(frame, start.into(), offset.into());
        }
        let lost = if self.parcel.len() + LENGTH + frame.len() > LONGEST_PARCEL { self.send() } else { 0 };
        self.parcel.extend((frame.len() as u16).to_ne_bytes());
        self.parcel.extend_from_slice(frame);
        self.frames += 1;
        lost
    }

    /// A worker that does not keep up loses frames, as a full port does.
    fn send(&mut self) -> u64 {
        let frames = std::mem::take(&mut self.frames);
        let is_lost = frames > 0 && self.socket.send(&self.parcel).is_err();
        self.parcel.clear();
        if is_lost { frames } else { 0 }
    }
}
