//! Relaying on legs whose records the kernel seals or opens. Each direction is handed over by itself, as soon as it
//! is between two records, and stays with our own record layer if the kernel declines.

use margay_model::counters::Counter;
use margay_model::{Side, Sides};
use margay_tls::Alert;
use margay_tls::record::{Content, Half, RecordError};

use super::{Relaying, Stop};
use crate::Handover;
use crate::phase::Phase;
use crate::turn::Turn;

/// The halves that are still to be offered to the kernel: the sealing one, then the opening one.
pub struct Offers(Sides<[bool; 2]>);

impl Offers {
    pub fn new(is_wanted: bool) -> Offers {
        Offers(Sides { client: [is_wanted; 2], origin: [is_wanted; 2] })
    }
}

impl Relaying {
    /// Call it only when all that was read has been handled.
    pub(super) fn offer_keys(mut phase: Phase, turn: &mut Turn<'_>) -> Phase {
        if let Phase::Relaying(relaying) = &mut phase {
            relaying.make_offers(turn);
        }
        phase
    }

    fn make_offers(&mut self, turn: &mut Turn<'_>) {
        for side in Side::BOTH {
            // Linux takes no keys for a connection that is closing, and little would be gained.
            if self.offers.0[side] == [false; 2] || self.has_stopped(side) || self.has_stopped(side.other()) {
                continue;
            }
            let leg = &mut self.legs[side];
            for (is_due, half) in self.offers.0[side].iter_mut().zip([Half::Sealing, Half::Opening]) {
                if !*is_due || (half == Half::Opening && !leg.partial.is_empty()) {
                    continue;
                }
                let Some(keys) = leg.channel.export(half) else { continue };
                match turn.driver.hand_over(side, half, &keys) {
                    Handover::Later => continue,
                    Handover::NoKernel => {}
                    Handover::Refused => turn.count(Counter::KernelTlsFallbacks),
                    Handover::Taken => {
                        leg.channel.leave_to_kernel(half);
                        turn.count(Counter::KernelTlsSessions);
                    }
                }
                *is_due = false;
            }
        }
    }

    pub(super) fn opened(mut self: Box<Self>, turn: &mut Turn<'_>, from: Side, kind: u8, content: &[u8]) -> Phase {
        let stop = match self.legs[from].channel.interpret(kind, content) {
            Ok(Content::Data(_)) => {
                if from == Side::Client && turn.record().bytes.client == 0 {
                    turn.shared.lessons.note_acceptance(&turn.facts.record, turn.now);
                }
                self.forward_plain(turn, from, content).err()
            }
            Ok(Content::Ticket | Content::Nothing) => None,
            Ok(Content::CloseNotify) => Some(Stop::CloseNotify),
            Ok(Content::Fatal(alert)) => Some(Stop::Fatal(alert)),
            Err(error) => Some(Stop::Unreadable(error)),
        };
        self.go_on(turn, from, stop)
    }

    pub(super) fn not_opened(self: Box<Self>, turn: &mut Turn<'_>, from: Side) -> Phase {
        let error = RecordError::Bad(Alert::BAD_RECORD_MAC, "a record that the kernel could not open");
        // Whatever follows close_notify is to be ignored, but the kernel will read no further.
        let stop = if self.has_stopped(from) { Stop::EndOfStream } else { Stop::Unreadable(error) };
        self.stop(turn, from, stop)
    }

    /// What must end the flow, if a key in the kernel has to be replaced before it seals more.
    pub(super) fn spent_key(&self) -> Option<Stop> {
        let why = Side::BOTH.into_iter().find_map(|side| self.legs[side].channel.why_kernel_key_is_spent())?;
        Some(Stop::Unreadable(RecordError::KeyUpdate(why)))
    }
}
