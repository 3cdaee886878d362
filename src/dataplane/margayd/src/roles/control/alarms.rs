//! The alarms that are up: one of each kind, for as long as occurrences keep coming or its cause stands.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use margay_model::time::rfc3339;
use margay_model::{Alarm, AlarmKind, Now};
use serde_json::{Value, json};

const QUIET: Duration = Duration::from_secs(60);
const MAX_DETAIL_CHARACTERS: usize = 1000;
/// These tell of a state and not of occurrences, so quiet does not end them.
const STANDING: [AlarmKind; 17] = [
    AlarmKind::BackendDown,
    AlarmKind::PoolDown,
    AlarmKind::StapleStale,
    AlarmKind::StreamingDown,
    AlarmKind::OutputDown,
    AlarmKind::MirrorPortChanged,
    AlarmKind::IpsDown,
    AlarmKind::LinkDown,
    AlarmKind::ConfigReverted,
    AlarmKind::StoredTestFailing,
    AlarmKind::CaExpiring,
    AlarmKind::CaLocked,
    AlarmKind::HsmUnavailable,
    AlarmKind::CanaryRolledBack,
    AlarmKind::ConfigRefused,
    AlarmKind::ListStale,
    AlarmKind::DecryptionStopped,
];

#[derive(Default)]
pub struct Alarms {
    raised: BTreeMap<AlarmKind, Raised>,
}

struct Raised {
    detail: String,
    count: u64,
    first: Now,
    last: Now,
}

impl Alarms {
    /// Returns the line to log, if the alarm was not up.
    pub fn raise(&mut self, alarm: Alarm, now: Now) -> Option<String> {
        let raised =
            self.raised.entry(alarm.kind).or_insert(Raised { detail: String::new(), count: 0, first: now, last: now });
        raised.detail = alarm.detail.chars().take(MAX_DETAIL_CHARACTERS).collect();
        raised.count += 1;
        raised.last = now;
        (raised.count == 1).then(|| format!("alarm {}: {}", code(alarm.kind), raised.detail))
    }

    /// Keeps a standing alarm up, as one occurrence, while it has a detail. Returns the line to log, if it rose or cleared.
    pub fn hold(&mut self, kind: AlarmKind, detail: Option<String>, now: Now) -> Option<String> {
        let Some(detail) = detail else { return self.clear(kind) };
        let line = self.raise(Alarm { kind, detail }, now);
        self.raised.entry(kind).and_modify(|raised| raised.count = 1);
        line
    }

    /// Returns the line to log, if the alarm was up.
    pub fn clear(&mut self, kind: AlarmKind) -> Option<String> {
        self.raised.remove(&kind).map(|_| format!("alarm {} cleared", code(kind)))
    }

    /// Clears the alarms that have been quiet.
    pub fn expire(&mut self, now: Instant) -> Vec<String> {
        let is_over = |(&kind, raised): (&AlarmKind, &Raised)| {
            (!STANDING.contains(&kind) && now >= raised.last.instant + QUIET).then_some(kind)
        };
        let over: Vec<AlarmKind> = self.raised.iter().filter_map(is_over).collect();
        over.into_iter().filter_map(|kind| self.clear(kind)).collect()
    }

    pub fn list(&self) -> Vec<Value> {
        let describe = |(kind, raised): (&AlarmKind, &Raised)| {
            json!({
                "kind": kind,
                "detail": raised.detail,
                "count": raised.count,
                "first": rfc3339(raised.first.unix_micros),
                "last": rfc3339(raised.last.unix_micros),
            })
        };
        self.raised.iter().map(describe).collect()
    }
}

fn code(kind: AlarmKind) -> String {
    json!(kind).as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_is_logged_once_and_clears_after_quiet() {
        let (mut alarms, start) = (Alarms::default(), Now::read());
        assert_eq!(alarms.raise(AlarmKind::SignerBusy.because("one"), start).unwrap(), "alarm signer_busy: one");
        assert_eq!(alarms.raise(AlarmKind::SignerBusy.because("two"), start + QUIET / 2), None);
        assert!(alarms.expire(start.instant + QUIET).is_empty());
        assert_eq!((&alarms.list()[0]["detail"], &alarms.list()[0]["count"]), (&json!("two"), &json!(2)));
        assert_eq!(alarms.expire(start.instant + 2 * QUIET), ["alarm signer_busy cleared"]);
        assert!(alarms.list().is_empty());
    }

    #[test]
    fn a_held_alarm_is_logged_once_and_follows_its_cause() {
        let (mut alarms, start) = (Alarms::default(), Now::read());
        assert!(alarms.hold(AlarmKind::ListStale, Some("1 day".into()), start).is_some());
        assert!(alarms.expire(start.instant + 100 * QUIET).is_empty());
        assert_eq!(alarms.hold(AlarmKind::ListStale, Some("2 days".into()), start), None);
        assert_eq!((&alarms.list()[0]["detail"], &alarms.list()[0]["count"]), (&json!("2 days"), &json!(1)));
        assert_eq!(alarms.hold(AlarmKind::ListStale, None, start).unwrap(), "alarm list_stale cleared");
    }

    #[test]
    fn a_refused_configuration_does_not_clear_by_itself() {
        let (mut alarms, start) = (Alarms::default(), Now::read());
        alarms.raise(AlarmKind::ConfigRefused.because("line 1"), start);
        assert!(alarms.expire(start.instant + 100 * QUIET).is_empty());
        assert!(alarms.clear(AlarmKind::ConfigRefused).is_some());
    }
}
