//! A new root, or a request for a subordinate CA, over a key that may be out of reach in a token.

use margay_model::Now;
use margay_model::message::signer::SubjectField;
use margay_model::time::EARLIEST_PLAUSIBLE;
use openssl::rand::rand_bytes;
use openssl::x509::{X509, X509Req};

use crate::authority::DAY;
use crate::certificate::{self, CERTIFICATE_SIGNING, CRL_SIGNING, SERIAL_BYTES, Unsigned, Validity};
use crate::{Error, SigningKey};

/// Ten years.
const DEFAULT_DAYS: u32 = 3653;
const MAX_DAYS: u32 = 36_525;
/// More than any leaf's, so that a new root is valid for every client that would take its leaves.
pub(crate) const BACKDATING: i64 = 2 * DAY;
/// RFC 5280, appendix A.
const MAX_NAME_CHARACTERS: usize = 64;
const MAX_DOMAIN_BYTES: usize = 253;
const MAX_EXCLUDED: usize = 1000;
/// AD CS refuses a request that names no template. This is its own for subordinates.
const TEMPLATE: &str = "SubCA";

#[derive(Clone, Debug, Default)]
pub struct Particulars {
    pub common_name: Option<String>,
    pub organisation: Option<String>,
    /// Domains that the CA may never certify, nor anything below them.
    pub exclude: Vec<String>,
    pub days: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Signs {
    Leaves,
    Nodes,
}

pub fn root(
    particulars: &Particulars,
    key: &mut dyn SigningKey,
    public_key_der: &[u8],
    now: Now,
) -> Result<X509, Error> {
    self_signed(particulars, Signs::Leaves, key, public_key_der, particulars.validity(now)?)
}

pub(crate) fn fleet_root(
    particulars: &Particulars,
    key: &mut dyn SigningKey,
    public_key_der: &[u8],
    now: Now,
) -> Result<X509, Error> {
    self_signed(particulars, Signs::Nodes, key, public_key_der, particulars.validity(now)?)
}

pub(crate) fn self_signed(
    particulars: &Particulars,
    signs: Signs,
    key: &mut dyn SigningKey,
    public_key_der: &[u8],
    validity: Validity,
) -> Result<X509, Error> {
    let name = particulars.name(signs)?;
    let mut serial = [0; SERIAL_BYTES];
    rand_bytes(&mut serial)?;
    let issuer_id = certificate::authority_key_id(&certificate::key_id(public_key_der));
    let extensions: &[&[u8]] = &[&particulars.extensions(signs, public_key_der)?, &issuer_id];
    let root = Unsigned { serial, issuer: &name, validity, subject: &name, public_key: public_key_der, extensions };
    Ok(X509::from_der(&root.sign(key)?)?)
}

/// As PEM.
pub fn csr(particulars: &Particulars, key: &mut dyn SigningKey, public_key_der: &[u8]) -> Result<String, Error> {
    let extensions =
        [particulars.extensions(Signs::Leaves, public_key_der)?, certificate::template_name(TEMPLATE)].concat();
    let der = certificate::request(&particulars.name(Signs::Leaves)?, public_key_der, &extensions, key)?;
    Ok(String::from_utf8_lossy(&X509Req::from_der(&der)?.to_pem()?).into())
}

impl Particulars {
    fn validity(&self, now: Now) -> Result<Validity, Error> {
        // A root dated by a wrong clock would be useless once the clock is set.
        let start = if now.is_plausible() { now.unix_seconds() } else { EARLIEST_PLAUSIBLE };
        Ok(Validity { not_before: start - BACKDATING, not_after: start + self.lifetime()? })
    }

    fn lifetime(&self) -> Result<i64, Error> {
        match self.days.unwrap_or(DEFAULT_DAYS) {
            days @ 1..=MAX_DAYS => Ok(i64::from(days) * DAY),
            _ => Err(Error::Unusable("days must be from 1 to 36525")),
        }
    }

    fn name(&self, signs: Signs) -> Result<Vec<u8>, Error> {
        let default = unique_name(if signs == Signs::Nodes { "Margay Fleet Root" } else { "Margay Inspection CA" })?;
        let fields = [
            (SubjectField::Organisation, self.organisation.as_deref().unwrap_or("Margay").trim()),
            (SubjectField::CommonName, self.common_name.as_deref().unwrap_or(&default).trim()),
        ];
        let fits = |it: &str| (1..=MAX_NAME_CHARACTERS).contains(&it.chars().count()) && !it.contains(char::is_control);
        if !fields.iter().all(|(_, value)| fits(value)) {
            return Err(Error::Unusable("a common name or an organisation must be 1 to 64 printable characters"));
        }
        Ok(certificate::name(&fields))
    }

    fn extensions(&self, signs: Signs, public_key_der: &[u8]) -> Result<Vec<u8>, Error> {
        let mut excluded = self.exclude.iter().map(|text| domain(text)).collect::<Result<Vec<_>, _>>()?;
        excluded.sort();
        excluded.dedup();
        if excluded.len() > MAX_EXCLUDED {
            return Err(Error::Unusable("at most 1000 domains can be excluded"));
        }
        let mut extensions = certificate::ca_with_path_length(u8::from(signs == Signs::Nodes));
        extensions.extend(certificate::key_usage(CERTIFICATE_SIGNING | CRL_SIGNING));
        extensions.extend(certificate::subject_key_id(&certificate::key_id(public_key_der)));
        if !excluded.is_empty() {
            extensions.extend(certificate::excluded_domains(&excluded));
        }
        Ok(extensions)
    }
}

/// `title` with a random suffix, because clients confuse two CAs of one name.
pub(crate) fn unique_name(title: &str) -> Result<String, Error> {
    let mut suffix = [0; 4];
    rand_bytes(&mut suffix)?;
    Ok(format!("{title} {:08X}", u32::from_be_bytes(suffix)))
}

/// `*.a.example` and `.a.example` become `a.example`, the only form that all clients read alike.
fn domain(text: &str) -> Result<String, Error> {
    let text = text.trim().to_ascii_lowercase();
    let name = text.strip_prefix("*.").unwrap_or(&text).trim_matches('.');
    let is_label = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if name.len() > MAX_DOMAIN_BYTES || !name.split('.').all(is_label) || name.parse::<std::net::IpAddr>().is_ok() {
        return Err(Error::Unusable("exclude takes domains such as bank.example, international ones in the xn-- form"));
    }
    Ok(name.into())
}
