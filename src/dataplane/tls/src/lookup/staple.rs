//! Getting the OCSP response to staple to a certificate of our own.

use margay_model::Now;
use margay_model::message::lookup::{Answer, Lookup};
use openssl::x509::X509;

use super::status::Subject;
use super::{Fetch, ocsp, request};
use crate::der::{Certificate, Signed};
use crate::ffi::pki;

/// Every full handshake carries it.
const MAX_STAPLE_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// In seconds since 1970.
    GoodUntil(i64),
    Revoked,
}

pub fn names_a_responder(certificate: &[u8]) -> bool {
    Certificate::read(certificate).is_some_and(|fields| fields.ocsp_urls().next().is_some())
}

pub fn issuer_among<'a>(certificate: &[u8], candidates: impl IntoIterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    let (name, signed) = (Certificate::read(certificate)?.issuer, Signed::read(certificate)?);
    let mut named = candidates.into_iter().filter(|der| Certificate::read(der).is_some_and(|it| it.subject == name));
    named.find(|der| X509::from_der(der).is_ok_and(|issuer| pki::verify_signature(&signed, &issuer).is_some()))
}

/// One for each responder.
pub fn fetches(certificate: &[u8], issuer: &[u8]) -> Vec<Fetch> {
    let all = request(&Lookup::Revocation { certificate: certificate.to_vec(), issuer: issuer.to_vec() });
    all.into_iter().filter(|fetch| fetch.post.is_some()).map(|it| Fetch { max_bytes: MAX_STAPLE_BYTES, ..it }).collect()
}

pub fn examine(certificate: &[u8], issuer: &[u8], response: &[u8], now: Now) -> Result<Standing, String> {
    let subject = Subject::read(certificate, issuer).ok_or("the certificate is unreadable")?;
    let finding = ocsp::examine(&subject, response, "OCSP", now.unix_seconds())?;
    Ok(if finding.answer == Answer::Good { Standing::GoodUntil(finding.use_until) } else { Standing::Revoked })
}
