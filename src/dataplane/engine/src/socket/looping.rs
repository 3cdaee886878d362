//! The engine's side of the inline loops: giving them their turns, and running the flows that they concern.

use std::io;
use std::time::Instant;

use margay_model::Now;

use super::Engine;
use crate::outputs::LoopPorts;

impl Engine {
    /// Call [`Engine::detach_loops`] before the ports are made.
    pub fn attach_loops(&mut self, ports: LoopPorts) -> io::Result<()> {
        self.services.loops.attach(ports, &self.network.registry)
    }

    pub fn detach_loops(&mut self) {
        self.services.loops.detach();
    }

    pub(super) fn receive_from_loops(&mut self, now: Now) {
        if self.services.loops.is_empty() {
            return;
        }
        // The worker may have slept or been busy since `now`, which must not shorten a round trip.
        self.services.loops.receive(Instant::now());
        while let Some(flow) = self.services.loops.next_ready() {
            self.run_if_open(flow, now, |_, _| {});
        }
    }

    /// Sends what the flows have written. Returns when the loops are next due, as seen from `now`.
    pub(super) fn flush_loops(&mut self, now: Now) -> Option<Instant> {
        if self.services.loops.is_empty() {
            return None;
        }
        let later = Instant::now();
        self.services.loops.flush(later).map(|due| now.instant + (due - later))
    }
}
