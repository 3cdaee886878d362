//! What `control` says to the other roles, and what they answer.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::balancer::{BackendHealth, BackendLoad};
use super::lesson::{Exemption, Lesson, Proof};
use super::monitor::{CaptureFilter, OutputReport};
use super::recorder::{CaptureOrder, CaptureProgress, StreamSetup};
use super::staple::{Staple, StapleRequest};
use crate::counters::Counters;
use crate::event::{FlowId, FlowRecord};
use crate::{Alarm, Config, Sha256};

pub const TICKET_SECRET_BYTES: usize = 64;
/// The only names that a probe may ask for, because its leaf is signed by the real CA (RFC 6761).
pub const PROBE_SUFFIX: &str = ".invalid";

/// Every new link to a worker starts with `TicketKeys` and `Decrypting`, then `Snapshot`.
#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    /// Newest first: that one seals new tickets, and all of them open tickets.
    TicketKeys(Vec<TicketKey>),
    /// With one descriptor: the sealed file that [`crate::snapshot::Snapshot`] reads. Answered by `Applied`.
    Snapshot { revision: u64 },
    /// Answered by one `Flows`, with at most `limit` records.
    ListFlows { request: u64, limit: u32 },
    /// Sent to every worker, and answered by `FlowEnded`.
    EndFlow { request: u64, flow: FlowId },
    /// With one descriptor: a connected, non-blocking TCP socket, to be served as a transparent client that is
    /// bound for the loopback address `destination`. Only `root` (DER) is trusted for this flow.
    Probe { destination: SocketAddr, root: Vec<u8> },
    /// While false, nothing is inspected. Open inspected flows are ended.
    Decrypting(bool),
    /// Made by other workers under that revision.
    Proofs { revision: u64, proofs: Vec<Proof> },
    /// Beside earlier ones. One whose time is up withdraws its forerunner.
    Exemptions(Vec<Exemption>),
    /// Send a made-up HTTP flow that asks for `/MARKER` to this output or loop. Answered by `OutputTested`.
    TestOutput { request: u64, name: String, marker: String },
    /// Which flows the on-demand capture takes from now on, if one runs.
    Capture(Option<CaptureFilter>),
    /// Verdicts that changed; on a new link, all of them, before the first `Snapshot`.
    Health(Vec<BackendHealth>),
    /// All that are to be stapled from now on.
    Staples(Vec<Staple>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromWorker {
    /// About once a second while anything changes.
    Report {
        counters: Counters,
        alarms: Vec<Alarm>,
        open_flows: u64,
    },
    /// New flows now follow this snapshot.
    Applied {
        revision: u64,
    },
    /// `open` counts all the worker's flows, listed or not.
    Flows {
        request: u64,
        open: u64,
        flows: Vec<FlowRecord>,
    },
    FlowEnded {
        request: u64,
        found: bool,
    },
    /// At most 1024 in a message.
    Lessons(Vec<Lesson>),
    /// Since the worker started.
    CpuTime(Duration),
    /// Those that have counted something, or gone down or up, since the last report.
    Outputs(Vec<OutputReport>),
    /// From the worker that runs the checks: first verdicts, and those that changed.
    Health(Vec<BackendHealth>),
    /// The backends whose load changed since the last report.
    Load(Vec<BackendLoad>),
    OutputTested {
        request: u64,
        result: Result<(), String>,
    },
}

/// To the signer, the fetcher and the recorder.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToService {
    /// Comes first on every link, and again after each reload.
    Configure(Box<Config>),
    /// To the fetcher, before each `Configure`: the value of `Proxy-Authorization`, and the roots (DER) for HTTPS.
    Credentials {
        parent_authorization: Option<Zeroizing<String>>,
        roots: Vec<Vec<u8>>,
    },
    /// To the fetcher, for a list. Answered by `Downloaded`.
    Download {
        id: u64,
        url: String,
    },
    /// To the fetcher. Answered by `Staple`.
    FetchStaple(StapleRequest),
    /// To the signer, before each `Configure`: what the credential files hold.
    Unlock {
        passphrase: Option<Zeroizing<String>>,
        pin: Option<Zeroizing<String>>,
    },
    /// To the signer: a `ca` request from the control socket, as JSON. Answered by `Answered`.
    Authority {
        id: u64,
        request: Zeroizing<String>,
    },
    /// To the recorder: a reader holds the events up to this one.
    Acknowledge {
        spool_id: String,
        sequence: u64,
    },
    /// To the recorder, before each `Configure`: all PCAP-over-IP outputs from now on.
    Streams(Vec<StreamSetup>),
    /// To the recorder, with one descriptor: the empty file. Answered by `Capture`.
    StartCapture(CaptureOrder),
    StopCapture,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromService {
    /// About once a second while anything changes.
    Report { counters: Counters, alarms: Vec<Alarm> },
    /// On success with one descriptor: a sealed file that holds the whole body.
    Downloaded { id: u64, result: Result<(), String> },
    /// The OCSP response for the certificate with this hash.
    Staple { leaf: Sha256, result: Result<Vec<u8>, String> },
    /// The JSON reply to `Authority`.
    Answered { id: u64, reply: String },
    /// From the signer, on each link and after each change: the reply that `status` would get.
    Authorities(String),
    /// From the recorder, on each change: why PCAP-over-IP outputs have no reader, by name.
    StreamFaults(Vec<(String, String)>),
    /// From the recorder, a few times a second while a capture runs, and at its end.
    Capture(CaptureProgress),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TicketKey {
    pub id: u32,
    /// [`TICKET_SECRET_BYTES`] random bytes.
    pub secret: Zeroizing<Vec<u8>>,
}
