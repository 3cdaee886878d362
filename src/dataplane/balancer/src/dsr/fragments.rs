//! Only a packet's first fragment has its ports. The others follow it, and wait for it if they came earlier.

use std::collections::VecDeque;

use margay_port::hook::MAX_REPLY;
use margay_wire::frame::Layout;

use super::Dsr;
use super::directory::Slot;
use super::table::{Entry, Key, LONGEST_LIFE, Stage};

/// Short, because a busy sender soon uses an identity again.
const SECONDS: u32 = 2;
/// More than the fragments of the largest packet.
const MAX_STRAYS: usize = 128;

/// Interfaces steer fragments by their addresses alone, so the first comes to the worker that holds the others.
#[derive(Default)]
pub struct Strays(VecDeque<Stray>);

struct Stray {
    packet: Key,
    came: u64,
    frame: Vec<u8>,
}

impl Dsr {
    pub(super) fn note_first_fragment(&mut self, frame: &[u8], layout: &Layout, backend: Slot) {
        let packet = self.packet_key(frame, layout);
        let entry = Entry { backend, stage: Stage::Unconnected, seconds_left: SECONDS };
        self.memory.fragments().store(packet, entry, LONGEST_LIFE);
        for mut stray in std::mem::take(&mut self.strays.0) {
            if stray.came + u64::from(SECONDS) <= self.memory.clock() {
                self.tally.dropped += 1;
            } else if stray.packet != packet {
                self.strays.0.push_back(stray);
            } else if self.redirect(&mut stray.frame, backend) {
                self.replies.push(|out| {
                    out.get_mut(..stray.frame.len())?.copy_from_slice(&stray.frame);
                    Some(stray.frame.len())
                });
            }
        }
    }

    pub(super) fn follow_fragment(&mut self, frame: &[u8], layout: &Layout) -> Option<Slot> {
        let packet = self.packet_key(frame, layout);
        if let Some(entry) = self.memory.fragments().get(packet) {
            return Some(entry.backend);
        }
        if frame.len() > MAX_REPLY {
            self.tally.dropped += 1;
            return None;
        }
        if self.strays.0.len() == MAX_STRAYS {
            self.strays.0.pop_front();
            self.tally.dropped += 1;
        }
        self.strays.0.push_back(Stray { packet, came: self.memory.clock(), frame: frame.to_vec() });
        None
    }

    fn packet_key(&self, frame: &[u8], layout: &Layout) -> Key {
        let addresses = layout.path().map(|path| path.addresses);
        self.memory.key((layout.link.tags.key(), addresses, layout.fragment_identity(frame)))
    }
}
