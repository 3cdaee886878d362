//! What the supervisor says to the roles that it starts, and the little that they may ask of it.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::recorder::{CaptureOrder, Endpoint, Outputs, Reopen};
use super::streaming::{Site, SiteStatus};
use crate::account::Count;
use crate::config::{OnClientCert, PortPair};
use crate::counters::Counters;
use crate::{Alarm, Config};

/// How many descriptors make up a revision: its snapshot, its sources, the notes on them and the signer's credentials.
pub const REVISION_FILES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Control,
    Signer,
    Fetcher,
    Recorder,
    Worker,
}

impl Role {
    pub const ALL: [Role; 5] = [Role::Control, Role::Signer, Role::Fetcher, Role::Recorder, Role::Worker];

    pub fn name(self) -> &'static str {
        match self {
            Role::Control => "control",
            Role::Signer => "signer",
            Role::Fetcher => "fetcher",
            Role::Recorder => "recorder",
            Role::Worker => "worker",
        }
    }
}

/// One of the daemon's processes. Only workers have an index above 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Peer {
    pub role: Role,
    pub index: u16,
}

impl Peer {
    pub const fn sole(role: Role) -> Peer {
        Peer { role, index: 0 }
    }

    pub const fn worker(index: u16) -> Peer {
        Peer { role: Role::Worker, index }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.role {
            Role::Worker => write!(f, "worker {}", self.index),
            role => f.write_str(role.name()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToRole {
    /// Comes first, with one descriptor for the signer and the recorder (their folders), two for `control` (its
    /// socket and its folder) and, where the system has one, for workers (the device that knows original destinations).
    Start(Box<Start>),
    /// With one descriptor: a worker's account of events. The worker gets it next, and the recorder before each link.
    Account,
    /// With one descriptor: a link to `peer`, in place of any earlier one.
    Link {
        peer: Peer,
    },
    /// To a worker, with a descriptor for each: all its listeners from now on.
    Listeners(Vec<Listener>),
    /// To a worker, with a descriptor for each socket; with none if they cannot be made.
    ForeignSockets {
        ipv6: bool,
    },
    /// To a worker: its share of the bridge from now on, if any.
    Ports(Option<Ports>),
    /// To a worker: its mirror ports, VXLAN sockets, loops and balancer ports from now on.
    Monitor(MonitorShare),
    /// Descriptors that come before those of the next `Ports` or `Monitor`, which would not fit in one message.
    PortDescriptors,
    /// To the recorder, with the descriptors that `Outputs` describes.
    Outputs(Outputs),
    /// To the recorder, on success with one descriptor: the listener, or a socket that is connecting.
    StreamSocket(Endpoint, Result<(), String>),
    Control(ToControl),
    /// To a worker: stop accepting, and exit once the flows have ended or `timeouts.drain_seconds` have passed.
    Drain,
    /// End what is open, write out what is held, and exit.
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromRole {
    Heartbeat,
    /// What of the sandbox took effect, in words.
    Confined(String),
    Ready,
    /// Why the role is about to exit.
    Failed(String),
    /// From the signer: the certificate that clients must trust.
    Authority {
        pem: Vec<u8>,
    },
    /// From a worker.
    NeedForeignSockets {
        ipv6: bool,
    },
    /// From a draining worker with ports: it has no flows, and carries its share of the link until it is told to stop.
    Drained,
    /// From the recorder. Answered by `Outputs`, which `OutputFiles::reopen` makes.
    Reopen(Reopen),
    /// From the recorder. Answered by `StreamSocket`.
    NeedStreamSocket(Endpoint),
    Control(FromControl),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub peer: Peer,
    /// The configuration in force, with `node` filled in. The defaults, for the `control` that is yet to load one.
    pub config: Config,
    /// The core that a worker pins itself to.
    pub core: Option<usize>,
    /// The network stack that a worker was started in, unless it is the host's.
    pub stack: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListenerKind {
    Proxy,
    Transparent,
    /// The CAs' certificates and CRLs, over plain HTTP.
    Ca,
    /// A virtual server that terminates TLS.
    Balancer,
}

impl ListenerKind {
    /// Also the name of its flag and of its section in the configuration.
    pub fn name(self) -> &'static str {
        match self {
            ListenerKind::Proxy => "proxy",
            ListenerKind::Transparent => "transparent",
            ListenerKind::Ca => "ca",
            ListenerKind::Balancer => "balancer",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    pub kind: ListenerKind,
    /// As bound: never port 0.
    pub address: SocketAddr,
}

/// With the descriptors of each queue, the worker's journal, its inbox for frames, and then every worker's outbox.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ports {
    /// Each pair's inside, then its outside.
    pub queues: Vec<PortQueue>,
    pub workers: u16,
    /// What is left of `bridge.adopt_seconds`.
    pub adopt_millis: u64,
    /// Random, and the same for all workers.
    pub hook_key: [u8; 16],
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PortQueue {
    /// The `port` crate's own, as JSON.
    pub description: String,
    pub descriptors: usize,
}

/// By the name of each output, loop or balancer port, in the order of their descriptors.
pub type MonitorShare = Vec<(String, Handout)>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Handout {
    Mirror(PortQueue),
    /// With one connected socket.
    Datagrams,
    /// The inside, then the outside.
    Loop([PortQueue; 2]),
    OutputDown(String),
    LoopDown(String),
    /// With one more descriptor after the queue's: the memory that the port's workers share.
    Balancer {
        queue: PortQueue,
        mac: [u8; 6],
    },
}

/// A network interface. `docs/operations.md` describes each field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortStatus {
    pub name: String,
    pub mac: Option<String>,
    pub mtu: u32,
    pub link: bool,
    pub held_down: bool,
    pub speed_mbit: Option<u32>,
    pub addresses: Vec<IpAddr>,
    pub usable: bool,
    pub pair: Option<usize>,
    pub role: Option<PortRole>,
    pub used_by: Option<String>,
    pub present: bool,
    pub fault: Option<String>,
    pub tied_mac: Option<String>,
    pub driver: Option<String>,
    pub zero_copy: bool,
    pub frames_in: u64,
    pub frames_out: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PortRole {
    Inside,
    Outside,
    Management,
    Stack,
    Mirror,
    LoopInside,
    LoopOutside,
    Balancer,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToControl {
    /// Where configurations come from. With the descriptors of the revision in force, unless there is none yet.
    Resume(Box<Seed>),
    /// SIGHUP arrived.
    Reload,
    /// Answers `Open`, `OpenLoopback` and `CreateCapture`, in order, with the descriptors on success.
    Opened(Result<(), String>),
    /// Answers `Apply` and `Refresh`. After an error nothing has changed.
    Applied(Result<(), String>),
    Status(Status),
    Authority {
        pem: Vec<u8>,
    },
    /// Answers `Publish`, in order.
    Published(Result<(), String>),
    /// The signer was told to stop, and requests should wait for its successor.
    SignerLeaves,
    Alarm(Alarm),
    /// To a restarted `control`: the last `FromControl::Decrypting`.
    Decrypting(bool),
    /// To a restarted `control`: the last `FromControl::Totals`.
    Totals(Counters),
    /// The events that have not reached the spool, since the daemon started.
    Lost(Count),
    /// Answers `ListPorts`.
    Ports(Result<Vec<PortStatus>, String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromControl {
    /// Asks for a file to read.
    Open(Input),
    /// For the self-test, since `control` can make no socket: a loopback listener, and a connection to it.
    OpenLoopback,
    /// Asks for the empty file of an on-demand capture.
    CreateCapture(CaptureOrder),
    /// With a revision's descriptors: bind these listeners, open these outputs, run this many workers.
    Apply(Box<Config>),
    /// With a revision's descriptors: a list has changed, and the configuration has not.
    Refresh,
    /// Bring `ca.pem` up to date with all that the signer has announced.
    Publish,
    /// An operator has stopped or resumed decryption.
    Decrypting(bool),
    /// To keep for a successor.
    Totals(Counters),
    ListPorts,
    /// With the site's files: what a stream server in force serves by, from now on.
    Stream(Box<Site>),
}

/// A file that goes into a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    /// The file that `--config` names.
    Config,
    /// The system's bundle of roots.
    SystemRoots,
    /// A file that the configuration names.
    Named(PathBuf),
    /// The last good copy of the list at this URL.
    Downloaded(String),
    /// The operator's copy of a starter list.
    Starter(String),
}

/// What the command line says about the configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    pub file: Option<PathBuf>,
    pub state: PathBuf,
    pub bypass_lists: Vec<PathBuf>,
    pub host_name: String,
    pub workers: Option<u16>,
    pub proxy: Vec<SocketAddr>,
    pub transparent: Vec<SocketAddr>,
    pub ca_listen: Vec<SocketAddr>,
    pub bridge: Vec<PortPair>,
    pub trust: Option<PathBuf>,
    pub on_client_cert: Option<OnClientCert>,
    pub mirror_pcap: Option<PathBuf>,
    pub mirror_port: Option<String>,
    pub inline_loop: Option<PortPair>,
    pub events: Option<PathBuf>,
    /// Start from the file and the flags even if a revision is stored.
    pub unmanage: bool,
    pub control_group: Option<u32>,
}

impl Seed {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.file, &self.trust, &self.mirror_pcap, &self.events].into_iter().flatten().chain(&self.bypass_lists)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub roles: Vec<RoleStatus>,
    pub listeners: Vec<Listener>,
    pub draining: bool,
    /// Which of the bridge's ports have no link, in words.
    pub link_fault: Option<String>,
    /// Which mirror ports are off because of their hardware address, in words.
    pub mirror_fault: Option<String>,
    /// Why each of these balancer ports carries nothing.
    pub balancer_faults: BTreeMap<String, String>,
    pub streaming: Vec<SiteStatus>,
    /// Of all roles, since the daemon started.
    pub restarts: u64,
    /// None if the kernel has no TLS.
    pub kernel_tls: Option<KernelTlsStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelTlsStatus {
    /// Under the kernel's own names.
    pub counters: BTreeMap<String, u64>,
    /// How many keys the kernel has taken, from any program.
    pub sessions: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoleStatus {
    pub role: Role,
    pub index: u16,
    /// None while the role waits to be restarted.
    pub pid: Option<u32>,
    pub ready: bool,
    pub sandbox: Option<String>,
    pub stack: Option<String>,
    pub restarts: u64,
}
