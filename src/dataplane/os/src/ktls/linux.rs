//! The `tls` upper-layer protocol, as `linux/tls.h` declares it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use libc::c_int;
use socket2::{Domain, Socket, Type};

use super::{Direction, Key, Keys, Statistics, set_option};
use crate::sys::wipe;

pub const LEVEL: c_int = libc::SOL_TLS;
pub const SET_RECORD_TYPE: c_int = libc::TLS_SET_RECORD_TYPE as c_int;
pub const GET_RECORD_TYPE: c_int = libc::TLS_GET_RECORD_TYPE as c_int;
const SESSION_COUNTERS: [&str; 4] = ["TlsTxSw", "TlsRxSw", "TlsTxDevice", "TlsRxDevice"];

pub fn start(socket: BorrowedFd, direction: Direction, keys: &Keys<'_>) -> io::Result<()> {
    match attach(socket) {
        // The other direction came first.
        Err(error) if error.raw_os_error() == Some(libc::EEXIST) => {}
        outcome => outcome?,
    }
    let (cipher, key, salt_length) = match keys.key {
        Key::Aes128Gcm(key) => (libc::TLS_CIPHER_AES_GCM_128, &key[..], 4),
        Key::Aes256Gcm(key) => (libc::TLS_CIPHER_AES_GCM_256, &key[..], 4),
        Key::Chacha20Poly1305(key) => (libc::TLS_CIPHER_CHACHA20_POLY1305, &key[..], 0),
    };
    let (salt, iv) = keys.iv.split_at(salt_length);
    let (version, cipher) = (libc::TLS_1_3_VERSION.to_ne_bytes(), cipher.to_ne_bytes());
    // Each cipher's structure has these fields, without padding.
    let mut parameters = [&version, &cipher, iv, key, salt, &keys.sequence.to_be_bytes()].concat();
    let name = if direction == Direction::Send { libc::TLS_TX } else { libc::TLS_RX };
    let outcome = set_option(socket, LEVEL, name, &parameters[..]);
    wipe(&mut parameters);
    outcome
}

/// Has the kernel load its module, which it does only for a process with privileges.
pub fn load() {
    if let Ok(socket) = Socket::new(Domain::IPV4, Type::STREAM, None) {
        // It fails for want of a connection, but only after loading.
        let _ = attach(socket.as_fd());
    }
}

/// Summed over the network stacks of this process and of `others`. None if the kernel has no TLS.
pub fn statistics(others: impl Iterator<Item = u32>) -> Option<Statistics> {
    let mut counters = parse(&fs::read_to_string("/proc/self/net/tls_stat").ok()?);
    let stack_of = |process: &str| fs::metadata(format!("/proc/{process}/ns/net")).map(|stack| stack.ino()).ok();
    let mut seen = BTreeSet::from([stack_of("self"), None]);
    for process in others.filter(|process| seen.insert(stack_of(&process.to_string()))) {
        for (name, count) in parse(&fs::read_to_string(format!("/proc/{process}/net/tls_stat")).unwrap_or_default()) {
            *counters.entry(name).or_default() += count;
        }
    }
    Some(Statistics { sessions: SESSION_COUNTERS.iter().filter_map(|&name| counters.get(name)).sum(), counters })
}

fn attach(socket: BorrowedFd) -> io::Result<()> {
    set_option(socket, libc::SOL_TCP, libc::TCP_ULP, b"tls")
}

fn parse(table: &str) -> BTreeMap<String, u64> {
    let rows = table.lines().filter_map(|line| line.split_once(char::is_whitespace));
    rows.filter_map(|(name, count)| Some((name.to_owned(), count.trim().parse().ok()?))).collect()
}
