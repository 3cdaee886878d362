//! What the supervisor has opened for a worker's outputs and loops. What is switched off appears nowhere.

use std::os::fd::OwnedFd;

use margay_port::Port;

/// Each entry starts with its output's name.
#[derive(Default)]
pub struct MonitorPorts {
    pub worker: usize,
    /// They only send.
    pub mirrors: Vec<(String, Box<dyn Port>)>,
    /// For VXLAN: connected UDP sockets that do not block.
    pub datagrams: Vec<(String, OwnedFd)>,
    /// The outputs that must not or cannot send, with why.
    pub down: Vec<(String, String)>,
}

/// Each entry starts with its loop's name. A loop that has not changed comes again with the same queues, in which
/// frames have waited meanwhile.
#[derive(Default)]
pub struct LoopPorts {
    pub worker: usize,
    /// Inside, then outside. They receive the frames that are sent to this worker's [`margay_port::loop_mac`].
    pub loops: Vec<(String, [Box<dyn Port>; 2])>,
    /// The loops that could not be opened, with why.
    pub down: Vec<(String, String)>,
}
