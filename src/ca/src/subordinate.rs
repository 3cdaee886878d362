//! A node's CA under a fleet's root, on one fixed template. Of the request, only the key is used.

use margay_model::Now;
use margay_model::message::signer::SubjectField;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Public};
use openssl::rand::rand_bytes;
use openssl::x509::{X509, X509Req};

use crate::certificate::{self, CERTIFICATE_SIGNING, CRL_SIGNING, SERIAL_BYTES, Unsigned, Validity};
use crate::request::{BACKDATING, unique_name};
use crate::{Authority, Error, SignatureAlgorithm, publish};

const MAX_NODE_BYTES: usize = 253;
/// What a common name has room for, beside the title and the suffix.
const NODE_CHARACTERS_SHOWN: usize = 43;

/// A node that has shown that it holds a usable key.
pub struct Applicant {
    node: String,
    key: PKey<Public>,
}

impl Applicant {
    pub fn new(node: &str, csr: &str) -> Result<Applicant, Error> {
        if node.trim().is_empty() || node.len() > MAX_NODE_BYTES || node.contains(char::is_control) {
            return Err(Error::Unusable("a node's name must be 1 to 253 bytes of printable text"));
        }
        let unreadable = |_| Error::Unusable("the request is not a certificate request in PEM");
        let request = X509Req::from_pem(csr.as_bytes()).map_err(unreadable)?;
        let key = request.public_key().map_err(unreadable)?;
        SignatureAlgorithm::of(&key)?;
        if !request.verify(&key).unwrap_or(false) {
            return Err(Error::Unusable("the request is not signed by its own key"));
        }
        Ok(Applicant { node: node.to_owned(), key })
    }

    /// It lasts as long as `root`, whose name constraints bind it too.
    pub fn certify(&self, root: &mut Authority, crl_url: Option<&str>, now: Now) -> Result<X509, Error> {
        let issuer = &root.lineage;
        if issuer.certificate.public_key()?.public_eq(&self.key) {
            return Err(Error::Unusable("the request has the root's own key"));
        }
        let public_key = self.key.public_key_to_der()?;
        let mut serial = [0; SERIAL_BYTES];
        rand_bytes(&mut serial)?;
        let not_before = issuer.validity.not_before.max(now.unix_seconds() - BACKDATING);
        let unsigned = Unsigned {
            serial,
            issuer: &issuer.certificate.subject_name().to_der()?,
            validity: Validity { not_before, ..issuer.validity },
            subject: &self.name(&issuer.certificate)?,
            public_key: &public_key,
            extensions: &[
                &certificate::ca_with_path_length(0),
                &certificate::key_usage(CERTIFICATE_SIGNING | CRL_SIGNING),
                &certificate::for_servers_only(),
                &certificate::subject_key_id(&certificate::key_id(&public_key)),
                &certificate::authority_key_id(&issuer.key_id),
                &crl_url.map(publish::distribution_point).unwrap_or_default(),
            ],
        };
        Ok(X509::from_der(&unsigned.sign(root.key.as_mut())?)?)
    }

    fn name(&self, root: &X509) -> Result<Vec<u8>, Error> {
        let organisation = root.subject_name().entries_by_nid(Nid::ORGANIZATIONNAME).next();
        let organisation = organisation.ok_or(Error::Unusable("the root names no organisation"))?.data().to_string()?;
        let node: String = self.node.chars().take(NODE_CHARACTERS_SHOWN).collect();
        let common_name = unique_name(&format!("Margay node {node}"))?;
        Ok(certificate::name(&[(SubjectField::Organisation, &organisation), (SubjectField::CommonName, &common_name)]))
    }
}
