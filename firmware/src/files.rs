//! Reading small files, and changing files durably.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::error::{Code, Context, Result};

const TEXT_LIMIT: u64 = 256 * 1024;

/// Reads text as editors save it: UTF-8 with or without a byte order mark, or UTF-16 with one.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(TEXT_LIMIT + 1).read_to_end(&mut bytes)).cannot("read", path)?;
    if bytes.len() as u64 > TEXT_LIMIT {
        return Err(Code::Invalid.because(format!("{} is longer than {TEXT_LIMIT} bytes", path.display())));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        utf8 => String::from_utf8_lossy(utf8).into_owned(),
    };
    // Files that were joined have marks in the middle too.
    Ok(text.replace('\u{feff}', ""))
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub fn sync_parent(path: &Path) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    File::open(folder).and_then(|folder| folder.sync_all()).cannot("flush", folder)
}

pub fn create_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path).cannot("create", path)?;
    sync_parent(path)
}

/// Removes a file if it is there. FAT has no journal, so the file is held open until its name is off the disk:
/// only then are its clusters freed, and a power cut cannot leave a name that points to free ones.
pub fn remove(path: &Path) -> Result<()> {
    let _held = File::open(path);
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.cannot("remove", path).and_then(|()| sync_parent(path)),
    }
}

/// Makes a file that is not there yet, and leaves none if `fill` fails.
pub fn create(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let mut file = File::create_new(path).cannot("create", path)?;
    let filled = fill(&mut file).and_then(|()| file.sync_all().cannot("flush", path));
    if filled.is_err() {
        let _ = remove(path);
    }
    filled.and_then(|()| sync_parent(path))
}

/// Replaces a file whole or not at all. Not for FAT, where a rename is two writes.
pub fn replace(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return Err(Code::Invalid.because(format!("{} is not a plain file", path.display())));
    }
    let partial = with_suffix(path, &format!(".{}.partial", std::process::id()));
    create(&partial, fill)?;
    fs::rename(&partial, path).cannot("write", path)
}

/// Makes the next read of a flushed file come from the disk. A device without a cache refuses, which is as good.
pub fn drop_cache(file: &File) {
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}
