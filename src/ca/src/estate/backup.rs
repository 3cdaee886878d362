//! All the CAs in one file under a passphrase, and the way back.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use margay_model::Now;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::acquire::{check_history, check_name, check_room};
use super::action::{Refusal, Reply, Secret, decode};
use super::keys::secret_for;
use super::record::{Ca, Record, Stage};
use super::stages::fit_to_sign;
use super::{Estate, disk};
use crate::keystore::{self, Credentials};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Backup {
    format: u32,
    authorities: Vec<Saved>,
    /// Apart, so that a release without fleets still restores the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fleet_roots: Vec<Saved>,
}

/// Its key is under no passphrase of its own, so that the backup's is all that a restore needs.
#[derive(Serialize, Deserialize)]
struct Saved {
    record: Record,
    was_encrypted: bool,
}

impl Estate {
    pub(super) fn backup(&self, passphrase: &Secret) -> Reply {
        if passphrase.is_empty() {
            return Err(Refusal::bad("a backup needs a passphrase"));
        }
        let (mut authorities, mut fleet_roots) = (Vec::new(), Vec::new());
        for ca in &self.cas {
            let mut record = ca.record.clone();
            record.key = match record.key.filter(|_| ca.stage() != Stage::Retired) {
                Some(key) if ca.is_encrypted() => {
                    Some(key.rewrap(self.credentials(ca).passphrase.as_ref().map(|text| text.as_str()), None)?)
                }
                key => key,
            };
            let list = if ca.is_fleet_root() { &mut fleet_roots } else { &mut authorities };
            list.push(Saved { record, was_encrypted: ca.is_encrypted() });
        }
        let plain = disk::secret_json(&Backup { format: FORMAT, authorities, fleet_roots });
        let wrapped = keystore::wrap(&plain.map_err(|error| Refusal::new("too_many", error))?, passphrase)?;
        Ok(json!({"data": BASE64_STANDARD.encode(wrapped)}))
    }

    /// Adds the CAs that are not here, and removes none. Only on a box with a single CA does the backup's active
    /// one take over; the box's own then becomes previous, since clients may have come to trust it.
    pub(super) fn restore(&mut self, data: &str, passphrase: &Secret, pin: Option<Secret>, now: Now) -> Reply {
        let saved = unpack(data, passphrase)?;
        let usual = self.usual_credentials();
        let has_own_passphrase = usual.passphrase.is_some();
        let credentials = Credentials {
            passphrase: usual.passphrase.or_else(|| Some(passphrase.clone())),
            pin: pin.or(usual.pin),
            module: usual.module,
        };
        let encrypts_all = self.at(Stage::Active).is_some_and(Ca::is_encrypted);
        let (mut cas, mut added, mut warnings) = (self.cas.clone(), Vec::new(), Vec::new());
        for Saved { record, was_encrypted } in saved {
            let mut ca = Ca::read(Record { borrowed: true, ..record })?;
            let id = ca.short_id();
            if let Some(here) = cas.iter().find(|here| here.public_key.public_eq(&ca.public_key)) {
                if here.stage() != ca.stage() {
                    let (there, here) = (ca.stage().name(), here.stage().name());
                    warnings.push(format!("CA {id} is {there} in the backup, and stays {here} here"));
                }
                continue;
            }
            if ca.stage() == Stage::Retired {
                check_history(&cas)?;
            } else {
                check_room(&cas)?;
                check_name(&cas, &ca)?;
            }
            if let Some(key) = ca.record.key.as_ref().filter(|_| (was_encrypted || encrypts_all) && !ca.is_in_token()) {
                ca.record.key = Some(key.rewrap(None, credentials.passphrase.as_ref().map(|text| text.as_str()))?);
                if !has_own_passphrase {
                    warnings.push(format!("the key of CA {id} is now under the backup's passphrase"));
                }
            }
            match ca.stage() {
                Stage::Active if self.cas.len() == 1 => {
                    fit_to_sign(&ca, &credentials, now)?;
                    cas.iter_mut()
                        .filter(|own| own.stage() == Stage::Active)
                        .for_each(|own| own.enter(Stage::Previous, now));
                }
                // Not as previous, or a rollback would pick a CA that never signed here.
                Stage::Active | Stage::Canary => {
                    warnings
                        .push(format!("CA {id} is {} in the backup, and was restored as staged", ca.stage().name()));
                    ca.enter(Stage::Staged, now);
                }
                _ => {}
            }
            added.push((ca.id, secret_for(&ca, &credentials)));
            let is_older = ca.stage() == Stage::Previous && self.cas.len() > 1;
            cas.insert(if is_older { 0 } else { cas.len() }, ca);
        }
        self.commit(cas)?;
        added.iter().for_each(|(id, secret)| self.mark_ready(*id, secret.clone()));
        self.try_keys(|ca, _| ca.is_in_token() && added.iter().any(|(id, _)| *id == ca.id));
        self.renew_crls(now);
        let mut reply = self.status(now);
        reply["restored"] = added.len().into();
        reply["warnings"] = warnings.into();
        Ok(reply)
    }
}

fn unpack(data: &str, passphrase: &str) -> Result<Vec<Saved>, Refusal> {
    let plain = keystore::unwrap(&decode("data", data)?, passphrase)?;
    match serde_json::from_slice(&plain) {
        Ok(Backup { format: FORMAT, authorities, fleet_roots }) => {
            Ok(authorities.into_iter().chain(fleet_roots).collect())
        }
        _ => Err(Refusal::new("unusable", format!("this is not a backup of CAs in format {FORMAT}"))),
    }
}
