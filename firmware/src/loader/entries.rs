//! The slots' entries in systemd-boot's folder.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};
use crate::files;
use crate::slot::Slot;

/// The boot counter in an entry's file name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tries {
    NoneLeft,
    OneLeft,
    Uncounted,
}

pub struct Entry {
    pub slot: Slot,
    pub tries: Tries,
    /// The entry's `version`. The higher boots first.
    pub rank: u64,
    /// Its other lines.
    pub body: String,
    path: PathBuf,
}

pub struct Entries {
    folder: PathBuf,
    all: Vec<Entry>,
}

impl Entries {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut all = Vec::new();
        for file in fs::read_dir(folder).cannot("list", folder)? {
            let path = file.cannot("list", folder)?.path();
            let Some((slot, tries)) = parse_name(&path) else { continue };
            let text = match files::read_text(&path) {
                // `status` takes no lock, so an entry can go while it looks.
                Err(_) if !path.exists() => continue,
                text => text?,
            };
            let rank = text.lines().find_map(|line| value(line, "version")?.parse().ok()).unwrap_or(0);
            let body = text.lines().filter(|line| value(line, "version").is_none()).flat_map(|line| [line, "\n"]);
            all.push(Entry { slot, tries, rank, body: body.collect(), path });
        }
        Ok(Self { folder: folder.into(), all })
    }

    /// The one that boots when nothing is armed.
    pub fn default(&self) -> Option<&Entry> {
        self.bootable().filter(|entry| entry.tries == Tries::Uncounted).max_by_key(|entry| (entry.rank, entry.slot))
    }

    /// The one that counts for a slot. It has several only after a power cut.
    pub fn of(&self, slot: Slot) -> Option<&Entry> {
        let latest = self.bootable().filter(|entry| entry.slot == slot).max_by_key(|entry| (entry.rank, entry.tries));
        self.default().filter(|entry| entry.slot == slot).or(latest)
    }

    pub fn next_rank(&self) -> u64 {
        self.bootable().map(|entry| entry.rank).max().unwrap_or(0).saturating_add(1)
    }

    /// Makes this the slot's only entry. It is written whole before the others go, and never renamed: on FAT,
    /// a rename that is cut short can leave no name, or two that share their clusters.
    pub fn put(&self, slot: Slot, tries: Tries, rank: u64, body: &str) -> Result<()> {
        let counter = match tries {
            Tries::NoneLeft => "+0-1",
            Tries::OneLeft => "+1",
            Tries::Uncounted => "",
        };
        let path = self.folder.join(format!("{}{counter}.conf", slot.label()));
        files::remove(&path)?;
        let text = format!("version {rank}\n{body}");
        files::create(&path, |file| file.write_all(text.as_bytes()).cannot("write", &path))?;
        self.remove_others(slot, Some(&path))
    }

    pub fn keep_only(&self, entry: &Entry) -> Result<()> {
        self.remove_others(entry.slot, Some(&entry.path))
    }

    pub fn remove(&self, slot: Slot) -> Result<()> {
        self.remove_others(slot, None)
    }

    fn remove_others(&self, slot: Slot, kept: Option<&Path>) -> Result<()> {
        let kept = kept.map(Path::as_os_str).unwrap_or_default();
        let others = self.all.iter().filter(|entry| !entry.path.as_os_str().eq_ignore_ascii_case(kept));
        others.filter(|entry| entry.slot == slot).try_for_each(|entry| files::remove(&entry.path))
    }

    /// Like the loader, this passes over a file that a power cut left empty.
    fn bootable(&self) -> impl Iterator<Item = &Entry> {
        self.all.iter().filter(|entry| entry.body.lines().any(|line| value(line, "linux").is_some()))
    }
}

fn parse_name(path: &Path) -> Option<(Slot, Tries)> {
    let name = path.file_name()?.to_str()?.to_ascii_lowercase();
    let stem = name.strip_suffix(".conf")?;
    let (label, tries) = match stem.split_once('+') {
        None => (stem, Tries::Uncounted),
        Some((label, counter)) => match counter.split('-').next()?.parse::<u32>().ok()? {
            0 => (label, Tries::NoneLeft),
            _ => (label, Tries::OneLeft),
        },
    };
    Some((Slot::BOTH.into_iter().find(|slot| slot.label() == label)?, tries))
}

fn value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.trim().split_once(char::is_whitespace).filter(|(found, _)| *found == key).map(|(_, value)| value.trim())
}
