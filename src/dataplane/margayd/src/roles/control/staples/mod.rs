//! Keeps an OCSP response for each certificate of a virtual server, and hands them to the workers and to nginx.

mod renewal;

use std::collections::BTreeMap;

use margay_model::message::control::{ToService, ToWorker};
use margay_model::message::staple::{Staple, StapleRequest};
use margay_model::message::supervisor::Role;
use margay_model::snapshot::Snapshot;
use margay_model::{AlarmKind, Now, Sha256};
use margay_os::shared::Mapping;
use margay_tls::lookup::staple::{self, Standing};
use openssl::sha::sha256;

use self::renewal::Renewal;
use super::revision::Revision;
use super::{Control, Fallible};
use crate::log;

/// So that a restart while the responder is down loses no staple.
const RECORD: &str = "staples";

/// Responses by the hash of their leaf, both in hexadecimal.
type Stored = BTreeMap<String, String>;

#[derive(Default)]
pub struct Staples {
    by_leaf: BTreeMap<Sha256, Entry>,
    /// Why some certificates can have none.
    hopeless: Vec<String>,
}

struct Entry {
    /// Where the certificate is configured, for the alarm.
    label: String,
    request: StapleRequest,
    renewal: Renewal,
}

impl Staples {
    pub fn current(&self, leaf: &[u8]) -> Option<&[u8]> {
        self.by_leaf.get(&sha256(leaf))?.renewal.held().map(|(response, _)| response)
    }

    pub fn all(&self) -> Vec<Staple> {
        let staple = |(&leaf, entry): (&Sha256, &Entry)| {
            entry.renewal.held().map(|(response, until)| Staple { leaf, response: response.to_vec(), until })
        };
        self.by_leaf.iter().filter_map(staple).collect()
    }

    /// For when the fetcher is new, or new settings may mend what failed.
    pub fn hurry(&mut self) {
        self.by_leaf.values_mut().for_each(|entry| entry.renewal.hurry());
    }

    fn follow(&mut self, snapshot: &Snapshot<'_>, stored: &Stored, now: Now) {
        let mut old = std::mem::take(self).by_leaf;
        let servers = snapshot.config.virtual_servers.iter().zip(&snapshot.virtual_servers);
        for (server, keys) in servers.filter(|(server, _)| server.enabled && server.stapling) {
            for (number, key) in (1..).zip(&keys.certificates) {
                let Some((leaf, sent)) = key.chain.split_first() else { continue };
                let (hash, label) = (sha256(leaf), format!("certificate {number} of virtual server {}", server.name));
                if !staple::names_a_responder(leaf) || self.by_leaf.contains_key(&hash) {
                    continue;
                }
                let known = snapshot.intermediates.iter().chain(&snapshot.roots).copied();
                let Some(issuer) = staple::issuer_among(leaf, sent.iter().map(Vec::as_slice).chain(known)) else {
                    self.hopeless.push(format!("{label}: its issuer is missing from its file"));
                    continue;
                };
                let request = StapleRequest { certificate: leaf.clone(), issuer: issuer.to_vec() };
                let renewal = old.remove(&hash).map(|entry| entry.renewal).unwrap_or_else(|| {
                    let response = stored.get(&hex::encode(hash)).and_then(|digits| hex::decode(digits).ok());
                    Renewal::recalling(response.and_then(|it| examine(&request, it, now).ok()), now.unix_seconds())
                });
                self.by_leaf.insert(hash, Entry { label, request, renewal });
            }
        }
        self.hurry();
    }

    fn staleness(&self, now: i64) -> Option<String> {
        let describe = |entry: &Entry| Some(format!("{}: {}", entry.label, entry.renewal.complaint(now)?));
        let complaints = self.hopeless.iter().cloned().chain(self.by_leaf.values().filter_map(describe));
        complaints.reduce(|all, next| all + "; " + &next)
    }
}

impl Control<'_> {
    pub(super) fn follow_staples(&mut self, revision: &Revision) {
        let before = self.staples.all();
        let mut follow = || -> Fallible<()> {
            let mapping = Mapping::open(&revision.snapshot)?;
            self.staples.follow(&Snapshot::parse(&mapping)?, &self.store.load(RECORD), Now::read());
            Ok(())
        };
        if let Err(error) = follow() {
            log(format_args!("cannot read the certificates to staple: {error}"));
        }
        if self.staples.all() != before {
            self.peers.tell_workers(&ToWorker::Staples(self.staples.all()));
        }
    }

    pub(super) fn take_staple(&mut self, leaf: Sha256, result: Result<Vec<u8>, String>) {
        let (Some(entry), now) = (self.staples.by_leaf.get_mut(&leaf), Now::read()) else { return };
        let result = result.and_then(|response| examine(&entry.request, response, now));
        if entry.renewal.finish(result, now.unix_seconds()) {
            self.share_staples();
        }
    }

    pub(super) fn tend_staples(&mut self, now: Now) {
        let (second, mut has_lost_one) = (now.unix_seconds(), false);
        for entry in self.staples.by_leaf.values_mut() {
            has_lost_one |= entry.renewal.expire(second);
            if self.peers.has_service(Role::Fetcher) && entry.renewal.start_if_due(second) {
                self.peers.tell_fetcher(&ToService::FetchStaple(entry.request.clone()));
            }
        }
        if has_lost_one {
            self.share_staples();
        }
        self.alarms.hold(AlarmKind::StapleStale, self.staples.staleness(second), now).into_iter().for_each(log);
    }

    fn share_staples(&mut self) {
        let staples = self.staples.all();
        let stored: Stored = staples.iter().map(|it| (hex::encode(it.leaf), hex::encode(&it.response))).collect();
        self.store.save(RECORD, &stored).unwrap_or_else(log);
        self.peers.tell_workers(&ToWorker::Staples(staples));
        self.share_sites();
    }
}

fn examine(request: &StapleRequest, response: Vec<u8>, now: Now) -> Result<(Vec<u8>, Standing), String> {
    staple::examine(&request.certificate, &request.issuer, &response, now).map(|standing| (response, standing))
}
