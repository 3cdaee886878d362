//! Relaying through an inline loop: only what has come back is sealed, and each side's ends wait behind its data.

use margay_model::{Reason, Side, Sides};
use margay_tls::record::MAX_PLAINTEXT;

use super::{Relaying, Stop};
use crate::phase::Phase;
use crate::turn::Turn;

#[derive(Default)]
pub struct Detour(Sides<Direction>);

#[derive(Default)]
struct Direction {
    /// Bytes handed to the loop, less those that came back.
    away: i64,
    /// At most close_notify or a fault, the end of the stream, and a reset.
    waiting: Vec<Stop>,
    /// The end has come back, so later ones have nothing to wait behind.
    is_over: bool,
}

impl Detour {
    pub fn divert(&mut self, turn: &mut Turn<'_>, from: Side, plaintext: &[u8]) {
        self.0[from].away += plaintext.len() as i64;
        turn.driver.divert(from, plaintext);
    }

    pub fn is_stopping(&self, side: Side) -> bool {
        !self.0[side].waiting.is_empty()
    }

    pub fn is_reset(&self, side: Side) -> bool {
        matches!(self.0[side].waiting.last(), Some(Stop::Reset))
    }

    /// Gives `stop` back if it need not wait.
    pub(super) fn postpone(&mut self, turn: &mut Turn<'_>, from: Side, stop: Stop) -> Option<Stop> {
        let Direction { away, waiting, is_over } = &mut self.0[from];
        // The IPS may judge a request by its orderly end, so that crosses the loop even with nothing ahead of it.
        let is_orderly = matches!(stop, Stop::CloseNotify | Stop::EndOfStream);
        if *is_over || matches!(stop, Stop::Unwritable(_)) || (!is_orderly && *away == 0 && waiting.is_empty()) {
            return Some(stop);
        }
        if waiting.is_empty() {
            turn.driver.divert_end(from);
        }
        waiting.push(stop);
        None
    }
}

impl Relaying {
    pub(super) fn returned(mut self: Box<Self>, turn: &mut Turn<'_>, from: Side, plaintext: &[u8]) -> Phase {
        let Some(detour) = &mut self.detour else { return Phase::Relaying(self) };
        detour.0[from].away -= plaintext.len() as i64;
        let (sink, sealed) = (&mut self.legs[from.other()].channel, &mut turn.shared.sealed);
        let result = plaintext.chunks(MAX_PLAINTEXT).try_for_each(|fragment| sink.seal(fragment, sealed));
        turn.driver.send(from.other(), sealed);
        sealed.clear();
        if let Err(why) = result {
            return self.stop_now(turn, from, Stop::Unwritable(why));
        }
        self.closure.data_passed();
        if self.session_wanted.is_none() {
            turn.wait(|timeouts| timeouts.idle_seconds);
        }
        Phase::Relaying(self)
    }

    pub(super) fn end_returned(mut self: Box<Self>, turn: &mut Turn<'_>, from: Side) -> Phase {
        let Some(detour) = &mut self.detour else { return Phase::Relaying(self) };
        let Direction { waiting, is_over, .. } = &mut detour.0[from];
        if waiting.is_empty() {
            return turn.abort(Reason::IpsReset.because("the IPS ended the stream"));
        }
        *is_over = true;
        for stop in std::mem::take(waiting) {
            self = match self.stop_now(turn, from, stop) {
                Phase::Relaying(relaying) => relaying,
                ended => return ended,
            };
        }
        Phase::Relaying(self)
    }
}
