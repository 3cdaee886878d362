//! What each slot holds, the last fallback, and the rotated keys.
//!
//! They are kept in two files of a fixed size that are overwritten in turn, each with a serial number and a checksum.
//! So a write needs no free space, and one that is cut short leaves the other file.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::disk::CRC32;
use crate::error::{Code, Context, Result};
use crate::files;
use crate::keys::PublicKey;
use crate::slot::Slot;
use crate::version::Version;

const FORMAT: u64 = 1;
const FILES: [&str; 2] = ["records.0", "records.1"];
const FILE_SIZE: usize = 16 * 1024;

/// Both slots' releases read these, so a later format may only add fields.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Records {
    format: u64,
    serial: u64,
    pub slots: BTreeMap<Slot, Record>,
    pub fallback: Option<Fallback>,
    pub trust: Option<Trust>,
}

/// A slot has a record only while it holds a whole image.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: Version,
    pub installed: Option<u64>,
    pub standing: Standing,
    pub next_trust: Vec<PublicKey>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Unproven,
    Good,
    Failed,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fallback {
    pub slot: Slot,
    pub version: Version,
    pub time: u64,
}

/// The keys that stand in for the image's own, and the release that brought them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Trust {
    pub version: Version,
    pub keys: Vec<PublicKey>,
}

impl Records {
    pub fn load(folder: &Path) -> Result<Self> {
        let mut latest = Self::default();
        for path in FILES.map(|name| folder.join(name)) {
            let mut bytes = Vec::new();
            match File::open(&path).and_then(|file| file.take(FILE_SIZE as u64).read_to_end(&mut bytes)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                read => read.cannot("read", &path)?,
            };
            latest = Self::decode(&bytes).filter(|found| found.serial > latest.serial).unwrap_or(latest);
        }
        Ok(latest)
    }

    /// Writes both files, the older first. Were one left behind, damage to the other would bring back a retired key,
    /// or the record of a slot that has since been overwritten.
    pub fn save(&mut self, folder: &Path) -> Result<()> {
        files::create_folder(folder)?;
        for _ in FILES {
            let next = Self { format: FORMAT, serial: self.serial + 1, ..self.clone() };
            let path = folder.join(FILES[next.serial as usize % FILES.len()]);
            let bytes = next.encode()?;
            let file = OpenOptions::new().write(true).create(true).truncate(false).open(&path);
            file.and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_all())).cannot("write", &path)?;
            files::sync_parent(&path)?;
            *self = next;
        }
        Ok(())
    }

    pub fn standing(&self, slot: Slot) -> Option<Standing> {
        self.slots.get(&slot).map(|record| record.standing)
    }

    pub fn set_standing(&mut self, slot: Slot, standing: Standing) {
        self.slots.entry(slot).and_modify(|record| record.standing = standing);
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_string(self).map_err(|cause| Code::Io.because(cause))?;
        let mut bytes = format!("{:08x} {json}\n", CRC32.checksum(json.as_bytes())).into_bytes();
        if bytes.len() > FILE_SIZE {
            return Err(Code::Io.because("the slot records do not fit their file"));
        }
        bytes.resize(FILE_SIZE, b' ');
        Ok(bytes)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (checksum, json) = str::from_utf8(bytes).ok()?.lines().next()?.split_once(' ')?;
        let intact = u32::from_str_radix(checksum, 16) == Ok(CRC32.checksum(json.as_bytes()));
        serde_json::from_str(json).ok().filter(|_| intact)
    }
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}
