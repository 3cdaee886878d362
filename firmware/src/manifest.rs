//! The three lines that begin a bundle, and that make up a detached signature: a title, the manifest, and the
//! signature of those two.

use std::io::{BufRead, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::Digest;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::keys::{MAX_TRUSTED, PublicKey, SigningKey};
use crate::version::Version;

pub const TITLE: &[u8] = b"MARGAY FIRMWARE\n";
pub const FORMAT: u64 = 1;
const ALGORITHM: &str = "ed25519";
const LINE_LIMIT: u64 = 64 * 1024;

/// Unknown fields are ignored. A change that an older reader must not ignore raises `format`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u64,
    pub kind: Kind,
    pub version: Version,
    pub platform: String,
    pub size: u64,
    pub sha256: String,
    /// The keys that replace the trusted ones once this release is confirmed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next_trust: Vec<PublicKey>,
}

/// Signed, so that a disk image joined to its signature is not taken for a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Bundle,
    Detached,
}

impl Manifest {
    /// Reads the three lines, and parses nothing of the manifest unless one of `trusted` signed it.
    pub fn read(input: &mut impl BufRead, kind: Kind, trusted: &[PublicKey]) -> Result<(Self, PublicKey)> {
        read_title(input)?;
        let json = read_line(input)?;
        let signer = check_signature(&[TITLE, &json].concat(), &read_line(input)?, trusted)?;
        let manifest = Self::parse(&json)?;
        if manifest.kind != kind {
            return Err(Code::NotABundle.because("a detached signature and a bundle cannot stand in for each other"));
        }
        Ok((manifest, signer))
    }

    pub fn signed_by(&self, key: &SigningKey) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(|cause| Code::Invalid.because(cause))?;
        let mut lines = [TITLE, &json, b"\n"].concat();
        let signature = BASE64_STANDARD.encode(key.sign(&lines));
        lines.extend(format!("{ALGORITHM} {} {signature}\n", String::from(key.public())).bytes());
        Ok(lines)
    }

    pub fn check_size(&self, found: u64) -> Result<()> {
        let size = self.size;
        match found {
            _ if found < size => Err(Code::Truncated.because(format!("the image ends after {found} of {size} bytes"))),
            _ if found > size => Err(Code::Altered.because(format!("the image goes on after its {size} signed bytes"))),
            _ => Ok(()),
        }
    }

    pub fn check_digest(&self, found: Digest) -> Result<()> {
        if hex::encode(found) != self.sha256 {
            return Err(Code::Altered.because("the image is not the one that was signed: its SHA-256 differs"));
        }
        Ok(())
    }

    fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let malformed = |cause| Code::NotABundle.because(format!("the manifest is malformed: {cause}"));
        let Versioned { format } = serde_json::from_slice(json).map_err(malformed)?;
        if format > FORMAT {
            return Err(Code::NewerFormat.because(format!(
                "the manifest has format {format}, and this release reads {FORMAT}: install a release in between first"
            )));
        }
        let manifest: Self = serde_json::from_slice(json).map_err(malformed)?;
        if manifest.size == 0 || manifest.next_trust.len() > MAX_TRUSTED {
            return Err(Code::NotABundle.because("the manifest names an empty image or too many keys"));
        }
        Ok(manifest)
    }
}

pub fn unreadable(cause: std::io::Error) -> Error {
    Code::Io.because(format!("cannot read the input: {cause}"))
}

fn read_title(input: &mut impl BufRead) -> Result<()> {
    let mut title = Vec::new();
    input.take(TITLE.len() as u64).read_to_end(&mut title).map_err(unreadable)?;
    if title.is_empty() {
        return Err(Code::NotABundle.because("the file is empty"));
    }
    if !TITLE.starts_with(&title) {
        return Err(Code::NotABundle.because("this is not a signed firmware bundle (.mfw)"));
    }
    Ok(())
}

fn read_line(input: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    let length = input.take(LINE_LIMIT).read_until(b'\n', &mut line).map_err(unreadable)?;
    match line.last() {
        Some(b'\n') => Ok(line),
        _ if length as u64 == LINE_LIMIT => Err(Code::Altered.because("the manifest or its signature has no end")),
        _ => Err(Code::Truncated.because("the file ends before its signature does")),
    }
}

fn check_signature(message: &[u8], line: &[u8], trusted: &[PublicKey]) -> Result<PublicKey> {
    let line = String::from_utf8_lossy(line);
    let Some((ALGORITHM, rest)) = line.trim_end_matches('\n').split_once(' ') else {
        return Err(Code::Unsigned.because("the manifest has no signature"));
    };
    let parsed = rest.split_once(' ').and_then(|(key, signature)| {
        Some((PublicKey::try_from(key.to_owned()).ok()?, BASE64_STANDARD.decode(signature).ok()?))
    });
    let (key, signature) = parsed.ok_or_else(|| Code::Altered.because("the signature is damaged"))?;
    if !key.signed(message, &signature) {
        return Err(Code::Altered.because("the signature does not match the manifest"));
    }
    if !trusted.contains(&key) {
        return Err(Code::WrongKey.because(format!("the signing key {} is not trusted", key.fingerprint())));
    }
    Ok(key)
}
