//! The files of on-demand captures. A new one evicts the oldest, until it has room to fill.

use std::fs::File;
use std::io;
use std::os::unix::fs::fchown;
use std::path::Path;

use margay_model::message::recorder::{CaptureOrder, MAX_CAPTURE_BYTES, capture_file, capture_id};
use margay_os::Folder;

use super::place::{PRIVATE, READABLE_BY_GROUP};
use crate::state::OUTPUTS;

const MAX_FILES: usize = 20;
/// Of all on-demand captures together.
const DISK_BYTES: u64 = MAX_CAPTURE_BYTES;

pub fn create_capture(state: &Path, order: &CaptureOrder) -> io::Result<File> {
    let folder = Folder::open(state)?.subfolder(OUTPUTS)?;
    let max_bytes = order.max_bytes.min(MAX_CAPTURE_BYTES);
    let victims = victims(&folder, max_bytes)?;
    let free = folder.free_bytes()?.saturating_add(victims.iter().map(|(_, size)| size).sum());
    if free < max_bytes {
        return Err(io::Error::other(format!("the disk has room for only {free} bytes; lower max_bytes")));
    }
    for (id, _) in victims {
        folder.remove(&capture_file(id))?;
    }
    let file = folder.create_new(&capture_file(order.id), 0o600)?;
    let shared = rustix::fs::fstat(&folder)?;
    if u64::from(shared.st_mode) & u64::from(READABLE_BY_GROUP) != 0 {
        fchown(&file, None, Some(shared.st_gid))?;
        rustix::fs::fchmod(&file, PRIVATE | rustix::fs::Mode::RGRP)?;
    }
    Ok(file)
}

/// The id and size of each capture that must go.
fn victims(folder: &Folder, max_bytes: u64) -> io::Result<Vec<(u64, u64)>> {
    let files = folder.list()?.into_iter().filter(|entry| !entry.is_folder);
    let mut captures: Vec<(u64, u64)> = files.filter_map(|file| Some((capture_id(&file.name)?, file.size))).collect();
    captures.sort_unstable_by(|one, other| other.cmp(one));
    let mut used = max_bytes;
    let kept = captures.iter().take(MAX_FILES - 1).take_while(|(_, size)| {
        used = used.saturating_add(*size);
        used <= DISK_BYTES
    });
    let kept = kept.count();
    Ok(captures.split_off(kept))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_captures_make_room_and_other_files_stay() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::open(&state).unwrap().subfolder(OUTPUTS).unwrap();
        folder.create_new("capture-01.pcapng", 0o600).unwrap();
        let create = |id, max_bytes| create_capture(state.path(), &CaptureOrder { id, max_bytes, seconds: 1 }).unwrap();
        let ids = || {
            let mut ids = Vec::from_iter(folder.list().unwrap().iter().filter_map(|entry| capture_id(&entry.name)));
            ids.sort_unstable();
            ids
        };
        (1..=25).for_each(|id| drop(create(id, 4096)));
        assert_eq!(ids(), Vec::from_iter(6..=25));
        create(26, 4096).set_len(DISK_BYTES - 4096).unwrap();
        create(27, 4096);
        assert!(ids().contains(&26));
        create(28, 4097);
        assert_eq!(ids(), [27, 28]);
        assert!(folder.entry("capture-01.pcapng").unwrap().is_some());
    }
}
