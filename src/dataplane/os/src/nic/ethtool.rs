//! A driver's queues and offloads. Each structure of <linux/ethtool.h> is written here as its 32-bit words.

use std::io;

use super::Interface;

const GET_DRIVER: u32 = 0x03;
const GET_SEND_CHECKSUMS: u32 = 0x16;
const SET_SEND_CHECKSUMS: u32 = 0x17;
const GET_FLAGS: u32 = 0x25;
const SET_FLAGS: u32 = 0x26;
const GET_CHANNELS: u32 = 0x3c;
const GET_STEERING: u32 = 0x46;
const SET_STEERING: u32 = 0x47;

const STRIPS_TAGS: u32 = 1 << 8;
const LARGE_RECEIVE: u32 = 1 << 15;
const TOEPLITZ: u32 = u32::from_ne_bytes([1, 0, 0, 0]);

/// Drivers of a hypervisor's devices, which have a bus although they have no wire.
const PARAVIRTUAL: [&str; 5] = ["virtio_net", "vif", "vmxnet3", "hv_netvsc", "tun"];

/// How many queues are in use.
#[derive(Clone, Copy, Debug)]
pub struct Channels {
    pub receive: usize,
    pub send: usize,
}

impl Interface {
    /// One each way, if the driver does not say.
    pub fn channels(&self) -> Channels {
        let mut words = [GET_CHANNELS, 0, 0, 0, 0, 0, 0, 0, 0];
        // SAFETY: this is the size of `ethtool_channels`.
        let _ = unsafe { self.ethtool(&mut words) };
        let [.., receive, send, _other, combined] = words.map(|word| word as usize);
        Channels { receive: (receive + combined).max(1), send: (send + combined).max(1) }
    }

    pub fn is_veth(&self) -> bool {
        self.driver_and_bus().is_some_and(|[driver, _]| driver == "veth")
    }

    /// Whether a frame may reach its receiver with the offloaded work still undone.
    pub fn is_virtual(&self) -> bool {
        let has_no_wire = |[driver, bus]: [String; 2]| PARAVIRTUAL.contains(&&*driver) || ["", "N/A"].contains(&&*bus);
        self.driver_and_bus().is_none_or(has_no_wire)
    }

    /// Without it the kernel completes checksums, and cuts long frames too, before the driver sees them.
    pub fn offloads_checksums(&self) -> io::Result<bool> {
        let mut words = [GET_SEND_CHECKSUMS, 0];
        // SAFETY: this is the size of `ethtool_value`.
        unsafe { self.ethtool(&mut words) }.map(|()| words[1] != 0)
    }

    pub fn offload_checksums(&self, is_on: bool) -> io::Result<()> {
        // SAFETY: this is the size of `ethtool_value`.
        unsafe { self.ethtool(&mut [SET_SEND_CHECKSUMS, is_on.into()]) }
    }

    /// Unlike GRO, LRO merges frames in a way that cannot be undone.
    pub fn stop_large_receive(&self) -> io::Result<()> {
        self.clear_flag(LARGE_RECEIVE)
    }

    pub fn stop_stripping_tags(&self) -> io::Result<()> {
        self.clear_flag(STRIPS_TAGS)
    }

    /// Sends a frame to `queue(hash)`, where the hash is the low bits of Toeplitz under `key` repeated.
    pub fn steer(&self, key: [u8; 2], queue: impl Fn(usize) -> usize) -> io::Result<()> {
        let mut sizes = [GET_STEERING, 0, 0, 0, 0, 0];
        // SAFETY: this is the size of `ethtool_rxfh`, and with both of its sizes zero nothing follows it.
        unsafe { self.ethtool(&mut sizes) }?;
        let [_, _, entries, key_bytes, ..] = sizes;
        let mut words = vec![SET_STEERING, 0, entries, key_bytes, TOEPLITZ, 0];
        words.extend((0..entries as usize).map(|hash| queue(hash) as u32));
        words.extend((0..key_bytes.div_ceil(4)).map(|_| u32::from_ne_bytes([key[0], key[1], key[0], key[1]])));
        // SAFETY: the table and the key follow the structure, at the sizes that it states.
        unsafe { self.ethtool(&mut words) }
    }

    fn driver_and_bus(&self) -> Option<[String; 2]> {
        let mut words = [0; 49];
        words[0] = GET_DRIVER;
        // SAFETY: this is the size of `ethtool_drvinfo`.
        unsafe { self.ethtool(&mut words) }.ok()?;
        let text = |at: usize| words[at..at + 8].iter().flat_map(|word| word.to_ne_bytes()).take_while(|&it| it != 0);
        Some([1, 25].map(|at| text(at).map(char::from).collect()))
    }

    fn clear_flag(&self, flag: u32) -> io::Result<()> {
        let mut words = [GET_FLAGS, 0];
        // SAFETY: this is the size of `ethtool_value`.
        unsafe { self.ethtool(&mut words) }?;
        if words[1] & flag == 0 {
            return Ok(());
        }
        // SAFETY: as above.
        unsafe { self.ethtool(&mut [SET_FLAGS, words[1] & !flag]) }
    }

    /// # Safety
    /// `words` must be as long as the structure of the command in its first word.
    unsafe fn ethtool(&self, words: &mut [u32]) -> io::Result<()> {
        // SAFETY: the caller vouches for the length.
        unsafe { self.ask(libc::SIOCETHTOOL, |request| request.ifr_ifru.ifru_data = words.as_mut_ptr().cast()) }
            .map(drop)
    }
}
