//! The life of one passage: on the wire, then perhaps released or stopped.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use margay_model::{Side, Sides};
use margay_tcp::{Chunk, Pool, Read};
use margay_wire::frame::Path;
use margay_wire::tcp::Header;

use super::conversation::{Conversation, Turn};
use super::{Returned, Verdict};

/// How long a closed passage tries to get its last ACK or its resets across.
const LINGER: Duration = Duration::from_secs(1);
const FULL_PORT_WAIT: Duration = Duration::from_millis(1);

pub struct Crossing {
    stage: Stage,
    streams: Sides<Stream>,
    /// Those that the IPS is still owed.
    resets: Sides<Option<(Path, Header)>>,
    is_closed: bool,
    forget_at: Option<Instant>,
    has_news: bool,
    is_tainted: bool,
}

enum Stage {
    OnWire(Box<Conversation>),
    Released(Sides<VecDeque<Chunk>>),
    Stopped(Verdict),
}

#[derive(Default)]
struct Stream {
    outstanding: u64,
    has_ended: bool,
    end_read: bool,
}

pub enum Next {
    At(Option<Instant>),
    Forget,
}

impl Crossing {
    pub fn new(conversation: Conversation) -> Crossing {
        Crossing {
            stage: Stage::OnWire(Box::new(conversation)),
            streams: Sides::default(),
            resets: Sides::default(),
            is_closed: false,
            forget_at: None,
            has_news: false,
            is_tainted: false,
        }
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.stage, Stage::Stopped(_))
    }

    pub fn verdict(&self) -> Option<Verdict> {
        if let Stage::Stopped(verdict) = self.stage { Some(verdict) } else { None }
    }

    pub fn is_released(&self) -> bool {
        matches!(self.stage, Stage::Released(_))
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether the IPS may still hold the tuple against a later flow.
    pub fn is_tainted(&self) -> bool {
        self.is_tainted
    }

    pub fn outstanding(&self, from: Side) -> u64 {
        self.streams[from].outstanding
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub fn write(&mut self, from: Side, bytes: &[u8], pool: &mut Pool) {
        match &mut self.stage {
            _ if self.streams[from].has_ended => return,
            Stage::OnWire(conversation) => conversation.sockets[from].write(bytes, pool),
            Stage::Released(queues) => {
                pool.append(&mut queues[from], bytes);
                self.has_news = true;
            }
            Stage::Stopped(_) => return,
        }
        self.streams[from].outstanding += bytes.len() as u64;
    }

    pub fn end(&mut self, from: Side) {
        self.streams[from].has_ended = true;
        match &mut self.stage {
            Stage::OnWire(conversation) => conversation.sockets[from].shut(),
            Stage::Released(_) => self.has_news = true,
            Stage::Stopped(_) => {}
        }
    }

    pub fn read(&mut self, from: Side, pool: &mut Pool) -> Returned {
        let stream = &mut self.streams[from];
        let (chunk, has_ended) = match &mut self.stage {
            Stage::OnWire(conversation) => match conversation.sockets[from.other()].read(pool) {
                Read::Data(chunk) => (Some(chunk), false),
                _ => (None, conversation.has_ended(from)),
            },
            Stage::Released(queues) => (queues[from].pop_front(), stream.has_ended),
            Stage::Stopped(verdict) => return Returned::Stopped(*verdict),
        };
        match chunk {
            Some(chunk) => {
                stream.outstanding -= chunk.len() as u64;
                Returned::Data(chunk)
            }
            None if has_ended && !std::mem::replace(&mut stream.end_read, true) => Returned::End,
            None => Returned::Nothing,
        }
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        match &self.stage {
            Stage::OnWire(conversation) if Side::BOTH.iter().all(|&from| conversation.has_ended(from)) => {}
            Stage::OnWire(conversation) => {
                // The flow may have given up on a drop before we did.
                let is_suspect = conversation.awaits_anything();
                self.leave_wire(Stage::Released(Sides::default()));
                self.is_tainted = is_suspect;
            }
            _ => self.stage = Stage::Released(Sides::default()),
        }
    }

    pub fn receive(&mut self, port: Side, header: &Header, payload: &[u8], now: Instant, pool: &mut Pool) {
        let Stage::OnWire(conversation) = &mut self.stage else { return };
        let before = conversation.sockets[port].counts().received;
        match conversation.receive(port, header, payload, now, pool) {
            Ok(()) => self.has_news |= conversation.sockets[port].counts().received > before,
            Err(verdict) => self.leave_wire(Stage::Stopped(verdict)),
        }
    }

    /// `answered` is the last heartbeat that came back.
    pub fn lose_ips(&mut self, fails_open: bool, answered: u64, pool: &mut Pool) {
        let Stage::OnWire(conversation) = &mut self.stage else { return };
        if Side::BOTH.iter().all(|&from| conversation.has_ended(from)) {
            // The IPS has passed all there is.
            return;
        }
        let stage = if !fails_open {
            Stage::Stopped(Verdict::Down)
        } else if conversation.is_withheld(answered) {
            Stage::Stopped(Verdict::Drop)
        } else {
            let [client, origin] = Side::BOTH.map(|from| conversation.release(from, pool));
            Stage::Released(Sides { client, origin })
        };
        self.leave_wire(stage);
    }

    pub fn attend(&mut self, turn: &mut Turn<'_, '_>) -> Next {
        let (mut due, mut is_over) = (None, true);
        if let Stage::OnWire(conversation) = &mut self.stage {
            match conversation.attend(turn) {
                Ok(next) => (due, is_over) = (next, conversation.is_over()),
                Err(verdict) => self.leave_wire(Stage::Stopped(verdict)),
            }
        }
        for side in Side::BOTH {
            let reset = &mut self.resets[side];
            reset.take_if(|(path, header)| turn.wire.send_tcp((side, path), header, &[], 0, turn.transmit));
            if reset.is_some() && turn.now < *self.forget_at.get_or_insert(turn.now + LINGER) {
                (due, is_over) = (Some(turn.now + FULL_PORT_WAIT), false);
            }
        }
        if !self.is_closed {
            return Next::At(due);
        }
        match *self.forget_at.get_or_insert(turn.now + LINGER) {
            forget_at if is_over || turn.now >= forget_at => Next::Forget,
            forget_at => Next::At(Some(due.map_or(forget_at, |due| due.min(forget_at)))),
        }
    }

    /// The IPS is told, so that it frees the flow, even if it seems dead.
    fn leave_wire(&mut self, stage: Stage) {
        if let Stage::OnWire(conversation) = std::mem::replace(&mut self.stage, stage) {
            let [client, origin] = Side::BOTH.map(|from| Some(conversation.reset(from)));
            (self.resets, self.has_news, self.is_tainted) = (Sides { client, origin }, true, true);
        }
    }
}
