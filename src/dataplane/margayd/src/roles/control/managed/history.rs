//! The stored revision and the one before it.
//!
//! Both are written under other names before the supervisor is asked, and renamed once it has applied the new one.
//! So a kill at any moment leaves the whole old revision or the whole new one, and a refused one is never stored.

use std::time::Duration;

use margay_model::Now;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::super::store::Store;
use super::change::Cause;

pub const CURRENT: &str = "configuration.json";
pub const PREVIOUS: &str = "configuration-previous.json";
/// The last one that could not be loaded, for the operator.
pub const FAILED: &str = "configuration-failed.json";
/// What an appliance's last release understood. Its system agent writes this before an upgrade.
pub const KEPT: &str = "configuration-kept.json";
/// What `--unmanage` set aside. Serials go on from it, so that none is used twice.
const UNMANAGED: &str = "configuration-unmanaged.json";
const STAGED_CURRENT: &str = "staged-configuration.json";
const STAGED_PREVIOUS: &str = "staged-configuration-previous.json";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub standing: Standing,
    pub document: Value,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    /// 0 while the file and the flags are in force.
    pub serial: u64,
    pub label: Option<String>,
    /// When the document's stored tests passed, in seconds since 1970.
    pub tested: i64,
    pub pending: Option<Pending>,
    pub last_revert: Option<Revert>,
    /// The detail of `config_reverted`, if nobody asked for this revision.
    pub alarm: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pending {
    pub deadline: i64,
    pub seconds: u32,
    pub previous_serial: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Revert {
    pub serial: u64,
    pub time: i64,
    pub cause: Cause,
}

impl Standing {
    pub fn is_managed(&self) -> bool {
        self.serial > 0
    }

    pub fn shown_pending(&self) -> Option<Value> {
        self.pending.as_ref().map(|it| json!({"deadline": it.deadline, "previous_serial": it.previous_serial}))
    }
}

impl Pending {
    pub fn starting(now: Now, seconds: u32, previous_serial: u64) -> Pending {
        Pending { deadline: now.unix_seconds() + i64::from(seconds) + 1, seconds, previous_serial }
    }

    /// A clock that was set back does not prolong a lock-out.
    pub fn time_left(&self, now: Now) -> Duration {
        let micros = self.deadline.saturating_mul(1_000_000).saturating_sub(now.unix_micros);
        Duration::from_micros(micros.max(0) as u64).min(Duration::from_secs(u64::from(self.seconds) + 1))
    }
}

pub fn next_serial(store: &Store, in_force: &Standing) -> u64 {
    let before = if in_force.is_managed() { in_force.serial } else { store.load::<Entry>(UNMANAGED).standing.serial };
    before.saturating_add(1)
}

pub fn stage(store: &Store, entry: &Entry, previous: &Entry) -> Result<(), String> {
    // A revision that the supervisor refused may lie here, under this same serial.
    store.remove(STAGED_CURRENT)?;
    store.save(STAGED_PREVIOUS, previous)?;
    store.save(STAGED_CURRENT, entry)
}

/// Makes the revision with this serial the stored one. It may be repeated, and finishes what a kill cut short.
pub fn commit(store: &Store, serial: u64, unmanage: bool) -> Result<(), String> {
    if serial == 0 && unmanage {
        store.remove(PREVIOUS)?;
        store.rename(CURRENT, UNMANAGED)?;
    }
    if store.read::<Entry>(STAGED_CURRENT).is_ok_and(|staged| staged.is_some_and(|it| it.standing.serial == serial)) {
        // A kill in between leaves the old revision under both names.
        store.rename(STAGED_PREVIOUS, PREVIOUS)?;
        store.rename(STAGED_CURRENT, CURRENT)?;
    }
    store.remove(STAGED_PREVIOUS)?;
    store.remove(STAGED_CURRENT)
}

pub fn is_confirmed(store: &Store, serial: u64) -> bool {
    let stored = store.read::<Entry>(CURRENT).ok().flatten();
    stored.is_some_and(|entry| entry.standing.serial == serial && entry.standing.pending.is_none())
}
