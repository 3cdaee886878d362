//! Uploaded files, which a document names by their SHA-256.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use margay_model::Config;
use margay_model::config::{STORED, stored_name};
use margay_policy::list;
use openssl::base64;
use openssl::sha::Sha256;
use serde::Deserialize;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::super::Control;
use super::super::store::{FILE_PREFIX, Store};
use super::history::{Entry, KEPT};
use super::{GetFile, PutFile, Refusal};
use crate::{describe, log};

const PIECE_BYTES: usize = 512 << 10;
const MAX_FILE_BYTES: u64 = list::MAX_BYTES as u64;
/// Of stored files and uploads together.
const MAX_TOTAL_BYTES: u64 = 2 << 30;
const MAX_FILES: usize = 4096;
const MAX_UPLOADS: usize = 16;
const MAX_TOKEN_BYTES: usize = 128;
const PATIENCE: Duration = Duration::from_secs(600);
const UPLOAD_PREFIX: &str = "upload-";

/// By the name of the partial file.
#[derive(Default)]
pub struct Uploads(BTreeMap<String, Upload>);

struct Upload {
    file: File,
    hasher: Sha256,
    bytes: u64,
    touched: Instant,
}

impl Uploads {
    pub fn expire(&mut self, store: &Store, now: Instant) {
        let abandoned = self.0.extract_if(.., |_, upload| now >= upload.touched + PATIENCE);
        abandoned.filter_map(|(name, _)| store.remove(&name).err()).for_each(log);
    }

    /// A refused piece ends its upload.
    fn put(&mut self, store: &Store, piece: PutFile) -> Result<Value, Refusal> {
        if !(1..=MAX_TOKEN_BYTES).contains(&piece.upload.len()) {
            return Err(Refusal::new("invalid", format!("upload must be 1 to {MAX_TOKEN_BYTES} bytes of text")));
        }
        let name = format!("{UPLOAD_PREFIX}{}", hex::encode(openssl::sha::sha256(piece.upload.as_bytes())));
        let result = self.append(store, &name, piece);
        if result.is_err() {
            store.remove(&name).err().into_iter().for_each(log);
        }
        result
    }

