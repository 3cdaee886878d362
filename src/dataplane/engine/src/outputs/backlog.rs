//! Frames that wait for a port or a socket, end to end in one buffer.

use std::collections::VecDeque;

use margay_port::Offload;

/// Over a tenth of a second of a gigabit port.
const MAX_BYTES: usize = 16 << 20;
/// What an empty backlog keeps of its memory.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Backlog {
    /// Frames lie from `start` to `end`. The rest is kept so that it need not be zeroed again.
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    frames: VecDeque<Waiting>,
}

#[derive(Clone, Copy)]
pub struct Waiting {
    pub length: u32,
    /// How much of it is plaintext.
    pub payload: u32,
    pub offload: Offload,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.frames.len()
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.end - self.start + bytes <= MAX_BYTES
    }

    /// Returns the frame's place, which the caller fills.
    pub fn push(&mut self, frame: Waiting) -> &mut [u8] {
        // Moving no more than has left keeps the cost for each byte constant.
        if self.start > (self.end - self.start).max(KEPT_BYTES) {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let place = self.end..self.end + frame.length as usize;
        self.end = place.end;
        if self.bytes.len() < self.end {
            self.bytes.resize(self.end, 0);
        }
        self.frames.push_back(frame);
        &mut self.bytes[place]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Waiting)> {
        self.frames.iter().scan(self.start, |at, frame| {
            let start = std::mem::replace(at, *at + frame.length as usize);
            Some((&self.bytes[start..*at], *frame))
        })
    }

    /// Removes the first `count` frames, and returns how much plaintext they held.
    pub fn remove(&mut self, count: usize) -> u64 {
        let mut payload = 0;
        for frame in self.frames.drain(..count) {
            self.start += frame.length as usize;
            payload += u64::from(frame.payload);
        }
        if self.frames.is_empty() {
            (self.start, self.end) = (0, 0);
            if self.bytes.len() > KEPT_BYTES {
                *self = Backlog::default();
            }
        }
        payload
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_keep_their_order_and_the_buffer_its_bound() {
        let mut backlog = Backlog::default();
        let frame = Waiting { length: 60_000, payload: 7, offload: Offload::default() };
        let (mut pushed, mut removed) = (0u8, 0u8);
        for _ in 0..20 {
            while backlog.has_room(60_000) {
                backlog.push(frame)[59_999] = pushed;
                pushed = pushed.wrapping_add(1);
            }
            for (bytes, _) in backlog.iter().take(100) {
                assert_eq!(bytes[59_999], removed);
                removed = removed.wrapping_add(1);
            }
            assert_eq!(backlog.remove(100), 700);
            assert!(backlog.bytes.len() <= 2 * MAX_BYTES);
        }
        backlog.remove(backlog.len());
        assert_eq!(backlog.bytes.capacity(), 0);
    }
}
