//! The signer's folder: the CAs, which are never replaced unasked, and the leaf keys, which may be.

use std::io::{self, ErrorKind};

use margay_os::Folder;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::record::{Ca, Record, Stage};
use super::relayed::Relayed;
use crate::keystore::{Credentials, StoredKey};
use crate::{Authority, Error, LeafKeys};

/// Format 1 is the same, but knows only the active stage and plain keys.
const AUTHORITIES_FORMAT: u32 = 2;
const LEAF_KEYS_FORMAT: u32 = 1;
const FLEET_FORMAT: u32 = 1;
const FLEET_ROOTS_FILE: &str = "fleet-roots.json";
const RELAYED_FILE: &str = "fleet-crls.json";
const AUTHORITIES_FILE: &str = "authorities.json";
const LEAF_KEYS_FILE: &str = "leaf-keys.json";
const MAX_FILE_BYTES: usize = 8 << 20;
const OWNER_ONLY: u32 = 0o600;
const REMEDY: &str = "restore it from a backup, or move the folder away to make a new CA that no client trusts yet";

/// Every CA that signs leaves is in one file, so that any change to them is atomic. A fleet's roots are in a second,
/// which a release without fleets never opens.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct AuthoritiesFile {
    format: u32,
    authorities: Vec<Record>,
}

#[derive(Serialize, Deserialize)]
struct RelayedFile {
    format: u32,
    crls: Vec<Relayed>,
}

#[derive(Serialize, Deserialize)]
struct LeafKeysFile {
    format: u32,
    ecdsa: Zeroizing<String>,
    rsa: Zeroizing<String>,
}

/// None if the folder has never held a CA.
pub(super) fn load(folder: &Folder) -> Result<Option<Vec<Ca>>, Error> {
    match read::<AuthoritiesFile>(folder, AUTHORITIES_FILE, AUTHORITIES_FORMAT)? {
        Some(file) => {
            let cas = checked(file.authorities).map_err(|error| damaged(AUTHORITIES_FILE, error))?;
            Ok(Some(cas.into_iter().chain(fleet_roots(folder)?).collect()))
        }
        // Leaf keys are written after the CA, so they show that there was one.
        None if [LEAF_KEYS_FILE, FLEET_ROOTS_FILE].iter().all(|file| matches!(folder.entry(file), Ok(None))) => {
            Ok(None)
        }
        None => Err(Error::State { file: AUTHORITIES_FILE, problem: format!("is missing; {REMEDY}") }),
    }
}

pub(super) fn save(folder: &Folder, cas: &[Ca]) -> Result<(), Error> {
    let (roots, authorities): (Vec<_>, _) =
        cas.iter().map(|ca| ca.record.clone()).partition(|record| record.revoked.is_some());
    let write_own = || write(folder, AUTHORITIES_FILE, &AuthoritiesFile { format: AUTHORITIES_FORMAT, authorities });
    if roots.is_empty() {
        return write_own();
    }
    let write_roots =
        |authorities| write(folder, FLEET_ROOTS_FILE, &AuthoritiesFile { format: FLEET_FORMAT, authorities });
    let before = fleet_roots(folder).map(|roots| roots.into_iter().map(|root| root.record).collect());
    write_roots(roots)?;
    write_own().inspect_err(|_| {
        // A refusal changes nothing.
        let _ = before.and_then(write_roots);
    })
}

fn fleet_roots(folder: &Folder) -> Result<Vec<Ca>, Error> {
    let records = read::<AuthoritiesFile>(folder, FLEET_ROOTS_FILE, FLEET_FORMAT)?.map(|file| file.authorities);
    let check = |record| match Ca::read(record) {
        Ok(root) if root.is_fleet_root() => Ok(root),
        Ok(_) => Err(damaged(FLEET_ROOTS_FILE, "a CA in it is no fleet's root")),
        Err(error) => Err(damaged(FLEET_ROOTS_FILE, error)),
    };
    records.into_iter().flatten().map(check).collect()
}

/// The fleet has them all, so trouble with their file never stops the signer.
pub(super) fn relayed(folder: &Folder, notes: &mut Vec<String>) -> Vec<Relayed> {
    let file = read::<RelayedFile>(folder, RELAYED_FILE, FLEET_FORMAT);
    notes.extend(file.is_err().then(|| format!("{RELAYED_FILE} is unusable, so the fleet's CRLs are taken anew")));
    file.ok().flatten().map(|file| file.crls).unwrap_or_default()
}

pub(super) fn save_relayed(folder: &Folder, crls: &[Relayed]) -> Result<(), Error> {
    write(folder, RELAYED_FILE, &RelayedFile { format: FLEET_FORMAT, crls: crls.to_vec() })
}

