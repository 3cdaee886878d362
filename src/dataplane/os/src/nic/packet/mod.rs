//! AF_PACKET sockets, on which every frame comes and goes with a `virtio_net_hdr`.

mod receive;
mod send;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub use libc::sock_filter as Instruction;
use libc::{SOL_PACKET, SOL_SOCKET, c_int};
pub use receive::{Received, Receiver};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
pub use send::{Sender, Sent};

use super::{Interface, bind, get_words, set_structure};
use crate::sys::{during, set_option};

/// `virtio_net_hdr`.
pub type OffloadHeader = [u8; 10];

/// For each of the ring, the queue of frames too long for it, and frames on their way out.
const BUFFER_BYTES: usize = 8 << 20;
const BLOCK_BYTES: usize = 128 << 10;
/// The kernel's headers, Ethernet's and two tags.
const SLOT_OVERHEAD: usize = 128;

const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const NOTHING: [Instruction; 1] = [Instruction { code: RETURN, jt: 0, jf: 0, k: 0 }];
const INCOMING: [Instruction; 4] = [
    Instruction {
        code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: (libc::SKF_AD_OFF + libc::SKF_AD_PKTTYPE) as u32,
    },
    Instruction { code: (libc::BPF_JMP | libc::BPF_JEQ) as u16, jt: 1, jf: 0, k: libc::PACKET_OUTGOING as u32 },
    Instruction { code: RETURN, jt: 0, jf: 0, k: u32::MAX },
    NOTHING[0],
];

/// `count` sockets that share the interface's incoming frames: each goes to number `steering(frame) % count`. The
/// program sees a frame from the end of its Ethernet header and first tag.
pub fn group(interface: &Interface, count: usize, steering: &[Instruction]) -> io::Result<Vec<OwnedFd>> {
    let mode = libc::PACKET_FANOUT_CBPF | libc::PACKET_FANOUT_FLAG_IGNORE_OUTGOING;
    let mut fanout = (mode | libc::PACKET_FANOUT_FLAG_UNIQUEID) << 16;
    let mut sockets = Vec::new();
    // After a link flap the kernel renumbers the members by their age, so they must join in that order.
    for _ in 0..count {
        let socket = deaf_socket()?;
        add_ring(socket.as_fd(), interface.mtu()).map_err(during("making the receive ring"))?;
        bind_to(socket.as_fd(), interface, libc::ETH_P_ALL as u16)?;
        set_option(socket.as_fd(), SOL_PACKET, libc::PACKET_FANOUT, fanout as c_int).map_err(during("fanning out"))?;
        if sockets.is_empty() {
            let [joined] = get_words(socket.as_fd(), SOL_PACKET, libc::PACKET_FANOUT)?;
            fanout = mode << 16 | joined & 0xffff;
            set_program(socket.as_fd(), SOL_PACKET, libc::PACKET_FANOUT_DATA, steering).map_err(during("steering"))?;
        }
        sockets.push(socket);
    }
    for socket in &sockets {
        set_program(socket.as_fd(), SOL_SOCKET, libc::SO_ATTACH_FILTER, &INCOMING)?;
        lock_programs(socket.as_fd())?;
    }
    Ok(sockets)
}

/// A socket for the incoming frames whose destination starts with these five bytes. Unlike a [`group`]'s members, such
/// sockets come and go without disturbing each other.
pub fn addressed(interface: &Interface, destination: [u8; 5]) -> io::Result<OwnedFd> {
    let load = |size: u32, k| Instruction { code: (libc::BPF_LD | size | libc::BPF_ABS) as u16, jt: 0, jf: 0, k };
    let expect = |k, jf| Instruction { code: (libc::BPF_JMP | libc::BPF_JEQ) as u16, jt: 0, jf, k };
    let [first @ .., fifth] = destination;
    let to_refusal = INCOMING.len() as u8 - 1;
    let matching = [
        load(libc::BPF_B, 4),
        expect(fifth.into(), 2 + to_refusal),
        load(libc::BPF_W, 0),
        expect(u32::from_be_bytes(first), to_refusal),
    ];
    let socket = deaf_socket()?;
    add_ring(socket.as_fd(), interface.mtu()).map_err(during("making the receive ring"))?;
    // It only saves a clone of each frame sent: the filter refuses those too.
    let _ = set_option(socket.as_fd(), SOL_PACKET, libc::PACKET_IGNORE_OUTGOING, 1);
    bind_to(socket.as_fd(), interface, libc::ETH_P_ALL as u16)?;
    set_program(socket.as_fd(), SOL_SOCKET, libc::SO_ATTACH_FILTER, &[matching, INCOMING].concat())?;
    lock_programs(socket.as_fd())?;
    Ok(socket)
}

