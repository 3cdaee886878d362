//! What the leader says by ARP and neighbour discovery: it announces our addresses, asks whether anyone else has
//! them, and asks where the backends are.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use margay_port::hook::Replies;
use margay_wire::frame::neighbour::{self, Claim};
use margay_wire::frame::{Layout, Mac, Tags};

use super::Conflict;
use super::directory::Slot;
use super::memory::Memory;
use super::plan::{Plan, Question};

const ANNOUNCEMENTS: u32 = 3;
/// Between announcements, and between questions for a backend that has never answered.
const SOON: Duration = Duration::from_secs(1);
const ROUTINELY: Duration = Duration::from_secs(5);
/// Three questions without an answer.
const CONFLICT_LASTS: Duration = Duration::from_secs(15);
const MAX_RIVALS: usize = 64;
const FRAMES_PER_BEAT: usize = 512;

#[derive(Default)]
pub struct Neighbours {
    errands: HashMap<Errand, Turn>,
    rivals: Vec<Rival>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Errand {
    Announce(Tags, IpAddr),
    /// A rival answers only whoever asks, so the box has to ask too.
    FindRival(Question),
    FindBackend(Question, Slot),
}

#[derive(Clone, Copy)]
struct Turn {
    due: Instant,
    done: u32,
}

struct Rival {
    tags: Tags,
    claim: Claim,
    heard: Instant,
}

impl Neighbours {
    pub fn configure(&mut self, plan: &Plan, mac: Mac, now: Instant) {
        let own = plan.addresses.iter().flat_map(|own| {
            let question = Question::new(own.tags, None, own.address, mac);
            [Errand::Announce(own.tags, own.address), Errand::FindRival(question)]
        });
        let backends = plan.searches.iter().map(|&(question, slot)| Errand::FindBackend(question, slot));
        let turn = |errand| self.errands.get(&errand).copied().unwrap_or(Turn { due: now, done: 0 });
        self.errands = own.chain(backends).map(|errand| (errand, turn(errand))).collect();
    }

    pub fn speak(&mut self, mac: Mac, memory: &Memory, now: Instant, replies: &mut Replies) {
        let is_over =
            |errand: &Errand, turn: &Turn| matches!(errand, Errand::Announce(..)) && turn.done >= ANNOUNCEMENTS;
        let due = self.errands.iter_mut().filter(|(errand, turn)| turn.due <= now && !is_over(errand, turn));
        for (errand, turn) in due.take(FRAMES_PER_BEAT) {
            replies.push(|out| match *errand {
                Errand::Announce(tags, address) => Some(Claim { address, mac }.announce(tags, out)),
                Errand::FindRival(question) | Errand::FindBackend(question, _) => {
                    Some(neighbour::ask(mac, question.tags, question.addresses, out))
                }
            });
            let pause = match *errand {
                Errand::Announce(..) => SOON,
                Errand::FindBackend(_, slot) if memory.directory().mac(slot).is_none() => SOON,
                Errand::FindRival(_) | Errand::FindBackend(..) => ROUTINELY,
            };
            *turn = Turn { due: now + pause, done: turn.done.saturating_add(1) };
        }
    }

    pub fn note_rival(&mut self, frame: &[u8], layout: &Layout, plan: &Plan, now: Instant) {
        let Some(claim) = Claim::parse(frame, layout) else { return };
        let Some(own) = plan.own(layout.link.tags, claim.address) else { return };
        self.rivals.retain(|rival| rival.lasts(now));
        if let Some(rival) = self.rivals.iter_mut().find(|rival| rival.claim == claim && rival.tags == own.tags) {
            rival.heard = now;
        } else if self.rivals.len() < MAX_RIVALS {
            self.rivals.push(Rival { tags: own.tags, claim, heard: now });
        }
    }

    pub fn conflicts(&self, plan: &Plan, now: Instant) -> Vec<Conflict> {
        let conflict = |&Rival { tags, claim: Claim { address, mac }, .. }: &Rival| {
            Some(Conflict { virtual_server: plan.own(tags, address)?.virtual_server.clone(), address, mac })
        };
        self.rivals.iter().filter(|rival| rival.lasts(now)).filter_map(conflict).collect()
    }
}

impl Rival {
    fn lasts(&self, now: Instant) -> bool {
        now < self.heard + CONFLICT_LASTS
    }
}
