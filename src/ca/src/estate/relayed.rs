//! The CRLs of a fleet's root and of its other nodes. A client may ask any node for any of them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use margay_model::Sha256;
use openssl::x509::{X509, X509Crl};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::action::{Refusal, Reply, decode};
use super::{Estate, disk};
use crate::key::sha256;

/// Each worker gets them all in one message. The list that was renewed longest ago gives way.
const MAX_LISTS: usize = 1024;
const MAX_TOTAL_BYTES: usize = 1 << 20;
const MAX_LIST_BYTES: usize = 64 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Relayed {
    /// The hash of the certificate that signed it.
    issuer: Sha256,
    base64: String,
}

impl Estate {
    /// Takes only a list that is signed within the hierarchy of one of this box's CAs, and that takes nothing back.
    pub(super) fn fleet_publish(&mut self, certificate: &str, crl: &str) -> Reply {
        let issuer = X509::from_pem(certificate.as_bytes()).map_err(|_| Refusal::bad("certificate is not PEM"))?;
        let (id, der) = (sha256(&[&issuer.to_der()?]), decode("crl", crl)?);
        if der.len() > MAX_LIST_BYTES {
            return Err(Refusal::bad(format!("crl is larger than {MAX_LIST_BYTES} bytes")));
        }
        let list = X509Crl::from_der(&der).map_err(|_| Refusal::bad("crl is not a CRL in DER"))?;
        let has_signed = |above: &X509| above.public_key().and_then(|key| issuer.verify(&key)).unwrap_or(false);
        if !self.cas.iter().flat_map(|ca| &ca.chain).any(has_signed) {
            return Err(Refusal::new("unrelated", "no issuer of this box's CAs has signed the certificate"));
        }
        if !issuer.public_key().and_then(|key| list.verify(&key)).unwrap_or(false) {
            return Err(Refusal::new("bad_signature", "the CRL is not signed by the certificate's key"));
        }
        let held =
            self.relayed_crls().find(|(other, _)| *other == id).and_then(|(_, der)| X509Crl::from_der(&der).ok());
        if held.is_some_and(|held| !supersedes(&list, &held)) {
            return Err(Refusal::new("stale", "the CRL is older than the one that is published, or revokes less"));
        }

        let mut lists: Vec<Relayed> = self.relayed.iter().filter(|other| other.issuer != id).cloned().collect();
        lists.push(Relayed { issuer: id, base64: BASE64_STANDARD.encode(der) });
        while lists.len() > MAX_LISTS || lists.iter().map(|list| list.base64.len()).sum::<usize>() > MAX_TOTAL_BYTES {
            lists.remove(0);
        }
        disk::save_relayed(&self.folder, &lists)?;
        self.relayed = lists;
        self.generation += 1;
        Ok(json!({}))
    }

    /// As DER. For a CA whose key is here, the box's own list is the one that counts.
    pub(super) fn relayed_crls(&self) -> impl Iterator<Item = (Sha256, Vec<u8>)> {
        let foreign = self.relayed.iter().filter(|list| self.cas.iter().all(|ca| ca.id != list.issuer));
        foreign.filter_map(|list| Some((list.issuer, BASE64_STANDARD.decode(&list.base64).ok()?)))
    }
}

fn supersedes(new: &X509Crl, old: &X509Crl) -> bool {
    let serials = |list: &X509Crl| -> Vec<Vec<u8>> {
        let entries = list.get_revoked().into_iter().flatten();
        entries.filter_map(|entry| Some(entry.serial_number().to_bn().ok()?.to_vec())).collect()
    };
    let (now, before) = (serials(new), serials(old));
    // A revocation counts even if the clock of the root's node was set back.
    before.iter().all(|serial| now.contains(serial))
        && (now.len() > before.len() || new.last_update() >= old.last_update())
}