/// A socket for a [`Sender`] alone.
pub fn send_only(interface: &Interface) -> io::Result<OwnedFd> {
    let socket = deaf_socket()?;
    lock_programs(socket.as_fd())?;
    bind_to(socket.as_fd(), interface, 0)?;
    Ok(socket)
}

/// The interface is promiscuous until this socket closes.
pub(super) fn promiscuous(interface: &Interface) -> io::Result<OwnedFd> {
    let socket = deaf_socket()?;
    let request = libc::packet_mreq {
        mr_ifindex: interface.index() as c_int,
        mr_type: libc::PACKET_MR_PROMISC as u16,
        mr_alen: 0,
        mr_address: [0; 8],
    };
    set_structure(socket.as_fd(), SOL_PACKET, libc::PACKET_ADD_MEMBERSHIP, &request)
        .map_err(during("making it promiscuous"))?;
    Ok(socket)
}

fn deaf_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(AddressFamily::PACKET, SocketType::RAW, flags, None)
        .map_err(during("opening a packet socket, which needs CAP_NET_RAW"))?;
    set_program(socket.as_fd(), SOL_SOCKET, libc::SO_ATTACH_FILTER, &NOTHING)?;
    set_option(socket.as_fd(), SOL_PACKET, libc::PACKET_VNET_HDR, 1)?;
    for (forced, capped) in [(libc::SO_RCVBUFFORCE, libc::SO_RCVBUF), (libc::SO_SNDBUFFORCE, libc::SO_SNDBUF)] {
        // The root of a user namespace cannot pass the system's limit.
        let set = |name| set_option(socket.as_fd(), SOL_SOCKET, name, BUFFER_BYTES as c_int);
        set(forced).or_else(|_| set(capped))?;
    }
    Ok(socket)
}

fn slot_bytes(mtu: usize) -> usize {
    (mtu.clamp(1500, 9216) + SLOT_OVERHEAD).next_power_of_two()
}

/// Version 3 packs frames tighter, but holds them back until a block fills or a timer runs out.
fn add_ring(socket: BorrowedFd, mtu: usize) -> io::Result<()> {
    set_option(socket, SOL_PACKET, libc::PACKET_VERSION, libc::tpacket_versions::TPACKET_V2 as c_int)?;
    set_option(socket, SOL_PACKET, libc::PACKET_COPY_THRESH, 1)?;
    set_option(socket, SOL_PACKET, libc::PACKET_AUXDATA, 1)?;
    let request = libc::tpacket_req {
        tp_block_size: BLOCK_BYTES as u32,
        tp_block_nr: (BUFFER_BYTES / BLOCK_BYTES) as u32,
        tp_frame_size: slot_bytes(mtu) as u32,
        tp_frame_nr: (BUFFER_BYTES / slot_bytes(mtu)) as u32,
    };
    set_structure(socket, SOL_PACKET, libc::PACKET_RX_RING, &request)
}

fn bind_to(socket: BorrowedFd, interface: &Interface, protocol: u16) -> io::Result<()> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: protocol.to_be(),
        sll_ifindex: interface.index() as c_int,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    bind(socket, &address).map_err(during("binding a packet socket"))
}

fn set_program(socket: BorrowedFd, level: c_int, name: c_int, program: &[Instruction]) -> io::Result<()> {
    let length = program.len().try_into().map_err(io::Error::other)?;
    set_structure(socket, level, name, &libc::sock_fprog { len: length, filter: program.as_ptr().cast_mut() })
}

/// So that no worker can steer another's frames to itself.
fn lock_programs(socket: BorrowedFd) -> io::Result<()> {
    set_option(socket, SOL_SOCKET, libc::SO_LOCK_FILTER, 1)
}
