//! Relaying from a backend that speaks no TLS.

use margay_model::{Side, Sides};
use margay_tls::record::MAX_PLAINTEXT;

use super::{Relaying, Stop};
use crate::Plaintext;
use crate::turn::Turn;

impl Relaying {
    /// Such a leg has no close_notify: the end of its stream stands for one, in both directions.
    pub(super) fn has_plain_leg(&self) -> bool {
        let Sides { client, origin } = &self.legs;
        client.channel.is_plain() || origin.channel.is_plain()
    }

    /// All the records of one read go out in one write.
    pub(super) fn forward_plain(&mut self, turn: &mut Turn<'_>, from: Side, plaintext: &[u8]) -> Result<(), Stop> {
        let sink = &mut self.legs[from.other()].channel;
        let mut sealed = std::mem::take(&mut turn.shared.sealed);
        let result = plaintext.chunks(MAX_PLAINTEXT).try_for_each(|fragment| {
            turn.driver.observe(Plaintext::Data(from, fragment));
            let Some(detour) = &mut self.detour else { return sink.seal(fragment, &mut sealed) };
            detour.divert(turn, from, fragment);
            Ok(())
        });
        turn.send(from.other(), &sealed);
        sealed.clear();
        turn.shared.sealed = sealed;
        turn.carried(from, plaintext.len());
        if !plaintext.is_empty() && self.detour.is_none() {
            self.closure.data_passed();
        }
        result.map_err(Stop::Unwritable)
    }
}
