//! Keeps each CA's CRL current. They are stored, so that a signer whose keys are locked still publishes them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use margay_model::Now;

use super::action::Refusal;
use super::keys::KeyState;
use super::record::{Ca, Crl};
use super::{DAY, Estate, disk};
use crate::publish;

/// A key may so be out of reach for four weeks before clients miss a CRL.
const LIFETIME: i64 = 30 * DAY;
const RENEWED_AFTER: i64 = DAY;

impl Estate {
    pub(super) fn renew_crls(&mut self, now: Now) {
        let is_fresh = |crl: &Crl| (0..RENEWED_AFTER).contains(&now.unix_seconds().saturating_sub(crl.made));
        for position in 0..self.cas.len() {
            let ca = &self.cas[position];
            let is_due = now.is_plausible() && ca.stage().renews_crl() && !ca.record.crl.as_ref().is_some_and(is_fresh);
            if !is_due || self.state(ca) != KeyState::Ready {
                continue;
            }
            match self.sign_crl(ca, now, 0) {
                Ok(crl) => {
                    self.cas[position].record.crl = Some(crl);
                    self.unsaved = true;
                    self.generation += 1;
                }
                Err(refusal) => self.note_key_trouble(ca.id, Some(refusal.text)),
            }
        }
        // A full disk must not let a CRL lapse, so this alone is served before it is stored.
        self.unsaved = self.unsaved && disk::save(&self.folder, &self.cas).is_err();
    }

    /// It lasts for the usual time, or to `at_least_until` if that is later.
    pub(super) fn sign_crl(&self, ca: &Ca, now: Now, at_least_until: i64) -> Result<Crl, Refusal> {
        let certificate = ca.certificate.as_ref().ok_or_else(|| ca.wrong_stage("has no CRL"))?;
        let made = now.unix_seconds();
        let until = at_least_until.max(made + LIFETIME);
        let der = publish::crl(certificate, self.open_key(ca)?.as_mut(), ca.revoked(), now, until)?;
        Ok(Crl { base64: BASE64_STANDARD.encode(der), made })
    }
}
