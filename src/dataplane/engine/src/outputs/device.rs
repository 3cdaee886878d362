//! What frames are handed to: a port, or the UDP socket of a VXLAN tunnel.

use std::io;
use std::os::fd::OwnedFd;

use margay_os::net::send_datagrams;
use margay_port::{Offload, Port};

use super::backlog::Backlog;

pub enum Device {
    Port(MirrorPort),
    Tunnel(OwnedFd),
}

pub struct MirrorPort {
    pub port: Box<dyn Port>,
    /// What the port has taken since it last had nothing left to send.
    frame_bytes: u64,
    payload: u64,
}

impl Device {
    pub fn port(port: Box<dyn Port>) -> Device {
        Device::Port(MirrorPort { port, frame_bytes: 0, payload: 0 })
    }

    /// Sends as much of the backlog as goes now, and adds to `lost` the plaintext that never will.
    pub fn drain(&mut self, backlog: &mut Backlog, lost: &mut u64) -> io::Result<()> {
        match self {
            Device::Port(port) => {
                *lost += port.drain(backlog);
                Ok(())
            }
            Device::Tunnel(socket) => drain_to_socket(socket, backlog, lost),
        }
    }

    /// Returns the plaintext that it has taken and now never sends.
    pub fn close(self) -> u64 {
        match self {
            Device::Port(mut mirror) if mirror.port.has_backlog() => mirror.take_unsent(),
            _ => 0,
        }
    }

    /// Whether it has taken frames that it has yet to send.
    pub fn is_busy(&self) -> bool {
        matches!(self, Device::Port(mirror) if mirror.port.has_backlog())
    }
}

impl MirrorPort {
    pub fn send(&mut self, parts: &[&[u8]], payload: usize, offload: Offload) -> bool {
        let is_taken = self.port.send(parts, offload);
        if is_taken {
            self.frame_bytes += parts.iter().map(|part| part.len() as u64).sum::<u64>();
            self.payload += payload as u64;
        }
        is_taken
    }

    /// Returns the plaintext that the port took and then dropped.
    fn drain(&mut self, backlog: &mut Backlog) -> u64 {
        let frames = backlog.iter();
        let taken =
            frames.take_while(|(bytes, frame)| self.send(&[bytes], frame.payload as usize, frame.offload)).count();
        backlog.remove(taken);
        self.port.flush();
        if self.port.has_backlog() { 0 } else { self.take_unsent() }
    }

    /// A port does not say which frames it has not sent, so their headers count too.
    fn take_unsent(&mut self) -> u64 {
        let (frame_bytes, payload) = (std::mem::take(&mut self.frame_bytes), std::mem::take(&mut self.payload));
        let sent = self.port.take_statistics();
        let is_all_sent = sent.dropped_out == 0 && !self.port.has_backlog();
        if is_all_sent { 0 } else { frame_bytes.saturating_sub(sent.bytes_out).min(payload) }
    }
}

fn drain_to_socket(socket: &OwnedFd, backlog: &mut Backlog, lost: &mut u64) -> io::Result<()> {
    while !backlog.is_empty() {
        let send = || send_datagrams(socket, backlog.iter().map(|(bytes, _)| bytes));
        // These errors are ICMP's answers to earlier datagrams. A sensor that sniffs its interface listens on no port,
        // so its host refuses what it has received very well.
        let outcome = send().or_else(|error| match error.raw_os_error() {
            Some(libc::ECONNREFUSED | libc::EMSGSIZE) => send(),
            _ => Err(error),
        });
        match outcome {
            Ok(count) => drop(backlog.remove(count)),
            Err(error) => match error.raw_os_error() {
                Some(libc::EAGAIN | libc::ENOBUFS | libc::EINTR | libc::ECONNREFUSED) => break,
                Some(libc::EMSGSIZE) => *lost += backlog.remove(1),
                _ => return Err(error),
            },
        }
    }
    Ok(())
}
