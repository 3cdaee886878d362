//! What the recorder hears from workers, and what it asks of the supervisor.

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::config::{Output, OutputType};
use crate::event::FlowRecord;
use crate::snapshot::InboundKey;

/// The most that one [`ToRecorder::Frames`] should hold.
pub const MAX_PACKETS: usize = 1 << 20;
pub const MAX_CAPTURE_BYTES: u64 = 1 << 30;

/// From a worker. Nothing comes back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToRecorder {
    Events(Vec<FlowRecord>),
    /// With one descriptor: the ring of pcapng Enhanced Packet Blocks for this output.
    Feed {
        output: String,
    },
    /// Wakes the recorder, because there is something new in the rings.
    Fed,
    /// Whole Enhanced Packet Blocks, for `bridge.tap`.
    Frames(#[serde(serialize_with = "write_raw", deserialize_with = "read_raw")] Vec<u8>),
}

/// From the supervisor, with a descriptor for each of `changes` that is [`OutputState::Open`], in their order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outputs {
    pub node: String,
    pub spool_bytes: u64,
    /// An output that is not listed stays as it is.
    pub changes: Vec<(OutputKind, OutputState)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputKind {
    Events,
    Capture,
    Tap,
}

impl OutputKind {
    /// The setting that names it.
    pub fn setting(self) -> &'static str {
        match self {
            OutputKind::Events => "events.file",
            OutputKind::Capture => "mirror.pcap",
            OutputKind::Tap => "bridge.tap.file",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputState {
    Off,
    Open(Medium),
    /// A FIFO that nobody reads yet.
    NoReader,
    Failed(String),
}

/// What an output's descriptor leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Medium {
    /// A regular file, open to read and append, that is rotated at this size.
    File { limit_bytes: u64 },
    /// A FIFO or device that does not block, or a file that cannot be rotated.
    Stream,
    /// A pipe, socket or terminal that other processes share, and that must therefore stay in blocking mode.
    BlockingStream,
}

/// To the supervisor, which answers with [`Outputs`]: open this output again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reopen {
    pub output: OutputKind,
    /// The inode of the file that is full. It is rotated first, if the configured path still names it.
    pub full: Option<u64>,
}

/// From `control`: a PCAP-over-IP output that is switched on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamSetup {
    pub output: Output,
    pub keys: Option<StreamKeys>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamKeys {
    /// DER.
    pub roots: Vec<Vec<u8>>,
    pub identity: Option<InboundKey>,
}

impl StreamKeys {
    pub fn size(&self) -> usize {
        let identity = self.identity.iter().flat_map(|identity| identity.chain.iter().chain([&*identity.key]));
        self.roots.iter().chain(identity).map(Vec::len).sum()
    }
}

impl fmt::Debug for StreamKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamKeys").finish_non_exhaustive()
    }
}

/// Where a PCAP-over-IP output meets its readers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub output: String,
    pub address: SocketAddr,
    pub listens: bool,
}

impl Endpoint {
    /// None for an output of another kind, and for one that is switched off.
    pub fn of(output: &Output) -> Option<Endpoint> {
        let address =
            output.address.or(output.listen).filter(|_| output.enabled && output.kind == OutputType::PcapOverIp)?;
        Some(Endpoint { output: output.name.clone(), address, listens: output.address.is_none() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CaptureOrder {
    /// When it was asked for, in Unix microseconds.
    pub id: u64,
    pub max_bytes: u64,
    pub seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CaptureProgress {
    pub id: u64,
    /// The size of the file.
    pub bytes: u64,
    pub end: Option<CaptureEnd>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CaptureEnd {
    Request,
    Bytes,
    Time,
    Failed(String),
}

/// The name of an on-demand capture's file.
pub fn capture_file(id: u64) -> String {
    format!("capture-{id}.pcapng")
}

pub fn capture_id(file: &str) -> Option<u64> {
    let id = file.strip_prefix("capture-")?.strip_suffix(".pcapng")?.parse().ok()?;
    (capture_file(id) == file).then_some(id)
}

/// Serde would otherwise visit each byte.
fn write_raw<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn read_raw<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    struct Raw;

    impl de::Visitor<'_> for Raw {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("bytes")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }

    deserializer.deserialize_bytes(Raw)
}
