//! The steps of a rollover.

use std::net::IpAddr;

use ipnet::IpNet;
use margay_model::Now;
use margay_model::time::rfc3339;
use serde_json::json;

use super::Estate;
use super::action::{Refusal, Reply};
use super::keys::{KeyState, prove};
use super::record::{Ca, Stage};
use crate::keystore::{Credentials, KeyError};

const MAX_CANARY_NETWORKS: usize = 1024;

impl Estate {
    /// On the present canary, this changes its networks.
    pub(super) fn canary(&mut self, id: &str, networks: &[String], now: Now) -> Reply {
        let mut ca = self.named_at(id, &[Stage::Staged, Stage::Canary], "cannot become the canary")?;
        if let Some(other) = self.at(Stage::Canary).filter(|other| other.id != ca.id) {
            return Err(other.wrong_stage("must first be activated or rolled back"));
        }
        let networks = parse_networks(networks)?;
        fit_to_sign(&ca, &self.credentials(&ca), now)?;
        if ca.stage() != Stage::Canary {
            ca.enter(Stage::Canary, now);
        }
        ca.record.canary_networks = Some(networks);
        self.replace(ca, now)
    }

    pub(super) fn activate(&mut self, id: &str, now: Now) -> Reply {
        let ca = self.named_at(id, &[Stage::Staged, Stage::Canary, Stage::Previous], "cannot be activated")?;
        self.make_active(ca, now)
    }

    /// With an id, this ends that canary or nothing, so that a late request never undoes an activation.
    pub(super) fn rollback(&mut self, id: Option<&str>, now: Now) -> Reply {
        if let Some(id) = id {
            self.named_at(id, &[Stage::Canary], "is not the canary")?;
        }
        if let Some(mut canary) = self.at(Stage::Canary).cloned() {
            canary.enter(Stage::Staged, now);
            return self.replace(canary, now);
        }
        let previous = self.at(Stage::Previous).cloned();
        let nothing = || Refusal::new("wrong_stage", "there is no canary and no previous CA to roll back to");
        self.make_active(previous.ok_or_else(nothing)?, now)
    }

    /// `force` does without the last CRL, for a key that is lost.
    pub(super) fn retire(&mut self, id: &str, force: bool, now: Now) -> Reply {
        let ca = self.named_at(id, &[Stage::Previous], "cannot be retired; only a previous CA can")?;
        self.end(ca, force, now)
    }

    pub(super) fn end(&mut self, mut ca: Ca, force: bool, now: Now) -> Reply {
        // No leaf outlasts its CA.
        match self.sign_crl(&ca, now, ca.validity.map_or(0, |(_, until)| until)) {
            Ok(crl) => ca.record.crl = Some(crl),
            Err(_) if force => {}
            Err(refusal) => return Err(refusal),
        }
        ca.enter(Stage::Retired, now);
        if !ca.is_in_token() {
            ca.record.key = None;
        }
        let id = ca.id;
        self.replace(ca, now)?;
        self.destroy_retired_keys();
        Ok(self.reply_about(id, now))
    }

    pub(super) fn discard(&mut self, id: &str) -> Reply {
        let ca = self.named_at(id, &[Stage::Pending, Stage::Staged], "cannot be discarded")?;
        let credentials = self.credentials(&ca);
        self.commit(self.all_but(ca.id))?;
        let failure = ca.record.key.filter(|_| !ca.record.borrowed).and_then(|key| key.destroy(&credentials).err());
        let warnings = failure.map(|error| format!("the key is still in its token: {error}"));
        Ok(json!({"warnings": Vec::from_iter(warnings)}))
    }

    /// A token's key goes only once the retirement is on disk, and is remembered until it has gone.
    pub(super) fn destroy_retired_keys(&mut self) {
        let mut cas = self.cas.clone();
        let mut changed = false;
        for ca in cas.iter_mut().filter(|ca| ca.stage() == Stage::Retired) {
            let Some(key) = &ca.record.key else { continue };
            // After a restart, only a PIN that has opened the active key is known to be right.
            let credentials = match self.at(Stage::Active) {
                _ if self.state(ca) != KeyState::Locked => self.credentials(ca),
                Some(active) if active.is_in_token() && self.state(active) == KeyState::Ready => {
                    self.credentials(active)
                }
                _ => continue,
            };
            if self.refused_destruction.contains(&ca.id) {
                continue;
            }
            match key.destroy(&credentials) {
                Ok(()) => (ca.record.key, changed) = (None, true),
                Err(KeyError::WrongPassphrase) => self.refused_destruction.push(ca.id),
                Err(_) => {}
            }
        }
        if changed {
            // If this fails, the next upkeep comes here again.
            let _ = self.commit(cas);
        }
    }

    fn make_active(&mut self, mut ca: Ca, now: Now) -> Reply {
        fit_to_sign(&ca, &self.credentials(&ca), now)?;
        let (mut replaced, mut cas): (Vec<Ca>, Vec<Ca>) =
            self.all_but(ca.id).into_iter().partition(|other| other.stage() == Stage::Active);
        replaced.iter_mut().for_each(|old| old.enter(Stage::Previous, now));
        ca.enter(Stage::Active, now);
        let id = ca.id;
        cas.extend(replaced.into_iter().chain([ca]));
        self.commit(cas)?;
        Ok(self.reply_about(id, now))
    }

    pub(super) fn replace(&mut self, ca: Ca, now: Now) -> Reply {
        self.commit(self.cas.iter().map(|old| if old.id == ca.id { &ca } else { old }).cloned().collect())?;
        Ok(self.reply_about(ca.id, now))
    }

    pub(super) fn named_at(&self, id: &str, stages: &[Stage], otherwise: &str) -> Result<Ca, Refusal> {
        let ca = self.named(id)?;
        if stages.contains(&ca.stage()) { Ok(ca.clone()) } else { Err(ca.wrong_stage(otherwise)) }
    }
}

impl Ca {
    pub(super) fn wrong_stage(&self, consequence: &str) -> Refusal {
        Refusal::new(
            "wrong_stage",
            format!("CA {} is at stage {} and {consequence}", self.short_id(), self.stage().name()),
        )
    }
}

pub(super) fn fit_to_sign(ca: &Ca, credentials: &Credentials, now: Now) -> Result<(), Refusal> {
    let (from, until) = ca.validity.ok_or_else(|| ca.wrong_stage("has no certificate"))?;
    let date = |seconds: i64| rfc3339(seconds.saturating_mul(1_000_000));
    if now.unix_seconds() < from {
        return Err(Refusal::new("not_yet_valid", format!("CA {} is not valid before {}", ca.short_id(), date(from))));
    }
    if now.unix_seconds() > until {
        return Err(Refusal::new("expired", format!("CA {} expired at {}", ca.short_id(), date(until))));
    }
    Ok(prove(ca, credentials)?)
}

fn parse_networks(texts: &[String]) -> Result<Vec<IpNet>, Refusal> {
    if !(1..=MAX_CANARY_NETWORKS).contains(&texts.len()) {
        return Err(Refusal::bad(format!("a canary needs 1 to {MAX_CANARY_NETWORKS} networks")));
    }
    let parse = |text: &str| {
        let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(|network| network.trunc()).map_err(|_| Refusal::bad(format!("{text:.64} is not a network")))
    };
    texts.iter().map(|text| parse(text.trim())).collect()
}
