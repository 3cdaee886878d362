//! Making the next revision, on a thread: the first one, a reload, an apply, a revert or a fallback.

use std::sync::Arc;

use margay_model::Now;
use margay_model::message::supervisor::Seed;
use serde::{Deserialize, Serialize};

use super::super::revision::Revision;
use super::super::store::Store;
use super::desk::{Desk, Refusal};
use super::history::{self, CURRENT, Entry, FAILED, KEPT, PREVIOUS, Pending, Revert, Standing};
use super::requests::Apply;
use super::sensitive;
use crate::compile::{Open, Parsed, Tests};
use crate::log;

pub enum Change {
    /// At the start, the stored revision or else the seed.
    Reload,
    /// At the start, after the stored revision was refused for this reason.
    FallBack(String),
    Apply(Box<Apply>),
    Revert(Cause),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Timeout,
    Restart,
    Request,
}

struct Maker<'a> {
    seed: &'a Seed,
    store: &'a Store,
    number: u64,
    open: Open<'a>,
}

impl Change {
    pub fn make(
        self,
        seed: Seed,
        store: Store,
        in_force: Option<Arc<Revision>>,
        open: Open,
    ) -> Result<Revision, Refusal> {
        let number = in_force.as_ref().map_or(1, |revision| revision.number + 1);
        let mut maker = Maker { seed: &seed, store: &store, number, open };
        let Some(in_force) = in_force else {
            return match self {
                Change::FallBack(why) => maker.fall_back(&why),
                _ => maker.first(),
            };
        };
        let (entry, previous) = (in_force.notes.entry.clone(), in_force.notes.previous.clone());
        match self {
            Change::Apply(apply) => maker.apply(*apply, &Desk { seed: seed.clone(), in_force }),
            Change::Revert(cause) => maker.revert(&entry, previous.as_deref(), cause),
            _ if entry.standing.is_managed() => maker.stored(entry, previous),
            _ => maker.seed(),
        }
    }

    /// Whether a failure at the start is the stored revision's, so that the one before it should be tried.
    pub fn can_fall_back(seed: &Seed, store: &Store) -> bool {
        !seed.unmanage && (store.has(CURRENT) || store.has(PREVIOUS))
    }
}

