//! Many datagrams in one system call.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use crate::sys::check;

pub const DATAGRAMS_PER_CALL: usize = 64;

/// Sends the first [`DATAGRAMS_PER_CALL`] on a connected socket. Returns how many went, or why the first did not.
pub fn send_datagrams<'a>(socket: &impl AsFd, datagrams: impl Iterator<Item = &'a [u8]>) -> io::Result<usize> {
    // SAFETY: all zeroes are valid for both.
    let (mut messages, mut buffers): ([libc::mmsghdr; DATAGRAMS_PER_CALL], [libc::iovec; DATAGRAMS_PER_CALL]) =
        unsafe { std::mem::zeroed() };
    let mut count = 0;
    for ((message, buffer), datagram) in messages.iter_mut().zip(&mut buffers).zip(datagrams) {
        *buffer = libc::iovec { iov_base: datagram.as_ptr().cast_mut().cast(), iov_len: datagram.len() };
        (message.msg_hdr.msg_iov, message.msg_hdr.msg_iovlen) = (buffer, 1);
        count += 1;
    }
    // SAFETY: the first `count` messages each point at a datagram that outlives the call, and is only read.
    check(unsafe { libc::sendmmsg(socket.as_fd().as_raw_fd(), messages.as_mut_ptr(), count, libc::MSG_DONTWAIT) })
        .map(|sent| sent as usize)
}
