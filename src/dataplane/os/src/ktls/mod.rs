//! Kernel TLS: a socket seals or opens TLS 1.3 records itself, under keys that it is given once.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
mod system;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use libc::c_int;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub use self::system::{load, statistics};
use crate::sys::check;

/// A buffer for [`receive`] must hold a whole record's plaintext.
pub const SMALLEST_BUFFER: usize = 16 << 10;
const ALERT: u8 = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Send,
    Receive,
}

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Aes128Gcm(&'a [u8; 16]),
    Aes256Gcm(&'a [u8; 32]),
    Chacha20Poly1305(&'a [u8; 32]),
}

pub struct Keys<'a> {
    pub key: Key<'a>,
    pub iv: &'a [u8; 12],
    /// Of the next record.
    pub sequence: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Opened {
    /// The content of one record, or of several that hold application data.
    Record {
        content_type: u8,
        length: usize,
    },
    End,
    /// A record did not decrypt, or was none. Nothing more can be read.
    Bad,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Statistics {
    /// Under the kernel's own names.
    pub counters: BTreeMap<String, u64>,
    /// How many keys the kernel has taken. A connection has one for each direction.
    pub sessions: u64,
}

/// Room for one control message with a few bytes of data.
#[repr(C)]
struct Control {
    header: libc::cmsghdr,
    data: [u8; 16],
}

/// From here on, writes are sealed or reads are opened. After an error the socket is as it was.
pub fn start(socket: &impl AsFd, direction: Direction, keys: &Keys<'_>) -> io::Result<()> {
    system::start(socket.as_fd(), direction, keys)
}

/// Sends all of it or nothing.
pub fn send_alert(socket: &impl AsFd, mut alert: [u8; 2]) -> io::Result<()> {
    let (mut vector, mut control) = (vector_of(&mut alert), Control::new());
    let mut message = message_of(&mut vector, &mut control);
    (control.header.cmsg_level, control.header.cmsg_type) = (system::LEVEL, system::SET_RECORD_TYPE);
    // SAFETY: `control` has room for one byte of data, and all that `message` points to outlives the call.
    check(unsafe {
        control.header.cmsg_len = libc::CMSG_LEN(1) as _;
        let header = (&raw mut control).cast();
        libc::CMSG_DATA(header).write(ALERT);
        (message.msg_control, message.msg_controllen) = (header.cast(), libc::CMSG_LEN(1) as _);
        libc::sendmsg(socket.as_fd().as_raw_fd(), &raw const message, libc::MSG_NOSIGNAL)
    })
    .map(drop)
}

pub fn receive(socket: &impl AsFd, buffer: &mut [u8]) -> io::Result<Opened> {
    if buffer.len() < SMALLEST_BUFFER {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let (mut vector, mut control) = (vector_of(buffer), Control::new());
    let mut message = message_of(&mut vector, &mut control);
    // SAFETY: `message` describes `buffer` and `control`, which outlive the call.
    let length = match check(unsafe { libc::recvmsg(socket.as_fd().as_raw_fd(), &raw mut message, 0) }) {
        Ok(length) => length as usize,
        Err(error) if matches!(error.raw_os_error(), Some(libc::EBADMSG | libc::EMSGSIZE | libc::EINVAL)) => {
            // Linux keeps the error on the socket, where it would fail the alert that answers it.
            let _ = rustix::net::sockopt::socket_error(socket);
            return Ok(Opened::Bad);
        }
        Err(error) => return Err(error),
    };
    if (control.header.cmsg_level, control.header.cmsg_type) != (system::LEVEL, system::GET_RECORD_TYPE) {
        return Ok(if length == 0 { Opened::End } else { Opened::Bad });
    }
    // SAFETY: the data lie within `control`. On both systems they start with the type.
    let content_type = unsafe { libc::CMSG_DATA((&raw const control).cast()).read() };
    Ok(Opened::Record { content_type, length })
}

/// Whether the send queue has room to spare. If not, the socket announces it when it has.
///
/// Linux reports a record as written once it is sealed, though a full queue may not have taken it. Closing the socket
/// then would lose the record.
pub fn has_room(socket: &impl AsFd) -> bool {
    !matches!(poll(&mut [PollFd::new(socket, PollFlags::OUT)], Some(&Timespec::default())), Ok(0))
}

impl Control {
    fn new() -> Control {
        // SAFETY: it holds only numbers.
        unsafe { std::mem::zeroed() }
    }
}

fn vector_of(bytes: &mut [u8]) -> libc::iovec {
    libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() }
}

fn message_of(vector: &mut libc::iovec, control: &mut Control) -> libc::msghdr {
    // SAFETY: it holds only numbers and pointers, for which zero is valid.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (vector, 1);
    (message.msg_control, message.msg_controllen) = (std::ptr::from_mut(control).cast(), size_of::<Control>() as _);
    message
}

fn set_option<T: ?Sized>(socket: BorrowedFd, level: c_int, name: c_int, value: &T) -> io::Result<()> {
    let (pointer, length) = (std::ptr::from_ref(value).cast(), size_of_val(value) as libc::socklen_t);
    // SAFETY: the pointer and the length describe `value`, which the kernel only reads.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, pointer, length) }).map(drop)
}