    fn append(&mut self, store: &Store, name: &str, piece: PutFile) -> Result<Value, Refusal> {
        let begun = self.0.remove(name);
        let data = decode(&Zeroizing::new(piece.data))?;
        let mut upload = match begun {
            _ if piece.offset == 0 => self.begin(store, name)?,
            Some(upload) if upload.bytes == piece.offset => upload,
            _ => return Err(Refusal::new("invalid", "offset does not continue an upload; start again from 0")),
        };
        upload.bytes += data.len() as u64;
        if upload.bytes > MAX_FILE_BYTES {
            return Err(Refusal::new("too_large", format!("a file may be at most {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let sizes: Vec<u64> = store.named(FILE_PREFIX).into_iter().map(|(_, bytes)| bytes).collect();
        let under_way: u64 = self.0.values().map(|other| other.bytes).sum();
        if sizes.len() >= MAX_FILES || sizes.iter().sum::<u64>() + under_way + upload.bytes > MAX_TOTAL_BYTES {
            let most = MAX_TOTAL_BYTES >> 30;
            return Err(Refusal::new(
                "full",
                format!("at most {MAX_FILES} files and {most} GiB are stored; drop some"),
            ));
        }
        // Piece by piece, so that the last one does not hold up the loop.
        upload.file.write_all(&data).and_then(|()| upload.file.sync_data()).map_err(not_stored)?;
        upload.hasher.update(&data);
        let bytes = upload.bytes;
        if !piece.last {
            self.0.insert(name.to_owned(), Upload { touched: Instant::now(), ..upload });
            return Ok(json!({"bytes": bytes}));
        }
        let digits = hex::encode(upload.hasher.finish());
        store.rename(name, &format!("{FILE_PREFIX}{digits}")).map_err(|why| Refusal::new("not_stored", why))?;
        Ok(json!({"reference": format!("{STORED}{digits}"), "bytes": bytes}))
    }

    /// Abandoned uploads must not lock others out, so the idlest gives way.
    fn begin(&mut self, store: &Store, name: &str) -> Result<Upload, Refusal> {
        let idlest = self.0.iter().min_by_key(|(_, upload)| upload.touched).map(|(name, _)| name.clone());
        if let Some(idlest) = idlest.filter(|_| self.0.len() >= MAX_UPLOADS) {
            self.0.remove(&idlest);
            store.remove(&idlest)?;
        }
        store.remove(name)?;
        let file = store.create(name).map_err(not_stored)?;
        Ok(Upload { file, hasher: Sha256::new(), bytes: 0, touched: Instant::now() })
    }
}

/// The uploads that an earlier `control` did not finish.
pub fn remove_leftovers(store: &Store) {
    let names = store.named(UPLOAD_PREFIX).into_iter().map(|(rest, _)| format!("{UPLOAD_PREFIX}{rest}"));
    names.filter_map(|name| store.remove(&name).err()).for_each(log);
}

impl Control<'_> {
    pub(in super::super) fn put_file(&mut self, piece: PutFile) -> Result<Value, Refusal> {
        self.managed.uploads.put(&self.store, piece)
    }

    pub(in super::super) fn get_file(&self, asked: &GetFile) -> Result<Value, Refusal> {
        let file = self.store.open_stored(digits(&asked.reference)?).map_err(|why| Refusal::new("not_found", why))?;
        let bytes = file.metadata().map_err(|error| describe(&error))?.len();
        let left = bytes.checked_sub(asked.offset).ok_or_else(|| Refusal::new("invalid", "offset is past the end"))?;
        let mut data = Zeroizing::new(vec![0; left.min(PIECE_BYTES as u64) as usize]);
        file.read_exact_at(&mut data, asked.offset).map_err(|error| describe(&error))?;
        Ok(json!({"data": base64::encode_block(&data), "bytes": bytes, "last": left <= PIECE_BYTES as u64}))
    }

    pub(in super::super) fn files(&self) -> Value {
        let in_use = self.files_in_use();
        let describe = |(digits, bytes): (String, u64)| json!({"reference": format!("{STORED}{digits}"), "bytes": bytes, "in_use": in_use.contains(&digits)});
        json!({"files": Vec::from_iter(self.store.named(FILE_PREFIX).into_iter().map(describe))})
    }

    pub(in super::super) fn drop_file(&mut self, reference: &str) -> Result<Value, Refusal> {
        let digits = digits(reference)?;
        self.store.open_stored(digits).map_err(|why| Refusal::new("not_found", why))?;
        if self.files_in_use().contains(digits) {
            return Err(Refusal::new("in_use", "the file is in use by the configuration, or by one to go back to"));
        }
        self.expect_no_change()?;
        self.store.remove(&format!("{FILE_PREFIX}{digits}"))?;
        Ok(json!({}))
    }

    fn files_in_use(&self) -> BTreeSet<String> {
        let Some(revision) = &self.revision else { return BTreeSet::new() };
        let previous = self.revert_target(revision).and_then(|entry| Config::deserialize(&entry.document).ok());
        let kept = Config::deserialize(&self.store.load::<Entry>(KEPT).document).ok();
        let files = previous.iter().chain(&kept).chain([&revision.config]).flat_map(Config::files);
        files.filter_map(|file| stored_name(file.path).map(str::to_owned)).collect()
    }
}

fn digits(reference: &str) -> Result<&str, Refusal> {
    let expected = || Refusal::new("invalid", "a reference is stored: and 64 lower-case hex digits");
    stored_name(Path::new(reference)).ok_or_else(expected)
}

fn decode(text: &str) -> Result<Zeroizing<Vec<u8>>, Refusal> {
    let refusal = || Refusal::new("invalid", format!("data must be base64 of at most {} KiB", PIECE_BYTES >> 10));
    // OpenSSL takes padding in the middle for zeros.
    let digits = text.strip_suffix("==").or(text.strip_suffix('=')).unwrap_or(text);
    if !digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte)) {
        return Err(refusal());
    }
    base64::decode_block(text).ok().filter(|data| data.len() <= PIECE_BYTES).map(Zeroizing::new).ok_or_else(refusal)
}

fn not_stored(error: io::Error) -> Refusal {
    Refusal::new("not_stored", format!("cannot store the file: {}", describe(&error)))
}
