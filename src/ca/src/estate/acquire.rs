//! The three ways to get a CA: generate a root, have a request signed, or import one.

use margay_model::{Now, Sha256};
use serde::Deserialize;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::action::{Refusal, Reply, Secret, decode};
use super::keys::secret_for;
use super::record::{Ca, Record, Stage};
use super::{Estate, MAX_KEPT, MAX_LIVE};
use crate::import::{self, Parcel};
use crate::keystore::{self, Algorithm, Credentials, NewKey, Store};
use crate::request::{self, Particulars};
use crate::{Authority, Error, SigningKey};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Order {
    common_name: Option<String>,
    organisation: Option<String>,
    algorithm: Option<Algorithm>,
    days: Option<u32>,
    exclude: Option<Vec<String>>,
    store: Option<Value>,
}

impl Estate {
    pub(super) fn generate(&mut self, order: Order, now: Now) -> Reply {
        let id = self.add_with_new_key(order, |particulars, mut new| {
            let root = request::root(particulars, new.key.as_mut(), &new.public_key_der, now)?;
            Record::staged(&root, &[], new.stored, now)
        })?;
        self.renew_crls(now);
        Ok(self.reply_about(id, now))
    }

    pub(super) fn csr(&mut self, order: Order, now: Now) -> Reply {
        if order.days.is_some() {
            return Err(Refusal::bad("a request has no days; whoever signs it chooses them"));
        }
        let mut pem = String::new();
        let id = self.add_with_new_key(order, |particulars, mut new| {
            pem = request::csr(particulars, new.key.as_mut(), &new.public_key_der)?;
            Ok(Record::pending(pem.clone(), new.stored, now))
        })?;
        let mut reply = self.reply_about(id, now);
        reply["csr"] = pem.into();
        Ok(reply)
    }

    pub(super) fn import(
        &mut self,
        files: &[Secret],
        passphrase: Option<Secret>,
        store: Option<Value>,
        now: Now,
    ) -> Reply {
        let files = files.iter().map(|file| decode("a file", file)).collect::<Result<Vec<_>, _>>()?;
        let parcel = import::read(&Zeroizing::new(files), passphrase.as_ref().map(|text| text.as_str()))?;
        let warnings = import::examine(&parcel.certificate, &parcel.chain, now)?;
        let public_key = parcel.certificate.public_key()?;
        if parcel.key.as_ref().is_some_and(|key| !key.public_eq(&public_key)) {
            return Err(Refusal::new("key_mismatch", "the key does not belong to the certificate"));
        }
        let id = match self.cas.iter().find(|ca| ca.public_key.public_eq(&public_key)).cloned() {
            Some(pending) if pending.stage() == Stage::Pending => self.complete(&pending, &parcel, now)?,
            Some(other) => return Err(same_key(&other)),
            None => self.adopt(&parcel, store, now)?,
        };
        self.renew_crls(now);
        let mut reply = self.reply_about(id, now);
        reply["warnings"] = warnings.into();
        Ok(reply)
    }

    fn complete(&mut self, pending: &Ca, parcel: &Parcel, now: Now) -> Result<Sha256, Refusal> {
        try_out(parcel, self.open_key(pending)?, now)?;
        let key = pending.record.key.clone().ok_or(Error::Unusable("a CA has no key"))?;
        let record = Record::staged(&parcel.certificate, &parcel.chain, key, now)?;
        let record = Record { borrowed: pending.record.borrowed, ..record };
        self.add(self.all_but(pending.id), record, &self.credentials(pending))
    }

    fn adopt(&mut self, parcel: &Parcel, store: Option<Value>, now: Now) -> Result<Sha256, Refusal> {
        check_room(&self.cas)?;
        let (store, credentials) = self.choose_store(store)?;
        let new = match (&parcel.key, &store) {
            (Some(key), _) => keystore::adopt(key, &store, &credentials)?,
            (None, Store::Pkcs11 { .. }) => {
                keystore::find(&parcel.certificate.public_key()?.public_key_to_der()?, &store, &credentials)?
            }
            (None, _) if self.at(Stage::Pending).is_some() => {
                return Err(Refusal::new("key_mismatch", "the certificate is not for the key of any pending request"));
            }
            (None, _) => {
                return Err(Refusal::new("no_key", "the files hold no private key, and no request is pending"));
            }
        };
        let borrowed = parcel.key.is_none();
        let outcome = try_out(parcel, new.key, now).and_then(|()| {
            let record = Record::staged(&parcel.certificate, &parcel.chain, new.stored.clone(), now)?;
            self.add(self.cas.clone(), Record { borrowed, ..record }, &credentials)
        });
        if outcome.is_err() && !borrowed {
            let _ = new.stored.destroy(&credentials);
        }
        outcome
    }

