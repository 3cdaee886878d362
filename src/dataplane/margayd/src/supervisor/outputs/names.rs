//! Files outlast the setting that named them, so without a bound new `output:` names would fill the disk.

use std::collections::BTreeSet;
use std::io;

use margay_model::config::without_rotation;
use margay_model::message::recorder::capture_id;
use margay_os::Folder;

const MAX_NAMES: usize = 64;

/// A name that has files already is always admitted.
pub fn admit(folder: &Folder, name: &str) -> io::Result<()> {
    let entries = folder.list()?;
    // On-demand captures have a bound of their own.
    let counted = entries.iter().filter(|entry| capture_id(&entry.name).is_none());
    let names: BTreeSet<_> = counted.map(|entry| without_rotation(&entry.name)).collect();
    if names.len() >= MAX_NAMES && !names.contains(name) {
        let advice = "use one of them again, or delete the files of an old one";
        return Err(io::Error::other(format!("the outputs folder is at its limit of {MAX_NAMES} names; {advice}")));
    }
    Ok(())
}
