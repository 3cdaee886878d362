//! Frames for the box itself: ARP, neighbour discovery, pings, and the replies to checks.

use std::time::Instant;

use margay_port::Offload;
use margay_port::hook::Answer;
use margay_wire::frame::neighbour::{Claim, Question};
use margay_wire::frame::{self, Kind, Layout, PROTOCOL_TCP, icmp};

use super::Dsr;

/// A storm of claims must leave room in the mailbox for the checks.
const CLAIMS_PER_SECOND: u32 = 16;

impl Dsr {
    pub(super) fn answer(&mut self, frame: &[u8], layout: &Layout, offload: Offload, now: Instant) {
        let (claim, question) = (Claim::parse(frame, layout), Question::parse(frame, layout));
        if claim.is_some() || question.is_some() {
            if is_intact(frame, layout, offload) {
                claim.into_iter().for_each(|claim| self.hear(claim, frame, layout, now));
                question.into_iter().for_each(|question| self.reply(question, claim, layout));
            }
            return;
        }
        let Kind::Ip { addresses, protocol, .. } = layout.kind else { return };
        if layout.link.destination != self.mac || self.plan.own(layout.link.tags, addresses.destination()).is_none() {
            return;
        }
        let is_check = protocol == PROTOCOL_TCP
            && self.plan.servers.iter().any(|server| {
                server.listen.ip() == addresses.source() && server.source == Some(addresses.destination())
            });
        if !is_intact(frame, layout, offload) {
            self.tally.dropped += 1;
        } else if is_check {
            self.tell_leader(&frame[..layout.end], now);
        } else if self.replies.push(|out| icmp::echo_reply(frame, layout, out)) != Answer::Respond {
            self.tally.dropped += 1;
        }
    }

    fn reply(&mut self, question: Question, asker: Option<Claim>, layout: &Layout) {
        // Two owners that answered each other's announcements would never stop.
        let is_announcement = asker.is_some_and(|asker| asker.address == question.target());
        if !is_announcement && self.plan.own(layout.link.tags, question.target()).is_some() {
            self.replies.push(|out| Some(question.answer(self.mac, out)));
        }
    }

    fn hear(&mut self, claim: Claim, frame: &[u8], layout: &Layout, now: Instant) {
        let tags = layout.link.tags;
        if claim.mac == self.mac {
            return;
        }
        if self.plan.own(tags, claim.address).is_some() {
            let (second, clock) = (self.claims_posted.0, self.memory.clock());
            self.claims_posted = (clock, if second == clock { self.claims_posted.1.saturating_add(1) } else { 1 });
            if self.claims_posted.1 <= CLAIMS_PER_SECOND {
                self.tell_leader(&frame[..layout.end], now);
            }
            return;
        }
        for (question, slot) in &self.plan.searches {
            if question.addresses.destination() == claim.address && question.tags.key() == tags.key() {
                self.memory.directory().set_mac(*slot, claim.mac);
            }
        }
    }

    fn tell_leader(&mut self, frame: &[u8], now: Instant) {
        match &mut self.leader {
            Some(leader) => leader.receive(frame, &self.plan, &self.memory, now, &mut self.replies),
            None => self.tally.dropped += u64::from(!self.memory.mailbox().post(frame)),
        }
    }
}

/// What is forwarded is left for the backend to verify.
pub fn is_intact(frame: &[u8], layout: &Layout, offload: Offload) -> bool {
    layout.kind == Kind::NotIp || !offload.needs_verifying() || frame::checksum_holds(frame, layout)
}
