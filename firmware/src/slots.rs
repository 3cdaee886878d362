//! The life of a slot: armed, on trial, then confirmed or failed.

use crate::error::{Code, Result};
use crate::keys::PublicKey;
use crate::loader::Mark;
use crate::machine::Machine;
use crate::records::{Fallback, Record, Records, Standing, Trust, now};
use crate::slot::Slot;

/// The loader's marks, and the records brought into line with them.
pub struct Slots<'a> {
    pub machine: &'a Machine,
    pub records: Records,
    pub running: Slot,
    pub idle: Slot,
    pub running_mark: Mark,
    pub idle_mark: Mark,
    stored: Records,
}

impl<'a> Slots<'a> {
    pub fn read(machine: &'a Machine) -> Result<Self> {
        let (running, idle) = (machine.running, machine.running.other());
        let (running_mark, idle_mark) = (machine.loader.mark(running)?, machine.loader.mark(idle)?);
        let stored = Records::load(&machine.records_folder())?;
        let mut slots = Self { machine, records: stored.clone(), running, idle, running_mark, idle_mark, stored };
        slots.reconcile_running();
        slots.reconcile_idle();
        Ok(slots)
    }

    /// A slot that was picked from the loader's menu is on trial too: the next boot would leave it.
    pub fn on_trial(&self) -> bool {
        self.running_mark != Mark::Default
    }

    pub fn trusted_keys(&self) -> Result<Vec<PublicKey>> {
        match &self.records.trust {
            Some(trust) => Ok(trust.keys.clone()),
            None => PublicKey::read_all(&self.machine.trust_file()),
        }
    }

    /// Finishes whatever the last boot left undone.
    pub fn settle(mut self) -> Result<String> {
        let loader = &self.machine.loader;
        match self.running_mark {
            Mark::Default => loader.make_default(self.running)?,
            // The loader could not count this boot. Left so, a bad release would boot for ever.
            Mark::Armed if self.idle_mark == Mark::Default => loader.spend(self.running)?,
            _ => {}
        }
        // The mark is the only trace of a failed trial, so it stays until the failure is on record.
        if let Err(error) = self.save() {
            return Ok(format!("Running slot {}, but the records are behind: {}", self.running, error.detail));
        }
        if self.on_trial() {
            return Ok(format!("Slot {} is on trial", self.running));
        }
        if self.idle_mark == Mark::Spent {
            loader.clear(self.idle)?;
            return Ok(format!("The trial of slot {} failed; running slot {}", self.idle, self.running));
        }
        Ok(format!("Running slot {}", self.running))
    }

    pub fn confirm(mut self) -> Result<String> {
        let running = self.running;
        if self.records.standing(running) == Some(Standing::Failed) {
            return Err(Code::GivenUp.because(format!("the trial of slot {running} was given up: reboot to leave it")));
        }
        self.machine.loader.make_default(running)?;
        if self.on_trial() {
            self.records.fallback = None;
            self.running_mark = Mark::Default;
            self.reconcile_running();
        }
        // The slot is confirmed whether or not /cfg can be written: the same records follow from the marks later.
        Ok(match self.save() {
            Ok(()) => format!("Slot {running} is confirmed"),
            Err(error) => format!("Slot {running} is confirmed, but the records are behind: {}", error.detail),
        })
    }

    pub fn roll_back(mut self) -> Result<String> {
        let (running, idle, loader) = (self.running, self.idle, &self.machine.loader);
        match (self.idle_mark, self.records.standing(idle)) {
            (Mark::Default, _) => {
                if self.running_mark == Mark::Armed {
                    loader.spend(running)?;
                }
                self.records.set_standing(running, Standing::Failed);
                self.save()?;
                Ok(format!("The trial of slot {running} is given up; slot {idle} boots next"))
            }
            (Mark::Armed, Some(Standing::Good)) => Ok(format!("Slot {idle} boots next, on trial")),
            (Mark::Armed, _) if !self.on_trial() => {
                self.vacate_idle()?;
                Ok(format!("The release in slot {idle} is withdrawn; slot {running} boots next"))
            }
            (Mark::Standby, Some(Standing::Good)) if !self.on_trial() => {
                loader.make_default(running)?;
                loader.arm_again(idle)?;
                Ok(format!("Slot {idle} boots next, on trial"))
            }
            _ => Err(Code::NoPrevious.because(format!("slot {idle} holds no release that is known to be good"))),
        }
    }

    /// Makes sure that the idle slot is neither booted nor offered, so that it can be written.
    /// The records go first: if /cfg cannot take them, nothing has changed.
    pub fn vacate_idle(&mut self) -> Result<()> {
        self.records.slots.remove(&self.idle);
        self.records.fallback = None;
        self.store()?;
        self.machine.loader.make_default(self.running)?;
        self.machine.loader.clear(self.idle)
    }

    /// Writes the records if they have changed.
    pub fn save(&mut self) -> Result<()> {
        if self.records == self.stored { Ok(()) } else { self.store() }
    }

    fn store(&mut self) -> Result<()> {
        self.records.save(&self.machine.records_folder())?;
        self.stored = self.records.clone();
        Ok(())
    }

    fn reconcile_running(&mut self) {
        let version = &self.machine.release.version;
        let record = self.records.slots.entry(self.running).or_insert_with(|| Record {
            version: version.clone(),
            installed: None,
            standing: Standing::Unproven,
            next_trust: Vec::new(),
        });
        record.version = version.clone();
        if self.running_mark != Mark::Default {
            return;
        }
        record.standing = Standing::Good;
        let keys = std::mem::take(&mut record.next_trust);
        // A downgrade must not bring back a key that a later release retired.
        let outdated = self.records.trust.as_ref().is_some_and(|trust| version.is_before(&trust.version));
        if !keys.is_empty() && !outdated {
            self.records.trust = Some(Trust { version: version.clone(), keys });
        }
    }

    fn reconcile_idle(&mut self) {
        let slot = self.idle;
        match (self.idle_mark, self.records.standing(slot)) {
            (Mark::Default, _) => self.records.set_standing(slot, Standing::Good),
            (Mark::Spent, Some(_)) => {
                self.records.set_standing(slot, Standing::Failed);
                let version = self.records.slots[&slot].version.clone();
                if self.records.fallback.as_ref().is_none_or(|known| known.slot != slot || known.version != version) {
                    self.records.fallback = Some(Fallback { slot, version, time: now() });
                }
            }
            // It was never armed, or the loader has lost it.
            (Mark::Standby, Some(Standing::Unproven)) | (Mark::Absent, Some(Standing::Unproven | Standing::Good)) => {
                self.records.slots.remove(&slot);
            }
            _ => {}
        }
    }
}
