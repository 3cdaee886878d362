//! One certificate's staple, and when to ask for the next. Times are seconds since 1970.

use margay_tls::lookup::staple::Standing;

/// However long a response lasts, a revocation is noticed within this.
const LONGEST_WAIT: i64 = 3600;
const LONGEST_RETRY: i64 = 300;
/// The fetcher gives up sooner. This is for an answer that was lost.
const PATIENCE: i64 = 120;
/// A staple is withdrawn this early, since handing the news to nginx takes a moment.
const MARGIN: i64 = 2;

#[derive(Default)]
pub struct Renewal {
    held: Option<Held>,
    /// From when, and for how long, nothing is asked.
    pause: (i64, i64),
    is_asking: bool,
    failures: u32,
    error: Option<String>,
}

struct Held {
    response: Vec<u8>,
    since: i64,
    until: i64,
}

impl Renewal {
    /// A stored response serves at once, and is renewed at once.
    pub fn recalling(stored: Option<(Vec<u8>, Standing)>, now: i64) -> Renewal {
        let held = match stored {
            Some((response, Standing::GoodUntil(until))) => Some(Held { response, since: now, until }),
            _ => None,
        };
        Renewal { held, ..Renewal::default() }
    }

    /// The response, and until when it is good.
    pub fn held(&self) -> Option<(&[u8], i64)> {
        self.held.as_ref().map(|held| (&held.response[..], held.until))
    }

    pub fn hurry(&mut self) {
        if self.is_asking || self.error.is_some() {
            self.pause = (0, 0);
        }
    }

    pub fn start_if_due(&mut self, now: i64) -> bool {
        let (since, length) = self.pause;
        // A time before the pause means that the clock was set back.
        let is_due = !(since..since + length).contains(&now);
        if is_due {
            (self.pause, self.is_asking) = ((now, PATIENCE), true);
        }
        is_due
    }

    /// Whether the staple has changed.
    pub fn finish(&mut self, result: Result<(Vec<u8>, Standing), String>, now: i64) -> bool {
        self.is_asking = false;
        match result {
            Ok((response, Standing::GoodUntil(until))) if now + MARGIN < until => {
                (self.pause, self.failures, self.error) = ((now, ((until - now) / 2).min(LONGEST_WAIT)), 0, None);
                // A responder's caches may hand out an older answer after a newer one.
                let is_better = self.held.as_ref().is_none_or(|held| held.until < until);
                if is_better {
                    self.held = Some(Held { response, since: now, until });
                }
                is_better
            }
            Ok((_, Standing::GoodUntil(_))) => self.fail("the answer is about to run out".into(), now),
            Ok((_, Standing::Revoked)) => {
                self.fail("its CA has revoked it".into(), now);
                self.held.take().is_some()
            }
            Err(why) => self.fail(why, now),
        }
    }

    /// Whether the staple has just been withdrawn.
    pub fn expire(&mut self, now: i64) -> bool {
        self.held.take_if(|held| held.until <= now + MARGIN).is_some()
    }

    /// A failure is no cause for alarm while the staple has half of its time left.
    pub fn complaint(&self, now: i64) -> Option<String> {
        let error = self.error.as_ref()?;
        match &self.held {
            None => Some(format!("nothing is stapled: {error}")),
            Some(held) if now >= held.since.midpoint(held.until) => Some(format!("its staple is not renewed: {error}")),
            Some(_) => None,
        }
    }

    fn fail(&mut self, why: String, now: i64) -> bool {
        self.pause = (now, (1 << self.failures.min(16)).min(LONGEST_RETRY));
        (self.failures, self.error) = (self.failures.saturating_add(1), Some(why));
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn good(until: i64) -> Result<(Vec<u8>, Standing), String> {
        Ok((until.to_be_bytes().into(), Standing::GoodUntil(until)))
    }

    #[test]
    fn renewal_comes_at_half_time_or_hourly_or_when_the_clock_goes_back() {
        for (until, now, is_due) in [(300, 199, false), (300, 200, true), (90_000, 3700, true), (300, 99, true)] {
            let mut renewal = Renewal::default();
            renewal.finish(good(until), 100);
            assert_eq!(renewal.start_if_due(now), is_due, "{until} {now}");
        }
    }

    #[test]
    fn retries_back_off() {
        let mut renewal = Renewal::default();
        let attempts = (0..900).filter(|&now| renewal.start_if_due(now) && !renewal.finish(Err("503".into()), now));
        assert_eq!(Vec::from_iter(attempts), [0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 811]);
    }

    #[test]
    fn a_staple_outlasts_failures_and_older_answers_but_not_its_time() {
        let mut renewal = Renewal::default();
        assert!(renewal.finish(good(1000), 0));
        assert!(!renewal.finish(good(900), 1) && !renewal.finish(Err("503".into()), 2));
        assert_eq!(renewal.complaint(499), None);
        assert_eq!(renewal.complaint(500).unwrap(), "its staple is not renewed: 503");
        assert!(!renewal.expire(997) && renewal.expire(998));
        assert_eq!(renewal.complaint(998).unwrap(), "nothing is stapled: 503");
    }
}
