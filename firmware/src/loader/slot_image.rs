//! The last block of a Debian slot image, which says where its kernel is and how to start it.

use serde::Deserialize;

use crate::disk::Partition;
use crate::error::{Code, Result};

const BLOCK: u64 = 4096;
const TITLE: &[u8] = b"MARGAY SLOT\n";
const FORMAT: u64 = 1;

#[derive(Deserialize)]
pub struct BootFiles {
    pub kernel: Extent,
    pub initrd: Extent,
    pub options: String,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Extent {
    pub offset: u64,
    pub length: u64,
}

impl BootFiles {
    pub fn read(partition: &mut Partition, image_size: u64) -> Result<Self> {
        let unbootable = |fault: &str| Code::NotABundle.because(format!("the signed image cannot boot: {fault}"));
        let start = image_size.saturating_sub(BLOCK);
        let block = partition.read_to_vec(start, image_size)?;
        let json = block.strip_prefix(TITLE).and_then(|rest| rest.split(|&byte| byte == 0).next());
        let json = json.ok_or_else(|| unbootable("its last block does not describe a kernel"))?;
        let json: serde_json::Value = serde_json::from_slice(json).map_err(|cause| unbootable(&cause.to_string()))?;
        if let Some(format) = json["format"].as_u64().filter(|&format| format > FORMAT) {
            return Err(
                Code::NewerFormat.because(format!("the image has format {format}; this release reads {FORMAT}"))
            );
        }
        let files = Self::deserialize(json).map_err(|cause| unbootable(&cause.to_string()))?;
        let inside = |extent: Extent| extent.length > 0 && extent.offset.saturating_add(extent.length) <= start;
        if !inside(files.kernel) || !inside(files.initrd) {
            return Err(unbootable("its kernel or initrd lies outside it"));
        }
        if files.options.contains(char::is_control) {
            return Err(unbootable("its kernel options are not one line"));
        }
        Ok(files)
    }
}
