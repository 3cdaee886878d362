//! A drive's own write cache, which FreeBSD's `fsync` of a raw device does not flush.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;

const DIOCGFLUSH: libc::c_ulong = 0x2000_6487;

/// The device must be open for writing. A plain file is left alone.
pub fn flush_cache(device: &File) -> io::Result<()> {
    if !device.metadata()?.file_type().is_char_device() {
        return Ok(());
    }
    // SAFETY: this request takes no argument.
    match crate::sys::check(unsafe { libc::ioctl(device.as_raw_fd(), DIOCGFLUSH, 0) }) {
        // The drive has no cache, or no command to flush it.
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(()),
        result => result.map(drop),
    }
}
