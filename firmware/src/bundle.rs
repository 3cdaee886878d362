//! Making and checking bundles and detached signatures, on any host.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use ring::digest::{self, Digest, SHA256};

use crate::error::{Code, Context, Result};
use crate::files;
use crate::keys::{PublicKey, SigningKey};
use crate::manifest::{FORMAT, Kind, Manifest, TITLE, unreadable};
use crate::version::Version;

const READ_SIZE: usize = 256 * 1024;

/// What a release is signed with and as.
#[derive(clap::Args)]
pub struct Signing {
    /// The private key, signing.key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Such as 1.4.0 or 1.4.0-rc.1
    #[arg(long)]
    version: Version,
    /// Such as debian-amd64 or freebsd-amd64
    #[arg(long, value_parser = parse_platform)]
    platform: String,
}

impl Signing {
    pub fn pack(&self, image: &Path, next_trust: Option<&Path>, out: &Path) -> Result<()> {
        let key = SigningKey::read(&self.key)?;
        let target = out.canonicalize().ok();
        let mut inputs = [&self.key, image].into_iter().chain(next_trust);
        if target.is_some() && inputs.any(|input| input.canonicalize().ok() == target) {
            return Err(Code::Invalid.because(format!("{} is one of the inputs, and is kept", out.display())));
        }
        let (mut input, mut manifest) = self.describe(image, Kind::Bundle)?;
        manifest.next_trust = next_trust.map(PublicKey::read_all).transpose()?.unwrap_or_default();
        files::replace(out, |file| {
            // The head's length does not depend on the digest, so one pass over the image will do.
            file.write_all(&vec![0; manifest.signed_by(&key)?.len()]).cannot("write", out)?;
            take_digest(&mut manifest, &mut input, file).cannot("pack", image)?;
            let head = manifest.signed_by(&key)?;
            file.rewind().and_then(|()| file.write_all(&head)).cannot("write", out)
        })
    }

    pub fn sign(&self, image: &Path) -> Result<()> {
        let key = SigningKey::read(&self.key)?;
        let (mut input, mut manifest) = self.describe(image, Kind::Detached)?;
        take_digest(&mut manifest, &mut input, &mut io::sink()).cannot("read", image)?;
        let out = files::with_suffix(image, ".sig");
        files::replace(&out, |file| file.write_all(&manifest.signed_by(&key)?).cannot("write", &out))
    }

    /// Opens the image, and makes its manifest with a blank digest.
    fn describe(&self, image: &Path, kind: Kind) -> Result<(BufReader<File>, Manifest)> {
        let metadata = image.metadata().cannot("read", image)?;
        if !metadata.is_file() || metadata.len() == 0 {
            return Err(Code::Invalid.because(format!("{} is empty or not a plain file", image.display())));
        }
        let manifest = Manifest {
            format: FORMAT,
            kind,
            version: self.version.clone(),
            platform: self.platform.clone(),
            size: metadata.len(),
            sha256: "00".repeat(SHA256.output_len()),
            next_trust: Vec::new(),
        };
        Ok((open(image)?, manifest))
    }
}

pub fn open(path: &Path) -> Result<BufReader<File>> {
    Ok(BufReader::with_capacity(READ_SIZE, File::open(path).cannot("read", path)?))
}

/// Checks a bundle, or any other file against the signature beside it.
pub fn verify(path: &Path, trusted: &[PublicKey]) -> Result<(Manifest, PublicKey)> {
    let mut input = open(path)?;
    let start = input.fill_buf().cannot("read", path)?;
    let is_bundle = start.iter().zip(TITLE).all(|(found, expected)| found == expected);
    let detached = files::with_suffix(path, ".sig");
    let (manifest, signer) = if is_bundle {
        Manifest::read(&mut input, Kind::Bundle, trusted)?
    } else if detached.exists() {
        let text = files::read_text(&detached)?;
        let lines: String = text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect();
        Manifest::read(&mut (lines + "\n").as_bytes(), Kind::Detached, trusted)?
    } else {
        let (path, detached) = (path.display(), detached.display());
        return Err(Code::Unsigned.because(format!("{path} is not a bundle, and there is no signature {detached}")));
    };
    check_image(&manifest, &mut input)?;
    Ok((manifest, signer))
}

/// Checks that the rest of the input is the image that was signed.
pub fn check_image(manifest: &Manifest, input: &mut impl BufRead) -> Result<()> {
    let (size, digest) = copy_and_hash(input, manifest.size, &mut io::sink()).map_err(unreadable)?;
    manifest.check_size(size)?;
    manifest.check_digest(digest)
}

fn take_digest(manifest: &mut Manifest, input: &mut impl BufRead, out: &mut impl Write) -> io::Result<()> {
    let (size, digest) = copy_and_hash(input, manifest.size, out)?;
    manifest.sha256 = hex::encode(digest);
    if size == manifest.size { Ok(()) } else { Err(io::Error::other("it changed while it was read")) }
}

/// Stops one byte after `expected`, which is enough to tell that the input is too long.
fn copy_and_hash(input: &mut impl BufRead, expected: u64, out: &mut impl Write) -> io::Result<(u64, Digest)> {
    let mut input = input.take(expected.saturating_add(1));
    let (mut size, mut hash) = (0, digest::Context::new(&SHA256));
    loop {
        let bytes = input.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            return Ok((size, hash.finish()));
        }
        hash.update(bytes);
        out.write_all(bytes)?;
        input.consume(length);
        size += length as u64;
    }
}

fn parse_platform(text: &str) -> std::result::Result<String, &'static str> {
    let name = text.trim().to_ascii_lowercase();
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if plain && (1..=64).contains(&name.len()) { Ok(name) } else { Err("a platform looks like debian-amd64") }
}
