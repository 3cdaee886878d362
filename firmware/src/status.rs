//! What `status` shows.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::error::Result;
use crate::keys::PublicKey;
use crate::loader::Mark;
use crate::records::{Fallback, Standing};
use crate::slot::Slot;
use crate::slots::Slots;
use crate::version::Version;

#[derive(Serialize)]
pub struct Status {
    platform: String,
    running: Slot,
    on_trial: bool,
    next_boot: Slot,
    slots: [SlotStatus; 2],
    fallback: Option<Fallback>,
    trusted_keys: Vec<String>,
}

#[derive(Serialize)]
struct SlotStatus {
    name: Slot,
    version: Option<Version>,
    state: &'static str,
    installed: Option<u64>,
}

impl Status {
    pub fn of(slots: &Slots) -> Result<Self> {
        let leaves = match slots.idle_mark {
            Mark::Armed => true,
            Mark::Default => slots.running_mark != Mark::Armed,
            _ => false,
        };
        Ok(Self {
            platform: slots.machine.release.platform.clone(),
            running: slots.running,
            on_trial: slots.on_trial(),
            next_boot: if leaves { slots.idle } else { slots.running },
            slots: Slot::BOTH.map(|slot| SlotStatus::of(slots, slot)),
            fallback: slots.records.fallback.clone(),
            trusted_keys: slots.trusted_keys()?.iter().map(PublicKey::fingerprint).collect(),
        })
    }
}

impl SlotStatus {
    fn of(slots: &Slots, name: Slot) -> Self {
        let mark = if name == slots.running { slots.running_mark } else { slots.idle_mark };
        let state = match (mark, slots.records.standing(name)) {
            (Mark::Default, _) => "confirmed",
            (_, Some(Standing::Failed)) => "failed",
            _ if name == slots.running => "trial",
            (Mark::Armed, _) => "armed",
            (_, Some(Standing::Good)) => "previous",
            _ => "empty",
        };
        let record = slots.records.slots.get(&name);
        let version = record.map(|record| record.version.clone());
        Self { name, version, state, installed: record.and_then(|record| record.installed) }
    }
}

impl Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Platform: {}\nRunning: {}\nNext boot: {}", self.platform, self.running, self.next_boot)?;
        for SlotStatus { name, version, state, .. } in &self.slots {
            write!(formatter, "\nSlot {name}: {state}")?;
            if let Some(version) = version {
                write!(formatter, ", {version}")?;
            }
        }
        if let Some(Fallback { slot, version, .. }) = &self.fallback {
            write!(formatter, "\nFell back from: {version} in slot {slot}")?;
        }
        self.trusted_keys.iter().try_for_each(|key| write!(formatter, "\nTrusted key: {key}"))
    }
}
