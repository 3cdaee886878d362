//! One CA, as it is stored and as it is held in memory.

use std::cmp::Ordering;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ipnet::IpNet;
use margay_model::{Now, Sha256};
use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::pkey::{PKey, Public};
use openssl::sha::sha256;
use openssl::x509::{X509, X509Name, X509Req};
use serde::{Deserialize, Serialize};

use super::DAY;
use crate::Error;
use crate::keystore::StoredKey;
use crate::publish::Revoked;

/// In the order in which CAs are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Active,
    Canary,
    Staged,
    Pending,
    Previous,
    /// Signs the CAs of a fleet's nodes, until it is retired.
    FleetRoot,
    Retired,
}

/// Certificates and the request are PEM.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Record {
    pub stage: Stage,
    /// When it entered its stage, in seconds since 1970.
    pub since: Option<i64>,
    pub certificate: Option<String>,
    pub chain: Vec<String>,
    pub csr: Option<String>,
    /// A retired CA has one only until its token has destroyed it.
    pub key: Option<StoredKey>,
    /// The key was in its token before this box knew it, so discarding the CA leaves it there.
    #[serde(default)]
    pub borrowed: bool,
    pub canary_networks: Option<Vec<IpNet>>,
    pub crl: Option<Crl>,
    /// Only a fleet's root has this, also once it is retired. Releases without fleets refuse the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revoked: Option<Vec<Revoked>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Crl {
    pub base64: String,
    pub made: i64,
}

#[derive(Clone)]
pub(super) struct Ca {
    pub record: Record,
    /// The hash of the certificate or, until there is one, of the request.
    pub id: Sha256,
    pub certificate: Option<X509>,
    pub chain: Vec<X509>,
    /// As DER.
    pub subject: Vec<u8>,
    pub public_key: PKey<Public>,
    /// When the whole chain is valid, in seconds since 1970.
    pub validity: Option<(i64, i64)>,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Stage::Active => "active",
            Stage::Canary => "canary",
            Stage::Staged => "staged",
            Stage::Pending => "pending",
            Stage::Previous => "previous",
            Stage::FleetRoot => "fleet_root",
            Stage::Retired => "retired",
        }
    }

    pub fn is_published(self) -> bool {
        self.renews_crl() && self != Stage::FleetRoot
    }

    pub fn renews_crl(self) -> bool {
        !matches!(self, Stage::Pending | Stage::Retired)
    }
}

impl Record {
    pub fn pending(csr: String, key: StoredKey, now: Now) -> Record {
        Record { csr: Some(csr), ..Record::bare(Stage::Pending, key, now) }
    }

    pub fn staged(certificate: &X509, chain: &[X509], key: StoredKey, now: Now) -> Result<Record, Error> {
        let pem = |certificate: &X509| certificate.to_pem().map(|pem| String::from_utf8_lossy(&pem).into_owned());
        let chain = chain.iter().map(pem).collect::<Result<_, _>>()?;
        Ok(Record { certificate: Some(pem(certificate)?), chain, ..Record::bare(Stage::Staged, key, now) })
    }

    fn bare(stage: Stage, key: StoredKey, now: Now) -> Record {
        Record {
            stage,
            since: Some(now.unix_seconds()),
            certificate: None,
            chain: Vec::new(),
            csr: None,
            key: Some(key),
            borrowed: false,
            canary_networks: None,
            crl: None,
            revoked: None,
        }
    }
}

impl Ca {
    pub fn read(record: Record) -> Result<Ca, Error> {
        if record.key.is_none() && record.stage != Stage::Retired {
            return Err(Error::Unusable("a CA has no key"));
        }
        if record.canary_networks.is_some() != (record.stage == Stage::Canary) {
            return Err(Error::Unusable("a canary, and no other CA, must have networks"));
        }
        if record.stage != Stage::Retired && record.revoked.is_some() != (record.stage == Stage::FleetRoot) {
            return Err(Error::Unusable("a fleet's root, and no other CA, must have a list of what it revoked"));
        }
        let parse =
            |pem: &str| X509::from_pem(pem.as_bytes()).map_err(|_| Error::Unusable("a certificate is unreadable"));
        let chain: Vec<X509> = record.chain.iter().map(|pem| parse(pem)).collect::<Result<_, _>>()?;
        if record.stage == Stage::Pending {
            let csr = X509Req::from_pem(record.csr.as_deref().unwrap_or_default().as_bytes());
            let csr = csr.map_err(|_| Error::Unusable("a certificate request is unreadable"))?;
            let (id, subject, public_key) = (sha256(&csr.to_der()?), csr.subject_name().to_der()?, csr.public_key()?);
            return Ok(Ca { record, id, certificate: None, chain, subject, public_key, validity: None });
        }
        let certificate = parse(record.certificate.as_deref().unwrap_or_default())?;
        let (mut from, mut until) = (i64::MIN, i64::MAX);
        for link in chain.iter().chain([&certificate]) {
            from = from.max(unix_seconds(link.not_before())?);
            until = until.min(unix_seconds(link.not_after())?);
        }
        Ok(Ca {
            record,
            id: sha256(&certificate.to_der()?),
            subject: certificate.subject_name().to_der()?,
            public_key: certificate.public_key()?,
            certificate: Some(certificate),
            chain,
            validity: Some((from, until)),
        })
    }

    pub fn stage(&self) -> Stage {
        self.record.stage
    }

    pub fn enter(&mut self, stage: Stage, now: Now) {
        self.record.stage = stage;
        self.record.since = Some(now.unix_seconds());
        self.record.canary_networks = None;
    }

    /// As in messages and in the endpoint's paths.
    pub fn short_id(&self) -> String {
        hex::encode(&self.id[..8])
    }

    /// The top of the chain, as far as it is known.
    pub fn root(&self) -> Option<&X509> {
        self.chain.last().or(self.certificate.as_ref())
    }

    pub fn crl(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&self.record.crl.as_ref()?.base64).ok()
    }

    pub fn is_fleet_root(&self) -> bool {
        self.record.revoked.is_some()
    }

    pub fn revoked(&self) -> &[Revoked] {
        self.record.revoked.as_deref().unwrap_or_default()
    }

    pub fn is_in_token(&self) -> bool {
        matches!(self.record.key, Some(StoredKey::Pkcs11 { .. }))
    }

    pub fn is_encrypted(&self) -> bool {
        matches!(self.record.key, Some(StoredKey::Encrypted { .. }))
    }

    /// Compared as clients do, whatever the case and the string types.
    pub fn shares_name_with(&self, other: &Ca) -> bool {
        let order = || X509Name::from_der(&self.subject)?.try_cmp(X509Name::from_der(&other.subject)?.as_ref());
        order().is_ok_and(Ordering::is_eq)
    }
}

fn unix_seconds(time: &Asn1TimeRef) -> Result<i64, Error> {
    let since_epoch = Asn1Time::from_unix(0)?.diff(time)?;
    Ok(i64::from(since_epoch.days) * DAY + i64::from(since_epoch.secs))
}
