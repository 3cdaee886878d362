//! Writes X.509 certificates (RFC 5280) from parts that are already DER. OpenSSL's own builder encodes and decodes
//! the public key for each certificate, which costs more than the signature.

use jiff::Timestamp;
use jiff::tz::Offset;
use margay_model::message::signer::SubjectField;
use openssl::pkey::{PKeyRef, Private};
use yasna::models::ObjectIdentifier;
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_UTCTIME};
use yasna::{DERWriter, Tag, construct_der};

use crate::key::sha256;
use crate::{Error, SignatureAlgorithm, SigningKey};

pub const SERIAL_BYTES: usize = 16;

const VERSION_3: u8 = 2;
const KEY_ID_BYTES: usize = 20;
/// RFC 5280 writes the years up to this one with two digits.
const LAST_SHORT_YEAR: i16 = 2049;

const SUBJECT_KEY_ID: &[u64] = &[2, 5, 29, 14];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const SUBJECT_ALT_NAME: &[u64] = &[2, 5, 29, 17];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const SERVER_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];
const NAME_CONSTRAINTS: &[u64] = &[2, 5, 29, 30];
const EXTENSION_REQUEST: &[u64] = &[1, 2, 840, 113_549, 1, 9, 14];
const MICROSOFT_TEMPLATE_NAME: &[u64] = &[1, 3, 6, 1, 4, 1, 311, 20, 2];
const EXCLUDED_TAG: u64 = 1;
const DNS_NAME_TAG: u64 = 2;
const ADDRESS_TAG: u64 = 7;

pub const DIGITAL_SIGNATURE: u8 = 0x80;
pub const KEY_ENCIPHERMENT: u8 = 0x20;
pub const CERTIFICATE_SIGNING: u8 = 0x04;
pub const CRL_SIGNING: u8 = 0x02;

/// Both ends are included, in seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub not_before: i64,
    pub not_after: i64,
}

pub struct Unsigned<'a> {
    /// Random bytes.
    pub serial: [u8; SERIAL_BYTES],
    pub issuer: &'a [u8],
    pub validity: Validity,
    pub subject: &'a [u8],
    pub public_key: &'a [u8],
    /// Each holds any number of whole extensions.
    pub extensions: &'a [&'a [u8]],
}

/// A SubjectPublicKeyInfo and its key identifier.
pub struct PublicKey {
    pub der: Vec<u8>,
    pub id: Vec<u8>,
}

impl Unsigned<'_> {
    pub fn sign(mut self, key: &mut dyn SigningKey) -> Result<Vec<u8>, Error> {
        // Positive and of one length, whatever was drawn.
        self.serial[0] = self.serial[0] & 0x3f | 0x40;
        let body = construct_der(|out| self.write(out, key.algorithm()));
        signed(&body, key)
    }

    fn write(&self, out: DERWriter, algorithm: SignatureAlgorithm) {
        out.write_sequence(|out| {
            out.next().write_tagged(Tag::context(0), |out| out.write_u8(VERSION_3));
            out.next().write_bigint_bytes(&self.serial, true);
            write_algorithm(out.next(), algorithm);
            out.next().write_der(self.issuer);
            out.next().write_sequence(|out| {
                write_time(out.next(), self.validity.not_before);
                write_time(out.next(), self.validity.not_after);
            });
            out.next().write_der(self.subject);
            out.next().write_der(self.public_key);
            out.next().write_tagged(Tag::context(3), |out| {
                out.write_sequence(|out| self.extensions.iter().for_each(|der| out.next().write_der(der)));
            });
        });
    }
}

impl PublicKey {
    pub fn of(key: &PKeyRef<Private>) -> Result<PublicKey, Error> {
        let der = key.public_key_to_der()?;
        Ok(PublicKey { id: key_id(&der), der })
    }
}

/// A truncated SHA-256 of the whole SubjectPublicKeyInfo.
pub fn key_id(public_key: &[u8]) -> Vec<u8> {
    sha256(&[public_key])[..KEY_ID_BYTES].to_vec()
}

/// `body` with its signature, as certificates, requests and CRLs all have it.
pub fn signed(body: &[u8], key: &mut dyn SigningKey) -> Result<Vec<u8>, Error> {
    let signature = key.sign(body)?;
    Ok(construct_der(|out| {
        out.write_sequence(|out| {
            out.next().write_der(body);
            write_algorithm(out.next(), key.algorithm());
            out.next().write_bitvec_bytes(&signature, 8 * signature.len());
        });
    }))
}

/// A certification request (RFC 2986).
pub fn request(
    subject: &[u8],
    public_key: &[u8],
    extensions: &[u8],
    key: &mut dyn SigningKey,
) -> Result<Vec<u8>, Error> {
    let write_attribute = |out: DERWriter| {
        out.write_sequence(|out| {
            write_oid(out.next(), EXTENSION_REQUEST);
            out.next().write_set_of(|out| out.next().write_sequence(|out| out.next().write_der(extensions)));
        });
    };
    let body = construct_der(|out| {
        out.write_sequence(|out| {
            out.next().write_u8(0);
            out.next().write_der(subject);
            out.next().write_der(public_key);
            out.next().write_tagged(Tag::context(0), write_attribute);
        });
    });
    signed(&body, key)
}

