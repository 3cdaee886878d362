//! What to fetch for a [`Lookup`], and what the fetched bytes prove. The fetcher does the I/O.

mod crl;
pub(crate) mod ocsp;
mod sources;
pub mod staple;
pub(crate) mod status;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use margay_model::message::lookup::{Answer, Finding, Lookup};
use margay_model::{Now, Sha256};
use openssl::pkcs7::Pkcs7;
use openssl::x509::X509;

use crate::{Cache, sha256};
use crl::Crl;
use status::{DAY, Subject};

const MAX_ISSUERS_BYTES: usize = 128 << 10;
const MAX_OCSP_BYTES: usize = 64 << 10;
const MAX_CRL_BYTES: usize = 64 << 20;
/// In one answer.
const MAX_ISSUERS: usize = 64;
const CRL_CACHE_BYTES: usize = 128 << 20;
/// What a CRL takes beside its index.
const CRL_BYTES: usize = 1024;
/// A source is asked again after this many seconds, even if its answer has not run out.
const RECHECK: i64 = 6 * 3600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub url: String,
    /// The content type and the body.
    pub post: Option<(&'static str, Vec<u8>)>,
    pub max_bytes: usize,
}

/// Judges fetched bytes, and keeps the CRLs among them, each with the time at which to fetch it again.
pub struct Examiner {
    crls: Mutex<Cache<Sha256, (Arc<Crl>, i64)>>,
}

/// In the order in which to try them: OCSP before CRLs.
pub fn request(lookup: &Lookup) -> Vec<Fetch> {
    let fetch = |url: &str, post, max_bytes| Fetch { url: url.to_owned(), post, max_bytes };
    let subject = match lookup {
        Lookup::Issuers { url } => return vec![fetch(url, None, MAX_ISSUERS_BYTES)],
        Lookup::Revocation { certificate, issuer } => Subject::read(certificate, issuer),
    };
    let Some(subject) = subject else { return Vec::new() };
    let mut fetches = Vec::new();
    if let Ok(question) = ocsp::request(&subject) {
        let post = Some(("application/ocsp-request", question));
        fetches.extend(subject.fields.ocsp_urls().map(|url| fetch(url, post.clone(), MAX_OCSP_BYTES)));
    }
    fetches.extend(subject.fields.crl_urls().map(|url| fetch(url, None, MAX_CRL_BYTES)));
    fetches
}

impl Default for Examiner {
    fn default() -> Examiner {
        Examiner { crls: Mutex::new(Cache::new(CRL_CACHE_BYTES)) }
    }
}

impl Examiner {
    /// The answer of a CRL that is already here.
    pub fn cached(&self, lookup: &Lookup, now: Now) -> Option<Finding> {
        let Lookup::Revocation { certificate, issuer } = lookup else { return None };
        let (subject, now) = (Subject::read(certificate, issuer)?, now.unix_seconds());
        subject.fields.crl_urls().find_map(|url| {
            let (crl, until) = self.kept(&subject, url, now)?;
            crl.finding(&subject, url, now).ok().map(|finding| good_until(finding, until))
        })
    }

    /// An error says why this body is no answer. The next [`Fetch`] may give one.
    pub fn examine(&self, lookup: &Lookup, fetch: &Fetch, body: &[u8], now: Now) -> Result<Finding, String> {
        let (url, now) = (&fetch.url, now.unix_seconds());
        let Lookup::Revocation { certificate, issuer } = lookup else {
            let issuers = certificates_in(body).ok_or("no certificate as DER, PEM or PKCS#7")?;
            return Ok(Finding { answer: Answer::Issuers(issuers), use_until: now + DAY });
        };
        let subject = Subject::read(certificate, issuer).ok_or("the certificate is unreadable")?;
        if fetch.post.is_some() {
            let finding = ocsp::examine(&subject, body, &format!("OCSP at {url}"), now)?;
            return Ok(good_until(finding, now + RECHECK));
        }
        let (crl, until) = match self.kept(&subject, url, now) {
            Some(kept) => kept,
            None => self.keep(&subject, url, Crl::read(body, &subject)?, now),
        };
        Ok(good_until(crl.finding(&subject, url, now)?, until))
    }

    fn kept(&self, subject: &Subject<'_>, url: &str, now: i64) -> Option<(Arc<Crl>, i64)> {
        self.crls().get(&crl_id(subject, url)).filter(|(_, until)| now < *until).cloned()
    }

    fn keep(&self, subject: &Subject<'_>, url: &str, crl: Crl, now: i64) -> (Arc<Crl>, i64) {
        let until = crl.standing.until.min(now + RECHECK);
        let crl = Arc::new(crl);
        // One that is of no use now must not stand in the way of a better copy.
        if crl.standing.vouches_at(now).is_ok() {
            self.crls().insert(crl_id(subject, url), (crl.clone(), until), CRL_BYTES + crl.bytes());
        }
        (crl, until)
    }

    fn crls(&self) -> MutexGuard<'_, Cache<Sha256, (Arc<Crl>, i64)>> {
        self.crls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A CRL was checked against one issuer, and answers for no other that names its address.
fn crl_id(subject: &Subject<'_>, url: &str) -> Sha256 {
    sha256([subject.issuer_fields.key, subject.fields.issuer, url.as_bytes()])
}

fn good_until(mut finding: Finding, limit: i64) -> Finding {
    if finding.answer == Answer::Good {
        finding.use_until = finding.use_until.min(limit);
    }
    finding
}

fn certificates_in(body: &[u8]) -> Option<Vec<Vec<u8>>> {
    let in_bundle = || {
        let bundle = Pkcs7::from_der(body).or_else(|_| Pkcs7::from_pem(body)).ok()?;
        Some(bundle.signed()?.certificates()?.iter().map(ToOwned::to_owned).collect())
    };
    let single = X509::from_der(body).ok().map(|certificate| vec![certificate]);
    let certificates: Vec<X509> = single.or_else(in_bundle).or_else(|| X509::stack_from_pem(body).ok())?;
    let all: Vec<_> = certificates.iter().take(MAX_ISSUERS).filter_map(|found| found.to_der().ok()).collect();
    Some(all).filter(|all| !all.is_empty())
}
