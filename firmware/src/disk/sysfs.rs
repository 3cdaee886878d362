//! A Linux disk in use. It is found from a mounted file system, not by label: a second disk with the same image,
//! such as the stick that the box was installed from, has the same labels.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Code, Context, Result};

#[derive(Clone)]
pub struct BlockDisk {
    root: PathBuf,
    /// Its folder in sysfs.
    folder: PathBuf,
}

impl BlockDisk {
    pub fn holding(root: &Path, file: &Path) -> Result<Self> {
        let device = file.metadata().cannot("read", file)?.dev();
        let link = root.join(format!("sys/dev/block/{}:{}", rustix::fs::major(device), rustix::fs::minor(device)));
        let partition = link.canonicalize().ok().filter(|folder| folder.join("partition").exists());
        match partition.as_deref().and_then(Path::parent) {
            Some(folder) => Ok(Self { root: root.into(), folder: folder.into() }),
            None => Err(Code::Io.because(format!("{} is not on a partition of a disk", file.display()))),
        }
    }

    pub fn device(&self) -> PathBuf {
        self.node(&self.folder)
    }

    pub fn partition_device(&self, number: usize) -> Result<PathBuf> {
        let has_number = |folder: &PathBuf| {
            fs::read_to_string(folder.join("partition")).is_ok_and(|text| text.trim().parse() == Ok(number))
        };
        let mut children = fs::read_dir(&self.folder).cannot("list", &self.folder)?.flatten().map(|child| child.path());
        let folder = children.find(has_number).ok_or_else(|| {
            Code::Io.because(format!("the kernel knows no partition {number} of {}", self.device().display()))
        })?;
        Ok(self.node(&folder))
    }

    fn node(&self, folder: &Path) -> PathBuf {
        // sysfs writes the slash of a name such as cciss/c0d0 as an exclamation mark.
        self.root.join("dev").join(folder.file_name().unwrap_or_default().to_string_lossy().replace('!', "/"))
    }
}
