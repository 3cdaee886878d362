//! How far away the peer is, and the patience and caution that follow from it.

use crate::units::{MILLISECOND, Micros, Offset, SECOND};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Internet,
    /// The peer is a socket of ours, across a short wire that is ours alone.
    Local,
}

impl Reach {
    /// The longest that the peer is taken to delay an ACK.
    pub fn ack_delay(self) -> Micros {
        self.pick(200 * MILLISECOND, 4 * MILLISECOND)
    }

    /// The least by which a timeout exceeds the round trip. For the Internet, as in Linux.
    pub fn timeout_margin(self) -> Micros {
        self.pick(200 * MILLISECOND, 25 * MILLISECOND)
    }

    /// Before the round trip is known.
    pub fn initial_timeout(self) -> Micros {
        self.pick(SECOND, 25 * MILLISECOND)
    }

    /// Doubling stops here.
    pub fn longest_timeout(self) -> Micros {
        self.pick(60 * SECOND, 100 * MILLISECOND)
    }

    /// The congestion window at first and after a pause. For the Internet, RFC 6928.
    pub fn initial_segments(self) -> f32 {
        self.pick(10.0, 128.0)
    }

    /// A loss cuts the window no further. Locally, enough for the next loss to be seen without a timer.
    pub fn least_segments(self) -> f32 {
        self.pick(2.0, 32.0)
    }

    /// The receive window, until the reader shows that it needs more.
    pub fn initial_window(self) -> Offset {
        self.pick(256 << 10, 1 << 20)
    }

    fn pick<T>(self, internet: T, local: T) -> T {
        if self == Reach::Local { local } else { internet }
    }
}
