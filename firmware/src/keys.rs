//! Ed25519 keys, in the PEM files that OpenSSL also reads and writes.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use crate::error::{Code, Context, Error, Result};
use crate::files;

/// The DER before the 32 bytes of a key (RFC 8410).
const PUBLIC_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const PRIVATE_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
/// As many as a manifest and the slot records have room for.
pub const MAX_TRUSTED: usize = 32;

/// In JSON and on a signature line, a key is the base64 of its 32 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// Reads one or more keys.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let mut keys = Vec::new();
        for der in read_pem(path, "PUBLIC KEY")? {
            let bytes = der.strip_prefix(PUBLIC_PREFIX).and_then(|bytes| bytes.try_into().ok());
            let key = Self(bytes.ok_or_else(|| bad_file(path, "holds a key that is not Ed25519"))?);
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        if keys.len() > MAX_TRUSTED {
            return Err(bad_file(path, &format!("holds more than {MAX_TRUSTED} keys")));
        }
        Ok(keys)
    }

    pub fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(message, signature).is_ok()
    }

    pub fn fingerprint(&self) -> String {
        hex::encode(digest(&SHA256, &self.der()))
    }

    fn der(&self) -> Vec<u8> {
        [PUBLIC_PREFIX, &self.0].concat()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        BASE64_STANDARD.encode(key.0)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or("not an Ed25519 key")
    }
}

pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    /// Writes `signing.key` and `signing.pub`, and never over a key that is there.
    pub fn generate(folder: &Path) -> Result<Self> {
        let (private, public) = (folder.join("signing.key"), folder.join("signing.pub"));
        if let Some(taken) = [&private, &public].into_iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(bad_file(taken, "exists already, and is kept"));
        }
        let mut seed = [0; 32];
        SystemRandom::new().fill(&mut seed).map_err(|_| Code::Io.because("the system gives no random numbers"))?;
        let key = Self(Ed25519KeyPair::from_seed_unchecked(&seed).map_err(|cause| Code::Io.because(cause))?);
        fs::create_dir_all(folder).cannot("create", folder)?;
        write_pem(&private, 0o600, "PRIVATE KEY", &[PRIVATE_PREFIX, &seed].concat())?;
        write_pem(&public, 0o644, "PUBLIC KEY", &key.public().der())?;
        Ok(key)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let [der] = &read_pem(path, "PRIVATE KEY")?[..] else {
            return Err(bad_file(path, "holds more than one private key"));
        };
        let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der);
        pair.map(Self).map_err(|_| bad_file(path, "holds a key that is not Ed25519"))
    }

    pub fn public(&self) -> PublicKey {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(self.0.public_key().as_ref());
        PublicKey(bytes)
    }

    pub fn sign(&self, message: &[u8]) -> impl AsRef<[u8]> {
        self.0.sign(message)
    }
}

/// The blocks with this label, at least one. Text around them is ignored, as is all after a `#`.
fn read_pem(path: &Path, label: &str) -> Result<Vec<Vec<u8>>> {
    let text = files::read_text(path)?;
    let text: String = text.split(['\r', '\n']).filter_map(|line| line.split('#').next()).collect();
    let mut blocks = Vec::new();
    for block in text.split(&format!("-----BEGIN {label}-----")).skip(1) {
        let body = block.split_once(&format!("-----END {label}-----")).map(|(body, _)| body);
        let der = body.and_then(|body| BASE64_STANDARD.decode(body.split_whitespace().collect::<String>()).ok());
        blocks.push(der.ok_or_else(|| bad_file(path, &format!("has a damaged {label} block")))?);
    }
    if blocks.is_empty() {
        let other = text.split("-----BEGIN ").nth(1).and_then(|rest| rest.split_once("-----"));
        let instead = other.map(|(other, _)| format!(", but {other:.40}")).unwrap_or_default();
        return Err(bad_file(path, &format!("has no {label} block{instead}")));
    }
    Ok(blocks)
}

fn write_pem(path: &Path, mode: u32, label: &str, der: &[u8]) -> Result<()> {
    let text = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der));
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path).cannot("create", path)?;
    file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).cannot("write", path)
}

fn bad_file(path: &Path, fault: &str) -> Error {
    Code::Invalid.because(format!("{} {fault}", path.display()))
}
