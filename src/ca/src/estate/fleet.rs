//! A fleet's root, which signs the CAs of its nodes and its own CRL, and never a leaf.

use margay_model::Now;
use serde_json::{Map, Value, json};

use super::Estate;
use super::acquire::Order;
use super::action::{Refusal, Reply};
use super::record::{Ca, Record, Stage};
use super::stages::fit_to_sign;
use crate::certificate::SERIAL_BYTES;
use crate::key::sha256;
use crate::ledger::Entry;
use crate::publish::{self, Revoked};
use crate::subordinate::Applicant;
use crate::{Authority, Error, request};

/// No serial ever leaves a root's CRL.
const MAX_REVOKED: usize = 1024;

impl Estate {
    /// The status, with the fleet's roots and the hash of each CRL that is published.
    pub(super) fn fleet_status(&self, now: Now) -> Value {
        let describe = |root: &Ca| {
            let mut described = self.describe(root, now);
            described["revoked"] = root.revoked().iter().map(|entry| hex::encode(entry.serial)).collect();
            described
        };
        let own = self.cas.iter().filter_map(|ca| Some((ca.id, ca.crl()?)));
        let crls =
            self.relayed_crls().chain(own).map(|(id, crl)| (hex::encode(id), hex::encode(sha256(&[&crl])).into()));
        let mut status = self.status(now);
        status["fleet_roots"] = self.cas.iter().filter(|ca| ca.is_fleet_root()).map(describe).collect();
        status["crls"] = crls.collect::<Map<String, Value>>().into();
        status
    }

    pub(super) fn fleet_generate(&mut self, order: Order, now: Now) -> Reply {
        let id = self.add_with_new_key(order, |particulars, mut new| {
            let root = request::fleet_root(particulars, new.key.as_mut(), &new.public_key_der, now)?;
            let record = Record::staged(&root, &[], new.stored, now)?;
            Ok(Record { stage: Stage::FleetRoot, revoked: Some(Vec::new()), ..record })
        })?;
        self.renew_crls(now);
        Ok(self.reply_about(id, now))
    }

    /// Unlike a leaf, a CA is not handed out unless the ledger has it.
    pub(super) fn fleet_sign(&mut self, id: &str, node: &str, csr: &str, now: Now) -> Reply {
        let root = self.fleet_root(id)?;
        let applicant = Applicant::new(node, csr)?;
        fit_to_sign(&root, &self.credentials(&root), now)?;
        let certificate = root.certificate.clone().ok_or(Error::Unusable("a root has no certificate"))?;
        let mut authority = Authority::new(certificate, Vec::new(), self.open_key(&root)?)?;
        let crl_url = self.url.as_deref().map(|base| publish::crl_url(base, &root.id));
        let signed = applicant.certify(&mut authority, crl_url.as_deref(), now)?;

        let ledger = self.ledger.as_ref().ok_or_else(|| Refusal::bad("only the running daemon signs a node's CA"))?;
        let entry = Entry { issuer: root.id, der: &signed.to_der()?, names: &[node.to_owned()], client: None };
        let unrecorded = |error| Refusal::new("not_saved", format!("the ledger cannot be written: {error}"));
        ledger.enter_now(entry, now).map_err(unrecorded)?;
        Ok(json!({"certificate": String::from_utf8_lossy(&signed.to_pem()?)}))
    }

    pub(super) fn fleet_revoke(&mut self, id: &str, serial: &str, now: Now) -> Reply {
        let mut root = self.fleet_root(id)?;
        let serial: Option<[u8; SERIAL_BYTES]> = hex::decode(serial).ok().and_then(|bytes| bytes.try_into().ok());
        let serial = serial.ok_or_else(|| Refusal::bad("the serial of a node's CA is 32 hexadecimal digits"))?;
        if root.revoked().iter().any(|entry| entry.serial == serial) {
            return Ok(self.reply_about(root.id, now));
        }
        if root.revoked().len() >= MAX_REVOKED {
            return Err(Refusal::new("too_many", format!("this root has revoked {MAX_REVOKED} CAs; replace it")));
        }
        fit_to_sign(&root, &self.credentials(&root), now)?;
        root.record.revoked.get_or_insert_default().push(Revoked { serial, at: now.unix_seconds() });
        root.record.crl = Some(self.sign_crl(&root, now, 0)?);
        self.replace(root, now)
    }

    pub(super) fn fleet_retire(&mut self, id: &str, now: Now) -> Reply {
        let root = self.fleet_root(id)?;
        let signs = |ca: &&Ca| matches!(ca.stage(), Stage::Active | Stage::Canary);
        if let Some(own) = self.cas.iter().filter(signs).find(|ca| ca.root() == root.root()) {
            return Err(own.wrong_stage("still signs under this root"));
        }
        self.end(root, false, now)
    }

    fn fleet_root(&self, id: &str) -> Result<Ca, Refusal> {
        self.named_at(id, &[Stage::FleetRoot], "is no fleet's root")
    }
}
