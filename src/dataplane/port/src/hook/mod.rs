//! The early hook: handlers that judge a frame before any stack sees it. `docs/early-hook.md` describes them.

mod blocks;
mod networks;
mod quic;
mod replies;
mod responder;
mod tap;
#[cfg(test)]
mod tests;

use margay_model::counters::Counters;
use margay_model::{Config, Now, Side};
use margay_wire::frame::{self, Layout};

use self::blocks::Blocks;
pub use self::networks::Networks;
use self::quic::Quic;
pub use self::replies::{MAX_REPLY, Replies};
use self::responder::{Cookies, Responder};
use self::tap::Tap;
use crate::Offload;

#[derive(Clone, Copy, Debug)]
pub struct Arrival<'a> {
    pub frame: &'a [u8],
    pub layout: &'a Layout,
    /// [`Side::Client`] is the inside.
    pub from: Side,
    pub offload: Offload,
    pub now: Now,
}

impl Arrival<'_> {
    /// A damaged frame gets no reply.
    fn is_intact(&self) -> bool {
        !self.offload.needs_verifying() || frame::checksum_holds(self.frame, self.layout)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// On to the next handler, and then the stack.
    Pass,
    Drop,
    /// The frame ends here, and [`Replies`] has what goes back.
    Respond,
}

pub trait Handler {
    fn frame(&mut self, arrival: &Arrival, replies: &mut Replies) -> Answer;

    /// Follows the frames that one port delivered together.
    fn end_of_batch(&mut self, _replies: &mut Replies) {}

    /// Adds what was counted since the last call.
    fn take_counters(&mut self, counters: &mut Counters);
}

/// One worker's handlers. Those that are switched off cost nothing.
pub struct Hooks {
    tap: Tap,
    handlers: Vec<Box<dyn Handler>>,
    cookies: Cookies,
    /// Of handlers that a reload replaced.
    unreported: Counters,
}

impl Hooks {
    /// `key` must be random, and the same in every worker: one connection's frames may reach several.
    pub fn new(config: &Config, key: [u8; 16]) -> Hooks {
        let (tap, unreported) = (Tap::default(), Counters::default());
        let mut hooks = Hooks { tap, handlers: Vec::new(), cookies: Cookies::new(key), unreported };
        hooks.configure(config);
        hooks
    }

    pub fn configure(&mut self, config: &Config) {
        self.handlers.drain(..).for_each(|mut handler| handler.take_counters(&mut self.unreported));
        self.tap.configure(&config.bridge.tap);
        if !config.bridge.blocked.is_empty() {
            self.handlers.push(Box::new(Blocks::new(config, self.cookies)));
        }
        if !config.responder.listen.is_empty() {
            self.handlers.push(Box::new(Responder::new(&config.responder, self.cookies)));
        }
        self.handlers.push(Box::new(Quic::new(config.bridge.quic)));
    }

    /// The first answer that is not [`Answer::Pass`].
    #[inline]
    pub fn frame(&mut self, arrival: &Arrival, replies: &mut Replies) -> Answer {
        self.tap.frame(arrival, replies);
        let mut answers = self.handlers.iter_mut().map(|handler| handler.frame(arrival, replies));
        let answer = answers.find(|&answer| answer != Answer::Pass).unwrap_or(Answer::Pass);
        if answer == Answer::Respond {
            self.tap.sent(&[replies.last()], arrival.now);
        }
        answer
    }

    pub fn end_of_batch(&mut self, replies: &mut Replies) {
        self.handlers.iter_mut().for_each(|handler| handler.end_of_batch(replies));
    }

    /// Shows the tap a frame that the stack made.
    #[inline]
    pub fn sent(&mut self, parts: &[&[u8]], now: Now) {
        self.tap.sent(parts, now);
    }

    /// Whole pcapng blocks of the tap, in order. Each batch fits one message to the recorder.
    pub fn take_captured(&mut self) -> Vec<Vec<u8>> {
        self.tap.take_batches()
    }

    /// How many batches [`Hooks::take_captured`] would give. All but the last are full.
    pub fn captured_batches(&self) -> usize {
        self.tap.batch_count()
    }

    /// What was counted since the last call.
    pub fn take_counters(&mut self) -> Counters {
        let mut counters = std::mem::take(&mut self.unreported);
        self.tap.take_counters(&mut counters);
        self.handlers.iter_mut().for_each(|handler| handler.take_counters(&mut counters));
        counters.counts.retain(|_, count| *count > 0);
        counters
    }
}
