//! A CA: its certificate, the chain above it, and its key.

use margay_model::Now;
use margay_model::time::EARLIEST_PLAUSIBLE;
use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::hash::MessageDigest;
use openssl::sign::Verifier;
use openssl::x509::{X509, X509Ref};

use crate::certificate::Validity;
use crate::key::generate_p256;
use crate::request::{self, Particulars, Signs};
use crate::{Error, SignatureAlgorithm, SigningKey, SoftwareKey, press};

pub(crate) const DAY: i64 = 86_400;
/// The end of 2199, which is later than any plausible clock.
const NO_EXPIRY: i64 = 7_258_118_399;

pub struct Authority {
    pub(crate) lineage: Lineage,
    pub(crate) key: Box<dyn SigningKey>,
}

/// The public half of a CA.
pub struct Lineage {
    pub(crate) certificate: X509,
    /// The issuers above `certificate`, nearest first. The root may be missing.
    pub(crate) chain: Vec<X509>,
    pub(crate) key_id: Vec<u8>,
    pub(crate) validity: Validity,
}

impl Authority {
    /// Checks that the key is the certificate's, and that each certificate is signed by the next.
    pub fn new(certificate: X509, chain: Vec<X509>, mut key: Box<dyn SigningKey>) -> Result<Authority, Error> {
        check_key(key.as_mut(), &certificate)?;
        Ok(Authority { lineage: Lineage::new(certificate, chain)?, key })
    }

    pub fn root(&self) -> &X509Ref {
        self.lineage.root()
    }

    /// When the first certificate of the chain expires, in seconds since 1970.
    pub fn not_after(&self) -> i64 {
        self.lineage.validity.not_after
    }

    /// A leaf like those that clients will get, as DER. Its key is thrown away, so nobody can serve it.
    pub fn trial_leaf(&mut self, name: &str, now: Now) -> Result<Vec<u8>, Error> {
        press::trial(&self.lineage, name, now)?.sign(self.key.as_mut()).map(|leaf| leaf.der)
    }
}

impl Lineage {
    pub fn new(certificate: X509, chain: Vec<X509>) -> Result<Lineage, Error> {
        let certificates: Vec<&X509> = [&certificate].into_iter().chain(&chain).collect();
        for (position, child) in certificates.iter().enumerate() {
            let Some(issuer) = certificates.get(position + 1).or(is_root(child).then_some(child)) else { break };
            let issuer_key = issuer.public_key()?;
            if !child.verify(&issuer_key).unwrap_or(false) {
                return Err(Error::Unusable("a certificate's signature does not verify"));
            }
        }
        let key_id = certificate.subject_key_id().ok_or(Error::Unusable("the certificate has no key identifier"))?;
        let key_id = key_id.as_slice().to_vec();
        let mut validity = Validity { not_before: i64::MIN, not_after: i64::MAX };
        for certificate in certificates {
            validity.not_before = validity.not_before.max(unix_seconds(certificate.not_before())?);
            validity.not_after = validity.not_after.min(unix_seconds(certificate.not_after())?);
        }
        Ok(Lineage { certificate, chain, key_id, validity })
    }

    /// The certificate that clients must trust or, if that is missing, the nearest one below it.
    pub fn root(&self) -> &X509Ref {
        self.chain.last().unwrap_or(&self.certificate)
    }

    /// What a server sends after its leaf.
    pub(crate) fn below_root(&self) -> impl Iterator<Item = &X509> {
        [&self.certificate].into_iter().chain(&self.chain).filter(|certificate| !is_root(certificate))
    }
}

/// A CA's older key may have signed its newer one under the same name; the key identifiers tell that apart.
fn is_root(certificate: &X509Ref) -> bool {
    let key_ids = certificate.authority_key_id().zip(certificate.subject_key_id());
    certificate.subject_name().try_cmp(certificate.issuer_name()).is_ok_and(|order| order.is_eq())
        && key_ids.is_none_or(|(issuer, own)| issuer.as_slice() == own.as_slice())
}

/// A root that is never stored or published. Its name is what a user reads in the client's warning.
pub(crate) fn generate_untrusted() -> Result<Authority, Error> {
    let validity = Validity { not_before: EARLIEST_PLAUSIBLE - request::BACKDATING, not_after: NO_EXPIRY };
    let common_name = request::unique_name("Margay UNTRUSTED: the site failed verification")?;
    let particulars = Particulars { common_name: Some(common_name), ..Particulars::default() };
    let pair = generate_p256()?;
    let mut key = SoftwareKey::new(&pair)?;
    let certificate =
        request::self_signed(&particulars, Signs::Leaves, &mut key, &pair.public_key_to_der()?, validity)?;
    Authority::new(certificate, Vec::new(), Box::new(key))
}

/// Asks for a signature, which works for a key that cannot be read too.
pub(crate) fn check_key(key: &mut dyn SigningKey, certificate: &X509Ref) -> Result<(), Error> {
    const MESSAGE: &[u8] = b"Margay key check";
    let digest = match key.algorithm() {
        SignatureAlgorithm::EcdsaSha256 | SignatureAlgorithm::RsaSha256 => MessageDigest::sha256(),
        SignatureAlgorithm::EcdsaSha384 => MessageDigest::sha384(),
    };
    let (signature, public_key) = (key.sign(MESSAGE)?, certificate.public_key()?);
    let verified = Verifier::new(digest, &public_key).and_then(|mut check| check.verify_oneshot(&signature, MESSAGE));
    verified.unwrap_or(false).then_some(()).ok_or(Error::Unusable("the key does not belong to the certificate"))
}

pub(crate) fn unix_seconds(time: &Asn1TimeRef) -> Result<i64, Error> {
    let since_epoch = Asn1Time::from_unix(0)?.diff(time)?;
    Ok(i64::from(since_epoch.days) * DAY + i64::from(since_epoch.secs))
}
