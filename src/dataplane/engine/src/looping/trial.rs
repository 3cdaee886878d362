//! The test flow: a request, a reply and a close, each of which must come back unchanged.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Instant;

use margay_model::{Side, Sides};
use margay_monitor::inline::{self, Passage, Returned, Verdict};
use slab::Slab;

use super::Loops;
use super::member::Member;

/// No flow's: a handle's serial is never 0.
pub const OWNER: u64 = 0;
const MAX_TRIALS: usize = 16;
const CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const ORIGIN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 2)), 80);
const FIRST_CLIENT_PORT: u16 = 49152;

type Outcome = Result<(), String>;

#[derive(Default)]
pub struct Trials {
    running: Vec<Trial>,
    finished: Vec<(u64, Outcome)>,
    started: u16,
}

struct Trial {
    request: u64,
    member: usize,
    passage: Passage,
    /// What each side has yet to get back.
    awaited: Sides<Vec<u8>>,
    has_ended: Sides<bool>,
}

impl Loops {
    /// False if there is no such loop. Otherwise [`Loops::take_test_results`] answers.
    pub fn test(&mut self, request: u64, name: &str, marker: &str, now: Instant) -> bool {
        let Some(key) = self.find(name) else { return false };
        if let Err(why) = self.trials.start(request, key, &mut self.members[key], marker, now) {
            self.trials.finished.push((request, Err(why)));
        }
        true
    }

    /// Each with its request.
    pub fn take_test_results(&mut self) -> Vec<(u64, Outcome)> {
        std::mem::take(&mut self.trials.finished)
    }
}

impl Trials {
    fn start(&mut self, request: u64, key: usize, member: &mut Member, marker: &str, now: Instant) -> Outcome {
        if let Some(why) = member.why_down() {
            return Err(why.to_owned());
        }
        if self.running.len() >= MAX_TRIALS {
            return Err("too many test flows are under way".to_owned());
        }
        self.started = self.started.wrapping_add(1);
        let client = SocketAddr::new(CLIENT, FIRST_CLIENT_PORT | self.started);
        let passage = member.inline.open(client, ORIGIN, OWNER, now).map_err(|_| "the loop has no room for a flow")?;
        member.users += 1;
        let ask = format!("GET /{marker} HTTP/1.1\r\nHost: {}\r\nUser-Agent: Margay\r\n\r\n", ORIGIN.ip());
        let head = format!("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {}", marker.len());
        member.inline.write(passage, Side::Client, ask.as_bytes());
        let awaited = Sides { client: ask.into_bytes(), origin: format!("{head}\r\n\r\n{marker}").into_bytes() };
        self.running.push(Trial { request, member: key, passage, awaited, has_ended: Sides::default() });
        Ok(())
    }

    /// The loop's own hold time and heartbeat bound each trial.
    pub fn advance(&mut self, members: &mut Slab<Member>) {
        self.running.retain_mut(|trial| {
            let member = &mut members[trial.member];
            let outcome = Side::BOTH.into_iter().try_for_each(|from| trial.follow(&mut member.inline, from));
            let goes_on = outcome.is_ok() && !(trial.has_ended.client && trial.has_ended.origin);
            if !goes_on {
                member.inline.close(trial.passage);
                member.users -= 1;
                self.finished.push((trial.request, outcome.map_err(str::to_owned)));
            }
            goes_on
        });
    }
}

impl Trial {
    fn follow(&mut self, inline: &mut inline::Loop, from: Side) -> Result<(), &'static str> {
        const DIED: &str = "the IPS died while the test flow crossed it";
        if inline.is_released(self.passage) {
            return Err(DIED);
        }
        loop {
            match inline.read(self.passage, from) {
                Returned::Nothing => return Ok(()),
                Returned::Data(chunk) if self.awaited[from].starts_with(chunk.bytes()) => {
                    self.awaited[from].drain(..chunk.len());
                    match from {
                        _ if !self.awaited[from].is_empty() => {}
                        Side::Client => inline.write(self.passage, Side::Origin, &self.awaited.origin),
                        Side::Origin => Side::BOTH.into_iter().for_each(|side| inline.end(self.passage, side)),
                    }
                }
                Returned::End if self.awaited.origin.is_empty() => self.has_ended[from] = true,
                Returned::Data(_) | Returned::End => return Err("the IPS changed the test flow"),
                Returned::Stopped(Verdict::Drop) => return Err("the IPS dropped the test flow"),
                Returned::Stopped(Verdict::Reset) => return Err("the IPS reset the test flow"),
                Returned::Stopped(Verdict::Down) => return Err(DIED),
            }
        }
    }
}
