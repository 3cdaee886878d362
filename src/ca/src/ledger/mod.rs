//! A hash-chained record of every certificate signed, bounded on disk. docs/ca-ledger.md describes the format.

mod export;
mod facts;
mod find;
mod record;
mod store;
#[cfg(test)]
mod tests;
mod trim;
mod unknown;
mod walk;

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use margay_model::{Now, Sha256};
use margay_os::Folder;
use serde_json::{Value, json};

pub use self::export::verify_export;
use self::facts::Facts;
use self::record::{Certificate, Event};
use self::store::Store;
use self::walk::Snapshot;
use crate::Error;
use crate::key::sha256;

const NAMES_KEPT: usize = 4;
const LONGEST_NAME: usize = 253;
const LEAST_LIMIT: u64 = 64 << 10;
/// Trimming reads a segment while signing waits, so segments are small.
const LARGEST_SEGMENT: u64 = 2 << 20;
const LEAST_SEGMENTS: u64 = 16;

pub struct Ledger {
    shared: Arc<Shared>,
    limit: u64,
    pending: Vec<(i64, Event)>,
}

/// Answers questions on any thread, while the ledger goes on growing.
#[derive(Clone)]
pub struct Reader(Arc<Shared>);

pub struct Entry<'a> {
    pub issuer: Sha256,
    pub der: &'a [u8],
    pub names: &'a [String],
    pub client: Option<IpAddr>,
}

#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Refusal {
    pub code: &'static str,
    pub text: String,
}

struct Shared {
    /// Held briefly.
    store: Mutex<Store>,
    /// Held for a whole walk, so that no segment vanishes under it. Signing never waits for this one.
    walking: RwLock<()>,
}

impl Ledger {
    /// Damage is no error here: it is kept for `ledger_verify` to report.
    pub fn open(folder: &Folder, limit_bytes: u64, now: Now) -> Result<Ledger, Error> {
        let unopened = |error| Error::State { file: store::FOLDER, problem: format!("cannot be opened: {error}") };
        let store = Store::open(folder.try_clone().map_err(unopened)?, now.unix_seconds());
        let shared = Arc::new(Shared { store: Mutex::new(store), walking: RwLock::new(()) });
        Ok(Ledger { shared, limit: limit_bytes.max(LEAST_LIMIT), pending: Vec::new() })
    }

    pub fn set_limit(&mut self, bytes: u64) {
        self.limit = bytes.max(LEAST_LIMIT);
    }

    pub fn append(&mut self, entry: Entry<'_>, now: Now) {
        self.pending.push((now.unix_seconds(), entry.event()));
    }

    /// Hands the appended entries to the kernel. If that fails they are dropped, and their period becomes unknown.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut store = self.shared.store();
        let written = store.write(std::mem::take(&mut self.pending), LARGEST_SEGMENT.min(self.limit / LEAST_SEGMENTS));
        let is_over = store.bytes > self.limit;
        drop(store);
        written.and(if is_over { trim::to_limit(&self.shared, self.limit) } else { Ok(()) })
    }

    pub fn reader(&self) -> Reader {
        Reader(Arc::clone(&self.shared))
    }
}

impl Entry<'_> {
    fn event(&self) -> Event {
        let facts = Facts::of(self.der).unwrap_or_default();
        Event::Certificate(Certificate {
            sha256: hex::encode(sha256(&[self.der])),
            serial: facts.serial,
            issuer: hex::encode(self.issuer),
            issuer_name: facts.issuer_name,
            not_before: facts.not_before,
            not_after: facts.not_after,
            names: self.names.iter().filter(|name| name.len() <= LONGEST_NAME).take(NAMES_KEPT).cloned().collect(),
            client: self.client,
        })
    }
}

impl Reader {
    /// For the rare certificate that is signed away from the signing loop. The next flush keeps the limit.
    pub(crate) fn enter_now(&self, entry: Entry<'_>, now: Now) -> io::Result<()> {
        self.0.store().write(vec![(now.unix_seconds(), entry.event())], LARGEST_SEGMENT)
    }

    /// Answers `ledger_verify`, `ledger_find`, `ledger_export` and `ledger_trim`.
    pub fn serve(&self, action: &str, request: &Value) -> Result<Value, Refusal> {
        if action == "ledger_trim" {
            let through = number(request, "through")?.ok_or_else(|| Refusal::bad_request("`through` is missing"))?;
            return trim::through(&self.0, through);
        }
        let _walking = self.0.walking.read().unwrap_or_else(PoisonError::into_inner);
        let snapshot = self.0.store().snapshot()?;
        match action {
            "ledger_verify" => verify(&snapshot),
            "ledger_find" => find::answer(&snapshot, request),
            "ledger_export" => export::page(&snapshot, number(request, "after")?, number(request, "limit")?),
            _ => Err(Refusal::bad_request(format!("the ledger has no action {action:?}"))),
        }
    }
}

impl Shared {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Refusal {
    fn bad_request(text: impl Into<String>) -> Refusal {
        Refusal { code: "bad_request", text: text.into() }
    }

    fn broken(place: &str) -> Refusal {
        Refusal { code: "ledger_broken", text: format!("the ledger is broken: {place}") }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        Refusal { code: "ledger_unavailable", text: format!("the ledger cannot be used: {error}") }
    }
}

fn verify(snapshot: &Snapshot) -> Result<Value, Refusal> {
    let (mut entries, mut gaps) = (0_u64, u64::from(!snapshot.lost.is_empty()));
    let fault = snapshot.walk(|record, _| {
        entries += 1;
        gaps += u64::from(matches!(record.event, Event::Gap(_)));
        true
    })?;
    if let Some(place) = fault {
        return Err(Refusal::broken(&place));
    }
    let trimmed = snapshot.anchor.link.sequence;
    Ok(json!({
        "entries": entries,
        "first": (entries > 0).then_some(trimmed + 1),
        "last": (entries > 0).then_some(snapshot.head.sequence),
        "head": snapshot.head.hash,
        "trimmed_through": trimmed,
        "gaps": gaps,
    }))
}

fn number(request: &Value, field: &str) -> Result<Option<u64>, Refusal> {
    match &request[field] {
        Value::Null => Ok(None),
        value => value.as_u64().map(Some).ok_or_else(|| Refusal::bad_request(format!("`{field}` must be 0 or more"))),
    }
}
