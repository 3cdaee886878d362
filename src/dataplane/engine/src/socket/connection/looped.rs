//! What comes back from the inline loops, on its way to the other side.

use margay_flow::Input;
use margay_model::{Side, Sides};

use super::{Connection, Surroundings};
use crate::looping::{Back, Chain};
use crate::socket::transport::Transport;

impl Connection {
    /// The loops that the plaintext crosses, if any.
    pub(super) fn chain(&self) -> Option<&Chain> {
        self.wires.chain.as_deref().filter(|chain| chain.diverts())
    }

    pub(super) fn has_room_towards(&self, to: Side) -> bool {
        self.wires.streams[to].as_ref().is_none_or(Transport::has_room)
    }

    /// Gives the flow a verdict, or as much as its peers take. True for a side that was too full to take all.
    pub(super) fn collect(&mut self, around: &mut Surroundings<'_>) -> Sides<bool> {
        let mut is_owed = Sides::default();
        let Some(chain) = self.wires.chain.as_deref_mut().filter(|_| self.flow.ending().is_none()) else {
            return is_owed;
        };
        if let Err(verdict) = chain.check(&mut around.services.loops) {
            self.feed(Input::Abort(verdict), around);
        }
        for from in Side::BOTH {
            while let Some(chain) = self.chain().filter(|_| self.flow.ending().is_none()) {
                if !self.has_room_towards(from.other()) {
                    is_owed[from.other()] = true;
                    break;
                }
                match chain.read(&mut around.services.loops, from) {
                    Some(Back::Data(chunk)) => self.feed(Input::Returned(from, chunk.bytes()), around),
                    Some(Back::End) => self.feed(Input::EndReturned(from), around),
                    None => break,
                }
            }
        }
        is_owed
    }
}