impl Maker<'_> {
    fn first(&mut self) -> Result<Revision, Refusal> {
        if !Change::can_fall_back(self.seed, self.store) {
            return self.seed();
        }
        // A kill during the very first apply leaves only the seed's copy.
        let previous = self.store.read::<Entry>(PREVIOUS).ok().flatten();
        let entry = match self.store.read::<Entry>(CURRENT)? {
            Some(entry) => entry,
            None if previous.as_ref().is_some_and(|previous| !previous.standing.is_managed()) => return self.seed(),
            None => return Err(format!("control/{CURRENT} is missing").into()),
        };
        log("the configuration is managed, so the file and the flags are not applied; --unmanage returns to them");
        match entry.standing.pending {
            Some(_) => self.revert(&entry, previous.as_ref(), Cause::Restart),
            None => self.stored(Arc::new(entry), None),
        }
    }

    fn seed(&mut self) -> Result<Revision, Refusal> {
        let (seed, is_reload) = (self.seed, self.number > 1);
        let parsed = Parsed::from_seed(seed, is_reload, self.open)?;
        let standing = Standing { tested: Now::read().unix_seconds(), ..Standing::default() };
        Ok(Revision::load(parsed, standing, self.number, Tests::Binding, self.store, self.open)?)
    }

    fn stored(&mut self, entry: Arc<Entry>, previous: Option<Arc<Entry>>) -> Result<Revision, Refusal> {
        let mut revision = self.load(&entry, Tests::PassedAt(entry.standing.tested))?;
        revision.notes.previous = previous;
        Ok(revision)
    }

    fn apply(&mut self, apply: Apply, desk: &Desk) -> Result<Revision, Refusal> {
        let parsed = Parsed::from_document(&apply.document, &self.seed.host_name)?;
        desk.vet_paths(&parsed.config, self.open)?;
        let mut previous = Entry::clone(&desk.in_force.notes.entry);
        // Nothing is applied over a change that awaits its confirmation.
        previous.standing.pending = None;
        let standing = Standing {
            serial: history::next_serial(self.store, &previous.standing),
            label: apply.label,
            tested: Now::read().unix_seconds(),
            last_revert: previous.standing.last_revert.clone(),
            ..Standing::default()
        };
        let mut revision = Revision::load(parsed, standing, self.number, Tests::Binding, self.store, self.open)?;
        let found = sensitive::changes(&desk.in_force.config, &revision.mapping()?)?;
        if !found.is_empty() && !apply.allow_sensitive.unwrap_or(false) {
            return Err(Refusal::new("sensitive", format!("this change is sensitive: {}", found.join("; "))));
        }
        let pending = |seconds| Pending::starting(Now::read(), seconds, previous.standing.serial);
        Arc::make_mut(&mut revision.notes.entry).standing.pending = apply.confirm_seconds.map(pending);
        history::stage(self.store, &revision.notes.entry, &previous).map_err(|why| Refusal::new("not_stored", why))?;
        revision.notes.sensitive = found;
        revision.notes.previous = apply.confirm_seconds.map(|_| Arc::new(previous));
        Ok(revision)
    }

    /// No stored test may keep a lock-out from ending.
    fn revert(&mut self, undone: &Entry, previous: Option<&Entry>, cause: Cause) -> Result<Revision, Refusal> {
        let previous = previous.ok_or_else(|| format!("control/{PREVIOUS} cannot be read"))?;
        let why = match cause {
            Cause::Timeout => Some("was not confirmed in time"),
            Cause::Restart => Some("was not confirmed before a restart"),
            Cause::Request => None,
        };
        self.go_back(undone, previous, cause, why, Tests::Advisory)
    }

    fn fall_back(&mut self, why: &str) -> Result<Revision, Refusal> {
        let (previous, is_kept) = match self.kept() {
            Some(kept) => (kept, true),
            None => (self.store.read::<Entry>(PREVIOUS)?.ok_or_else(|| "there is none".to_owned())?, false),
        };
        // With no document to say which plaintext outputs were on, all stay off.
        let mut failed = self.store.read::<Entry>(CURRENT).ok().flatten().unwrap_or_else(|| {
            let serial = history::next_serial(self.store, &previous.standing);
            Entry { standing: Standing { serial, ..Standing::default() }, ..Entry::default() }
        });
        let mut why = format!("could not be loaded ({why})");
        if is_kept {
            sensitive::strike_changed_outputs(&mut failed.document, &previous.document);
            why += ", so every change since the last upgrade is undone";
        }
        let tests = Tests::PassedAt(previous.standing.tested);
        let revision = self.go_back(&failed, &previous, Cause::Restart, Some(&why), tests)?;
        self.store.copy(CURRENT, FAILED).err().into_iter().for_each(log);
        Ok(revision)
    }

    /// The revision from before an upgrade, if this release understands no later one. It may be months old, so a port
    /// that is taken or a file that is gone is no reason to use it.
    fn kept(&self) -> Option<Entry> {
        let understood = |name| {
            let entry = self.store.read::<Entry>(name).ok().flatten();
            entry.filter(|entry| Parsed::from_document(&entry.document, &self.seed.host_name).is_ok())
        };
        let has_later =
            understood(CURRENT).is_some_and(|it| it.standing.pending.is_none()) || understood(PREVIOUS).is_some();
        understood(KEPT).filter(|_| !has_later)
    }

    fn go_back(
        &mut self,
        undone: &Entry,
        previous: &Entry,
        cause: Cause,
        why: Option<&str>,
        tests: Tests,
    ) -> Result<Revision, Refusal> {
        let mut document = previous.document.clone();
        let withheld = sensitive::withhold(&mut document, &undone.document);
        let (serial, restored) = (undone.standing.serial, previous.standing.serial);
        let alarm = why.map(|why| {
            let exceptions: String = withheld.iter().map(|remark| format!("; {remark}")).collect();
            format!("the settings of serial {restored} are back{exceptions}: serial {serial} {why}")
        });
        let standing = Standing {
            serial: serial.saturating_add(1),
            pending: None,
            last_revert: Some(Revert { serial, time: Now::read().unix_seconds(), cause }),
            alarm,
            ..previous.standing.clone()
        };
        let entry = Entry { standing, document };
        let mut revision = self.load(&entry, tests)?;
        revision.notes.warnings.extend(withheld);
        // What was undone is no fallback. A full disk does not stop a revert: the next start would repeat it.
        revision.notes.unstored = history::stage(self.store, &entry, &entry).err();
        Ok(revision)
    }

    fn load(&mut self, entry: &Entry, tests: Tests) -> Result<Revision, Refusal> {
        let parsed = Parsed::from_document(&entry.document, &self.seed.host_name)?;
        Ok(Revision::load(parsed, entry.standing.clone(), self.number, tests, self.store, self.open)?)
    }
}