    pub(super) fn add_with_new_key(
        &mut self,
        order: Order,
        write: impl FnOnce(&Particulars, NewKey) -> Result<Record, Error>,
    ) -> Result<Sha256, Refusal> {
        check_room(&self.cas)?;
        let Order { common_name, organisation, algorithm, days, exclude, store } = order;
        let particulars = Particulars { common_name, organisation, days, exclude: exclude.unwrap_or_default() };
        let (store, credentials) = self.choose_store(store)?;
        let new = keystore::generate(algorithm.unwrap_or(Algorithm::P256), &store, &credentials)?;
        let stored = new.stored.clone();
        let record = write(&particulars, new).map_err(Refusal::from);
        record.and_then(|record| self.add(self.cas.clone(), record, &credentials)).inspect_err(|_| {
            // A refusal leaves nothing behind in a token.
            let _ = stored.destroy(&credentials);
        })
    }

    fn add(&mut self, mut cas: Vec<Ca>, record: Record, credentials: &Credentials) -> Result<Sha256, Refusal> {
        let ca = Ca::read(record)?;
        check_name(&cas, &ca)?;
        let (id, secret) = (ca.id, secret_for(&ca, credentials));
        cas.push(ca);
        self.commit(cas)?;
        self.mark_ready(id, secret);
        Ok(id)
    }

    fn choose_store(&self, store: Option<Value>) -> Result<(Store, Credentials), Refusal> {
        let usual = if self.at(Stage::Active).is_some_and(Ca::is_encrypted) { "encrypted" } else { "file" };
        let store = store.unwrap_or_else(|| json!({"kind": usual}));
        let given = |name: &str| store[name].as_str().map(|secret| Secret::new(secret.to_owned()));
        let usual = self.usual_credentials();
        let (passphrase, pin) = (given("passphrase").or(usual.passphrase), given("pin").or(usual.pin));
        let store = Store::deserialize(&store).map_err(|error| Refusal::bad(format!("store: {error}")))?;
        Ok((store, Credentials { passphrase, pin, module: usual.module }))
    }
}

/// Whether one more CA fits beside `cas`.
pub(super) fn check_room(cas: &[Ca]) -> Result<(), Refusal> {
    if cas.iter().filter(|ca| ca.stage() != Stage::Retired).count() >= MAX_LIVE {
        return Err(Refusal::new("too_many", format!("there are {MAX_LIVE} CAs already; discard or retire one")));
    }
    check_history(cas)
}

pub(super) fn check_history(cas: &[Ca]) -> Result<(), Refusal> {
    if cas.len() >= MAX_KEPT {
        return Err(Refusal::new("too_many", format!("this folder has held {MAX_KEPT} CAs, which is the most")));
    }
    Ok(())
}

/// Retired CAs count, since clients may still hold them.
pub(super) fn check_name(cas: &[Ca], new: &Ca) -> Result<(), Refusal> {
    let Some(other) = cas.iter().find(|other| other.shares_name_with(new)) else { return Ok(()) };
    let text = format!("CA {} has the same name, and clients confuse two CAs of one name", other.short_id());
    Err(Refusal::new("same_name", text))
}

fn same_key(other: &Ca) -> Refusal {
    let id = other.short_id();
    match other.stage() {
        Stage::Retired => Refusal::new("retired", format!("this is the key of CA {id}, which was retired for good")),
        _ => Refusal::new("same_key", format!("CA {id} has this key already; a successor needs a new one")),
    }
}

/// Forges a leaf, and verifies it as a strict client would.
fn try_out(parcel: &Parcel, key: Box<dyn SigningKey>, now: Now) -> Result<(), Refusal> {
    let Parcel { certificate, chain, .. } = parcel;
    let name = import::trial_name(&import::constraints(certificate, chain));
    let leaf = Authority::new(certificate.clone(), chain.clone(), key)?.trial_leaf(&name, now)?;
    import::verify_trial(&leaf, certificate, chain, now).map_err(|defect| vec![defect].into())
}
