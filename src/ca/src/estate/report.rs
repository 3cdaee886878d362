//! What is told and published about the CAs. No key passes through here.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use margay_model::message::signer::Document;
use margay_model::time::rfc3339;
use margay_model::{Now, Sha256};
use openssl::pkey::Id;
use openssl::sha::sha256;
use openssl::x509::{X509, X509Name, X509NameRef};
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::{Refusal, Reply};
use super::keys::KeyState;
use super::record::{Ca, Stage};
use super::{DAY, Estate};
use crate::import;
use crate::publish::{self, Published};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Format {
    Pem,
    Der,
    Chain,
    Csr,
    Mobileconfig,
    Crl,
}

impl Estate {
    /// The reply to `status`. The counts of handshakes are not known here.
    pub fn status(&self, now: Now) -> Value {
        let own = self.listed().into_iter().filter(|ca| !ca.is_fleet_root());
        let authorities: Vec<Value> = own.map(|ca| self.describe(ca, now)).collect();
        json!({"ok": true, "authorities": authorities})
    }

    /// Every published root once, the active one first.
    pub fn roots_pem(&self) -> Vec<u8> {
        let mut roots = Vec::new();
        for pem in self.published().iter().filter_map(|published| published.root.to_pem().ok()) {
            if !roots.contains(&pem) {
                roots.push(pem);
            }
        }
        roots.concat()
    }

    /// What the plain-HTTP endpoint serves. Of a retired CA, and of those of the fleet, that is only the CRL.
    pub fn documents(&self) -> Vec<Document> {
        let unpublished = self.cas.iter().filter(|ca| !ca.stage().is_published());
        let crls = unpublished.filter_map(|ca| Some((ca.id, ca.crl()?))).chain(self.relayed_crls());
        let mut documents = publish::documents(&self.published());
        documents.extend(crls.map(|(id, crl)| publish::crl_document(&id, crl)));
        documents
    }

    pub(super) fn export(&mut self, id: Option<&str>, format: Format, now: Now) -> Reply {
        if format == Format::Crl {
            self.renew_crls(now);
        }
        let usual = if format == Format::Csr { Stage::Pending } else { Stage::Active };
        let ca = match id {
            Some(id) => self.named(id)?,
            None => self.at(usual).ok_or_else(|| Refusal::new("wrong_stage", format!("no CA is {}", usual.name())))?,
        };
        let data = match (format, ca.certificate.as_ref().zip(ca.root())) {
            (Format::Csr, _) => ca.record.csr.clone().ok_or_else(|| ca.wrong_stage("has no request"))?.into_bytes(),
            (_, None) => return Err(ca.wrong_stage("has no certificate yet")),
            (Format::Pem, Some((certificate, _))) => certificate.to_pem()?,
            (Format::Der, Some((certificate, _))) => certificate.to_der()?,
            (Format::Chain, _) => {
                ca.record.certificate.iter().chain(&ca.record.chain).flat_map(|pem| pem.bytes()).collect()
            }
            (Format::Mobileconfig, Some((_, root))) => publish::mobileconfig(root),
            (Format::Crl, _) => match ca.crl() {
                Some(crl) => crl,
                None => {
                    self.open_key(ca)?;
                    return Err(Refusal::new("unusable", "this CA has not been able to sign a CRL yet"));
                }
            },
        };
        Ok(json!({"data": BASE64_STANDARD.encode(data)}))
    }

    pub(super) fn reply_about(&self, id: Sha256, now: Now) -> Value {
        json!({"authority": self.cas.iter().find(|ca| ca.id == id).map(|ca| self.describe(ca, now))})
    }

    fn published(&self) -> Vec<Published<'static>> {
        let cas = self.listed().into_iter().filter(|ca| ca.stage().is_published());
        cas.filter_map(|ca| {
            Some(Published { id: ca.id, root: ca.root()?.clone(), stage: ca.stage().name(), crl: ca.crl() })
        })
        .collect()
    }

    pub(super) fn describe(&self, ca: &Ca, now: Now) -> Value {
        let date = |seconds: i64| rfc3339(seconds.saturating_mul(1_000_000));
        let certificate = ca.certificate.as_ref();
        let constraints = certificate.map(|own| import::constraints(own, &ca.chain)).unwrap_or_default();
        let is_root = |own: &X509| own.public_key().and_then(|key| own.verify(&key)).unwrap_or(false);
        let (state, trouble) = match self.state(ca) {
            _ if ca.record.key.is_none() => ("destroyed", None),
            _ if ca.stage() == Stage::Retired => ("awaiting_destruction", None),
            KeyState::Ready => ("ready", None),
            KeyState::Locked => ("locked", None),
            KeyState::Unavailable(why) => ("unavailable", Some(why)),
        };
        json!({
            "id": hex::encode(ca.id),
            "stage": ca.stage().name(),
            "subject": X509Name::from_der(&ca.subject).ok().map(|subject| name_text(&subject)),
            "issuer": certificate.map(|own| name_text(own.issuer_name())),
            "not_before": ca.validity.map(|(from, _)| date(from)),
            "not_after": ca.validity.map(|(_, until)| date(until)),
            "days_left": ca.validity.map(|(_, until)| (until - now.unix_seconds()).div_euclid(DAY)),
            "key": {
                "store": ca.record.key.as_ref().map(|key| key.store_name()),
                "algorithm": format!("{}{}", if ca.public_key.id() == Id::RSA { "rsa" } else { "p" }, ca.public_key.bits()),
                "state": state,
                "trouble": trouble,
            },
            "is_root": certificate.is_some_and(is_root),
            "root_sha256": ca.root().and_then(|root| root.to_der().ok()).map(|der| hex::encode(sha256(&der))),
            "canary_networks": ca.record.canary_networks.as_deref().unwrap_or_default(),
            "excluded": constraints.excluded,
            // A list for each certificate that has one; a name must be in all of them.
            "permitted": constraints.permitted,
            "since": ca.record.since.map(date),
        })
    }
}

fn name_text(name: &X509NameRef) -> String {
    let parts = name.entries().map(|entry| {
        let value = entry.data().to_string().unwrap_or_default().replace(char::is_control, "\u{fffd}");
        format!("{}={value}", entry.object().nid().short_name().unwrap_or("?"))
    });
    parts.collect::<Vec<_>>().join(", ")
}