fn checked(records: Vec<Record>) -> Result<Vec<Ca>, Error> {
    let cas: Vec<Ca> = records.into_iter().map(Ca::read).collect::<Result<_, _>>()?;
    let at = |stage| cas.iter().filter(move |ca| ca.stage() == stage);
    if at(Stage::Active).count() != 1 {
        return Err(Error::Unusable("exactly one CA must be active"));
    }
    if at(Stage::Canary).count() > 1 {
        return Err(Error::Unusable("at most one CA may be a canary"));
    }
    // A key that is locked or in a token may yet come good. A plain one never will.
    for ca in at(Stage::Active) {
        if let (Some(key @ StoredKey::Pkcs8(_)), Some(certificate)) = (&ca.record.key, &ca.certificate) {
            let key = key.open(&Credentials::default()).map_err(|_| Error::Unusable("the key is unreadable"))?;
            Authority::new(certificate.clone(), ca.chain.clone(), key)?;
        }
    }
    Ok(cas)
}

/// No client knows these keys, so trouble with their file never stops the signer.
pub(super) fn leaf_keys(folder: &Folder, notes: &mut Vec<String>) -> Result<LeafKeys, Error> {
    let check = |file: LeafKeysFile| LeafKeys::checked(key_from_pem(&file.ecdsa)?, key_from_pem(&file.rsa)?);
    match read(folder, LEAF_KEYS_FILE, LEAF_KEYS_FORMAT).map(|file| file.map(check)) {
        Ok(Some(Some(keys))) => return Ok(keys),
        Ok(None) => {}
        Ok(Some(None)) | Err(_) => notes.push(format!("{LEAF_KEYS_FILE} was unusable, so new leaf keys were made")),
    }
    let keys = LeafKeys::generate()?;
    let file = LeafKeysFile { format: LEAF_KEYS_FORMAT, ecdsa: key_to_pem(&keys.ecdsa)?, rsa: key_to_pem(&keys.rsa)? };
    notes.extend(write(folder, LEAF_KEYS_FILE, &file).err().map(|error| error.to_string()));
    Ok(keys)
}

fn read<T: DeserializeOwned>(folder: &Folder, file: &'static str, newest: u32) -> Result<Option<T>, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let bytes = match folder.read(file, MAX_FILE_BYTES) {
        Ok(bytes) => Zeroizing::new(bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Error::State { file, problem: format!("cannot be read: {error}") }),
    };
    // Serde's own message may quote the file, and with it a key.
    let unreadable = |error: serde_json::Error| damaged(file, format!("unreadable at line {}", error.line()));
    let Versioned { format } = serde_json::from_slice(&bytes).map_err(unreadable)?;
    if !(1..=newest).contains(&format) {
        let problem = format!("has format {format}, and this release reads formats 1 to {newest}");
        return Err(Error::State { file, problem });
    }
    serde_json::from_slice(&bytes).map(Some).map_err(unreadable)
}

fn write(folder: &Folder, file: &'static str, content: &impl Serialize) -> Result<(), Error> {
    let replace = |bytes: Zeroizing<Vec<u8>>| {
        // If only the last sync failed, the new file is in place and the next start would read it.
        let in_place = || folder.read(file, MAX_FILE_BYTES).is_ok_and(|found| Zeroizing::new(found) == bytes);
        folder.replace(file, &bytes, OWNER_ONLY).or_else(|error| if in_place() { Ok(()) } else { Err(error) })
    };
    let outcome = secret_json(content).and_then(replace);
    outcome.map_err(|error| Error::State { file, problem: format!("cannot be written: {error}") })
}

/// Measured first, since a growing buffer would leave copies of a key behind.
pub(super) fn secret_json(content: &impl Serialize) -> io::Result<Zeroizing<Vec<u8>>> {
    struct Measure(usize);

    impl io::Write for Measure {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut size = Measure(0);
    serde_json::to_writer_pretty(&mut size, content)?;
    if size.0 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it would exceed {MAX_FILE_BYTES} bytes")));
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(size.0));
    serde_json::to_writer_pretty(&mut *bytes, content)?;
    Ok(bytes)
}

fn damaged(file: &'static str, why: impl std::fmt::Display) -> Error {
    Error::State { file, problem: format!("is damaged ({why}); {REMEDY}") }
}

/// The empty passphrase keeps OpenSSL from asking the terminal for one.
fn key_from_pem(pem: &str) -> Option<PKey<Private>> {
    PKey::private_key_from_pem_passphrase(pem.as_bytes(), b"").ok()
}

pub(super) fn key_to_pem(key: &PKey<Private>) -> Result<Zeroizing<String>, ErrorStack> {
    let pem = Zeroizing::new(key.private_key_to_pem_pkcs8()?);
    Ok(Zeroizing::new(String::from_utf8_lossy(&pem).into_owned()))
}
