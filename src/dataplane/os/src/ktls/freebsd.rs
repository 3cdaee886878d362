//! ktls(4). `build/freebsd/abi.c` checks the declarations here against the system's headers.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::{io, ptr};

use libc::c_int;

use super::{Direction, Key, Keys, Statistics, set_option};

pub const LEVEL: c_int = libc::IPPROTO_TCP;
pub const SET_RECORD_TYPE: c_int = 1;
pub const GET_RECORD_TYPE: c_int = 2;
const TCP_TXTLS_ENABLE: c_int = 39;
const TCP_RXTLS_ENABLE: c_int = 41;
const CRYPTO_AES_NIST_GCM_16: c_int = 25;
const CRYPTO_CHACHA20_POLY1305: c_int = 41;
const SESSION_COUNTER: &str = "offload_total";
const COUNTERS: [&str; 5] = [SESSION_COUNTER, "enable_calls", "active", "corrupted_records", "failed_crypto"];

/// `struct tls_enable`.
#[repr(C)]
struct Enable {
    key: *const u8,
    iv: *const u8,
    mac_key: *const u8,
    cipher: c_int,
    key_length: c_int,
    iv_length: c_int,
    mac: c_int,
    mac_key_length: c_int,
    flags: c_int,
    version: [u8; 2],
    sequence: [u8; 8],
}

const _: () = assert!(size_of::<Enable>() == 64 && offset_of!(Enable, cipher) == 24);
const _: () = assert!(offset_of!(Enable, version) == 48 && offset_of!(Enable, sequence) == 50);

pub fn start(socket: BorrowedFd, direction: Direction, keys: &Keys<'_>) -> io::Result<()> {
    let (cipher, key) = match keys.key {
        Key::Aes128Gcm(key) => (CRYPTO_AES_NIST_GCM_16, &key[..]),
        Key::Aes256Gcm(key) => (CRYPTO_AES_NIST_GCM_16, &key[..]),
        Key::Chacha20Poly1305(key) => (CRYPTO_CHACHA20_POLY1305, &key[..]),
    };
    let enable = Enable {
        key: key.as_ptr(),
        iv: keys.iv.as_ptr(),
        mac_key: ptr::null(),
        cipher,
        key_length: key.len() as c_int,
        iv_length: keys.iv.len() as c_int,
        mac: 0,
        mac_key_length: 0,
        flags: 0,
        version: [3, 4],
        sequence: keys.sequence.to_be_bytes(),
    };
    set_option(socket, LEVEL, if direction == Direction::Send { TCP_TXTLS_ENABLE } else { TCP_RXTLS_ENABLE }, &enable)
}

/// Kernel TLS is no module here.
pub fn load() {}

/// All network stacks share the counters. None if the kernel has no TLS, or has it switched off.
pub fn statistics(_others: impl Iterator<Item = u32>) -> Option<Statistics> {
    read("enable").filter(|&is_on| is_on != 0)?;
    let counters: BTreeMap<_, _> =
        COUNTERS.iter().filter_map(|&name| Some((name.to_owned(), read(&format!("stats.{name}"))?))).collect();
    Some(Statistics { sessions: *counters.get(SESSION_COUNTER)?, counters })
}

/// A value narrower than 64 bits is good only for telling from zero.
fn read(name: &str) -> Option<u64> {
    let name = CString::new(format!("kern.ipc.tls.{name}")).ok()?;
    let (mut value, mut length) = (0u64, size_of::<u64>());
    // SAFETY: the name ends in NUL, and the pointer and the length describe `value`.
    let result = unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &raw mut length, ptr::null(), 0) };
    (result == 0).then_some(value)
}
