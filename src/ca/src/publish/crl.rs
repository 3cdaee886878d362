//! A revocation list (RFC 5280, section 5), and the extension by which a certificate points to it.

use margay_model::Now;
use openssl::x509::X509;
use serde::{Deserialize, Serialize};
use yasna::{DERWriter, Tag, construct_der};

use crate::certificate::{SERIAL_BYTES, authority_key_id, extension, write_algorithm, write_time};
use crate::{Error, SigningKey};

const VERSION_2: u8 = 1;
const CRL_NUMBER: &[u64] = &[2, 5, 29, 20];
const DISTRIBUTION_POINTS: &[u64] = &[2, 5, 29, 31];
const URI_TAG: u64 = 6;
/// As far as a leaf is, so that a slow clock which takes the leaf takes its list too.
const BACKDATING: i64 = 86_400;

#[derive(Clone, Serialize, Deserialize)]
pub struct Revoked {
    pub serial: [u8; SERIAL_BYTES],
    /// In seconds since 1970.
    pub at: i64,
}

/// Its number is the time in microseconds, which rises with nothing stored, also across a restore.
pub fn crl(
    certificate: &X509,
    key: &mut dyn SigningKey,
    revoked: &[Revoked],
    now: Now,
    until: i64,
) -> Result<Vec<u8>, Error> {
    let (issuer, algorithm) = (certificate.subject_name().to_der()?, key.algorithm());
    let key_id = certificate.subject_key_id().ok_or(Error::Unusable("the certificate has no key identifier"))?;
    let extensions = [
        authority_key_id(key_id.as_slice()),
        extension(CRL_NUMBER, false, |out| out.write_i64(now.unix_micros.max(0))),
    ];
    let write_entry = |out: DERWriter, entry: &Revoked| {
        out.write_sequence(|out| {
            out.next().write_bigint_bytes(&entry.serial, true);
            write_time(out.next(), entry.at - BACKDATING);
        });
    };
    let body = construct_der(|out| {
        out.write_sequence(|out| {
            out.next().write_u8(VERSION_2);
            write_algorithm(out.next(), algorithm);
            out.next().write_der(&issuer);
            write_time(out.next(), now.unix_seconds().min(until) - BACKDATING);
            write_time(out.next(), until);
            // With nothing revoked, the list of certificates must be absent, not empty.
            if !revoked.is_empty() {
                out.next().write_sequence(|out| revoked.iter().for_each(|entry| write_entry(out.next(), entry)));
            }
            out.next().write_tagged(Tag::context(0), |out| {
                out.write_sequence(|out| out.next().write_der(&extensions.concat()));
            });
        });
    });
    let signature = key.sign(&body)?;
    Ok(construct_der(|out| {
        out.write_sequence(|out| {
            out.next().write_der(&body);
            write_algorithm(out.next(), algorithm);
            out.next().write_bitvec_bytes(&signature, 8 * signature.len());
        });
    }))
}

/// The whole extension, as DER.
pub fn distribution_point(url: &str) -> Vec<u8> {
    let uri = |out: DERWriter| out.write_tagged_implicit(Tag::context(URI_TAG), |out| out.write_bytes(url.as_bytes()));
    let full_name = |out: DERWriter| out.write_tagged(Tag::context(0), uri);
    let point = |out: DERWriter| out.write_sequence(|out| out.next().write_tagged(Tag::context(0), full_name));
    extension(DISTRIBUTION_POINTS, false, |out| out.write_sequence(|out| point(out.next())))
}
