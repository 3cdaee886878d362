//! How long one direction has been kept waiting, measured against the heartbeat.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::heartbeat::Heartbeat;

/// Places in a stream, where the handshake and the FIN each take one.
#[derive(Clone, Copy)]
pub struct Places {
    pub written: u64,
    pub sent: u64,
    pub returned: u64,
}

#[derive(Default)]
pub struct Progress {
    sent: u64,
    returned: u64,
    /// For what has not returned: the heartbeat that it first followed, and its end.
    marks: VecDeque<(u64, u64)>,
    /// On the clock of [`Heartbeat::lived`].
    waits_since: Option<Duration>,
}

impl Progress {
    /// `is_excused`: it is the reader that holds things up.
    pub fn note(&mut self, places: Places, is_excused: bool, heartbeat: &Heartbeat, now: Instant) {
        if places.sent > self.sent {
            self.marks.pop_back_if(|(beat, _)| *beat == heartbeat.latest());
            self.marks.push_back((heartbeat.latest(), places.sent));
        }
        while self.marks.pop_front_if(|(_, end)| *end <= places.returned).is_some() {}
        // All that precedes the last answer has one fate, so one mark will do.
        while self.marks.get(1).is_some_and(|(beat, _)| *beat < heartbeat.answered()) {
            self.marks.pop_front();
        }
        if places.returned >= places.written || is_excused {
            self.waits_since = None;
        } else if places.returned > self.returned || self.waits_since.is_none() {
            self.waits_since = Some(heartbeat.lived_at(now));
        }
        (self.sent, self.returned) = (places.sent, places.returned);
    }

    /// How long a live IPS has let nothing through. None if nothing is awaited.
    pub fn waited(&self, heartbeat: &Heartbeat) -> Option<Duration> {
        self.waits_since.map(|since| heartbeat.lived().saturating_sub(since))
    }

    /// Whether the heartbeat numbered `answered` overtook something that is still missing.
    pub fn is_withheld(&self, returned: u64, answered: u64) -> bool {
        self.marks.iter().any(|&(beat, end)| end > returned && beat < answered)
    }
}