/// A country must be letters.
pub fn name(fields: &[(SubjectField, &str)]) -> Vec<u8> {
    let write_attribute = |out: DERWriter, field, value| {
        out.write_sequence(|out| {
            write_oid(out.next(), &[2, 5, 4, attribute_number(field)]);
            match field {
                SubjectField::Country => out.next().write_printable_string(value),
                _ => out.next().write_utf8_string(value),
            }
        });
    };
    construct_der(|out| {
        out.write_sequence(|out| {
            for &(field, value) in fields {
                out.next().write_set_of(|out| write_attribute(out.next(), field, value));
            }
        });
    })
}

pub fn alternative_names(dns_names: &[&str], addresses: &[std::net::IpAddr], critical: bool) -> Vec<u8> {
    let write_name = |out: DERWriter, tag, bytes: &[u8]| {
        out.write_tagged_implicit(Tag::context(tag), |out| out.write_bytes(bytes));
    };
    extension(SUBJECT_ALT_NAME, critical, |out| {
        out.write_sequence(|out| {
            for name in dns_names {
                write_name(out.next(), DNS_NAME_TAG, name.as_bytes());
            }
            for address in addresses {
                match address {
                    std::net::IpAddr::V4(address) => write_name(out.next(), ADDRESS_TAG, &address.octets()),
                    std::net::IpAddr::V6(address) => write_name(out.next(), ADDRESS_TAG, &address.octets()),
                }
            }
        });
    })
}

pub fn not_a_ca() -> Vec<u8> {
    extension(BASIC_CONSTRAINTS, true, |out| out.write_sequence(|_| ()))
}

/// `below` is how many CAs may stand between this one and a leaf.
pub fn ca_with_path_length(below: u8) -> Vec<u8> {
    extension(BASIC_CONSTRAINTS, true, |out| {
        out.write_sequence(|out| {
            out.next().write_bool(true);
            out.next().write_u8(below);
        });
    })
}

pub fn excluded_domains(domains: &[String]) -> Vec<u8> {
    let write_subtree = |out: DERWriter, domain: &String| {
        out.write_sequence(|out| {
            out.next().write_tagged_implicit(Tag::context(DNS_NAME_TAG), |out| out.write_bytes(domain.as_bytes()));
        });
    };
    extension(NAME_CONSTRAINTS, true, |out| {
        out.write_sequence(|out| {
            out.next().write_tagged_implicit(Tag::context(EXCLUDED_TAG), |out| {
                out.write_sequence(|out| domains.iter().for_each(|domain| write_subtree(out.next(), domain)));
            });
        });
    })
}

pub fn template_name(name: &str) -> Vec<u8> {
    extension(MICROSOFT_TEMPLATE_NAME, false, |out| out.write_bmp_string(name))
}

pub fn key_usage(bits: u8) -> Vec<u8> {
    extension(KEY_USAGE, true, |out| out.write_bitvec_bytes(&[bits], 8 - bits.trailing_zeros() as usize))
}

pub fn for_servers_only() -> Vec<u8> {
    extension(EXTENDED_KEY_USAGE, false, |out| out.write_sequence(|out| write_oid(out.next(), SERVER_AUTH)))
}

pub fn subject_key_id(id: &[u8]) -> Vec<u8> {
    extension(SUBJECT_KEY_ID, false, |out| out.write_bytes(id))
}

pub fn authority_key_id(id: &[u8]) -> Vec<u8> {
    extension(AUTHORITY_KEY_ID, false, |out| {
        out.write_sequence(|out| out.next().write_tagged_implicit(Tag::context(0), |out| out.write_bytes(id)));
    })
}

pub fn extension(id: &[u64], critical: bool, value: impl FnOnce(DERWriter)) -> Vec<u8> {
    construct_der(|out| {
        out.write_sequence(|out| {
            write_oid(out.next(), id);
            if critical {
                out.next().write_bool(true);
            }
            out.next().write_bytes(&construct_der(value));
        });
    })
}

fn attribute_number(field: SubjectField) -> u64 {
    match field {
        SubjectField::CommonName => 3,
        SubjectField::Country => 6,
        SubjectField::Locality => 7,
        SubjectField::State => 8,
        SubjectField::Organisation => 10,
        SubjectField::Unit => 11,
    }
}

pub fn write_algorithm(out: DERWriter, algorithm: SignatureAlgorithm) {
    out.write_sequence(|out| match algorithm {
        SignatureAlgorithm::EcdsaSha256 => write_oid(out.next(), &[1, 2, 840, 10045, 4, 3, 2]),
        SignatureAlgorithm::EcdsaSha384 => write_oid(out.next(), &[1, 2, 840, 10045, 4, 3, 3]),
        SignatureAlgorithm::RsaSha256 => {
            write_oid(out.next(), &[1, 2, 840, 113_549, 1, 1, 11]);
            out.next().write_null();
        }
    });
}

pub fn write_oid(out: DERWriter, id: &[u64]) {
    out.write_oid(&ObjectIdentifier::from_slice(id));
}

pub fn write_time(out: DERWriter, unix_seconds: i64) {
    let time = Offset::UTC.to_datetime(Timestamp::from_second(unix_seconds.max(0)).unwrap_or(Timestamp::MAX));
    let (tag, format) = match time.year() {
        ..=LAST_SHORT_YEAR => (TAG_UTCTIME, "%y%m%d%H%M%SZ"),
        _ => (TAG_GENERALIZEDTIME, "%Y%m%d%H%M%SZ"),
    };
    out.write_tagged_implicit(tag, |out| out.write_bytes(time.strftime(format).to_string().as_bytes()));
}
