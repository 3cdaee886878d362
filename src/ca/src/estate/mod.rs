//! All the CAs of one box: their stages, their keys, and what an operator may do with them.

mod acquire;
mod action;
mod backup;
mod disk;
mod fleet;
mod keys;
mod record;
mod relayed;
mod report;
mod revocation;
mod stages;

use std::collections::HashMap;
use std::path::PathBuf;

use ipnet::IpNet;
use margay_model::{Config, Now, Sha256};
use margay_os::Folder;
use openssl::x509::X509;

use self::action::Refusal;
use self::keys::Access;
use self::record::{Ca, Record, Stage};
use self::relayed::Relayed;
use crate::key::generate_p256;
use crate::keystore::{Credentials, StoredKey};
use crate::ledger::Reader;
use crate::request::{self, Particulars};
use crate::{Error, LeafKeys, SoftwareKey};

const DAY: i64 = 86_400;
/// The most CAs that are not retired.
pub const MAX_LIVE: usize = 16;
/// The most CAs in all. A retired one is never forgotten, or it could be revived.
pub const MAX_KEPT: usize = 512;
const SHORTEST_ID: usize = 8;

pub struct Estate {
    folder: Folder,
    /// Previous CAs are in the order in which they were replaced.
    cas: Vec<Ca>,
    relayed: Vec<Relayed>,
    leaf_keys: LeafKeys,
    /// For the CAs that a fleet's root signs, as is `url`.
    ledger: Option<Reader>,
    url: Option<String>,
    from_files: Credentials,
    module: Option<PathBuf>,
    access: HashMap<Sha256, Access>,
    /// Retired CAs whose token refused the PIN, which is not offered again.
    refused_destruction: Vec<Sha256>,
    /// A renewed CRL is only in memory.
    unsaved: bool,
    generation: u64,
}

/// A CA that signs leaves, with all that is needed to open its key.
#[derive(Clone)]
pub struct Signing {
    pub id: Sha256,
    pub certificate: X509,
    pub chain: Vec<X509>,
    /// None for the active CA.
    pub canary_networks: Option<Vec<IpNet>>,
    pub key: StoredKey,
    pub credentials: Credentials,
}

impl Estate {
    /// Reads the folder, making a CA if it has never held one. Also gives what was made or not saved, for the log.
    pub fn open(folder: Folder, now: Now) -> Result<(Estate, Vec<String>), Error> {
        let mut notes = Vec::new();
        let found = disk::load(&folder)?;
        let is_new = found.is_none();
        let cas = found.map_or_else(|| first_ca(&folder, now), Ok)?;
        if is_new {
            notes.push("made a new CA; clients must trust ca.pem in the state folder".to_owned());
        }
        let mut estate = Estate {
            leaf_keys: disk::leaf_keys(&folder, &mut notes)?,
            relayed: disk::relayed(&folder, &mut notes),
            folder,
            cas,
            ledger: None,
            url: None,
            from_files: Credentials::default(),
            module: None,
            access: HashMap::new(),
            refused_destruction: Vec::new(),
            unsaved: false,
            generation: 0,
        };
        estate.try_keys(|_, _| true);
        if is_new {
            estate.renew_crls(now);
        }
        Ok((estate, notes))
    }

    pub fn leaf_keys(&self) -> &LeafKeys {
        &self.leaf_keys
    }

    pub fn keep_ledger(&mut self, ledger: Reader) {
        self.ledger = Some(ledger);
    }

    /// May block, if the PKCS#11 module changed.
    pub fn configure(&mut self, config: &Config) {
        self.url.clone_from(&config.ca.url);
        if self.module != config.ca.pkcs11_module {
            self.module.clone_from(&config.ca.pkcs11_module);
            self.generation += 1;
            self.try_keys(|ca, _| ca.is_in_token());
        }
    }

    /// Tries again the keys that were out of reach, and renews CRLs. May block.
    pub fn upkeep(&mut self, now: Now) {
        self.try_keys(|_, state| matches!(state, keys::KeyState::Unavailable(_)));
        self.renew_crls(now);
        self.destroy_retired_keys();
    }

    /// Changes whenever the status, the roots, the documents or the signers do.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The active CA, then the canary if there is one. Their keys may be locked.
    pub fn signers(&self) -> Vec<Signing> {
        let signing = |ca: &Ca| {
            Some(Signing {
                id: ca.id,
                certificate: ca.certificate.clone()?,
                chain: ca.chain.clone(),
                canary_networks: ca.record.canary_networks.clone(),
                key: ca.record.key.clone()?,
                credentials: self.credentials(ca),
            })
        };
        [Stage::Active, Stage::Canary].into_iter().filter_map(|stage| signing(self.at(stage)?)).collect()
    }

    /// The only way in which an action changes the CAs: on disk first.
    fn commit(&mut self, cas: Vec<Ca>) -> Result<(), Refusal> {
        disk::save(&self.folder, &cas)?;
        self.access.retain(|id, _| cas.iter().any(|ca| ca.id == *id && ca.record.key.is_some()));
        self.cas = cas;
        self.unsaved = false;
        self.generation += 1;
        Ok(())
    }

    /// The CA that came to `stage` last.
    fn at(&self, stage: Stage) -> Option<&Ca> {
        self.cas.iter().rfind(|ca| ca.stage() == stage)
    }

    fn listed(&self) -> Vec<&Ca> {
        let mut cas: Vec<&Ca> = self.cas.iter().collect();
        cas.sort_by_key(|ca| ca.stage());
        cas
    }

    fn all_but(&self, id: Sha256) -> Vec<Ca> {
        self.cas.iter().filter(|ca| ca.id != id).cloned().collect()
    }

    fn named(&self, id: &str) -> Result<&Ca, Refusal> {
        let prefix = id.trim().replace(':', "").to_ascii_lowercase();
        if !(SHORTEST_ID..=64).contains(&prefix.len()) || !prefix.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(Refusal::new("bad_request", format!("an id is {SHORTEST_ID} to 64 hexadecimal digits")));
        }
        let mut matching = self.cas.iter().filter(|ca| hex::encode(ca.id).starts_with(&prefix));
        match (matching.next(), matching.next()) {
            (Some(ca), None) => Ok(ca),
            (None, _) => Err(Refusal::new("unknown_id", format!("no CA's id starts with {prefix}"))),
            _ => Err(Refusal::new("ambiguous_id", format!("several CAs' ids start with {prefix}"))),
        }
    }
}

fn first_ca(folder: &Folder, now: Now) -> Result<Vec<Ca>, Error> {
    let key = generate_p256()?;
    let certificate =
        request::root(&Particulars::default(), &mut SoftwareKey::new(&key)?, &key.public_key_to_der()?, now)?;
    let record = Record::staged(&certificate, &[], StoredKey::Pkcs8(disk::key_to_pem(&key)?), now)?;
    let cas = vec![Ca::read(Record { stage: Stage::Active, ..record })?];
    disk::save(folder, &cas)?;
    Ok(cas)
}
