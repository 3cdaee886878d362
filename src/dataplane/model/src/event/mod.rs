//! What is known about a flow: the body of its events, and a row in the table of open flows.

pub mod ecs;

use std::net::SocketAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Failure, Party, Reason, Sha256, Sides};

/// Unique on one node: the worker's index and the microsecond of the flow's start, made distinct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FlowId(pub u64);

impl std::fmt::Display for FlowId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// How the client reached us.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ingress {
    /// The explicit proxy's port, before a request could be read.
    Proxy,
    Connect,
    Http,
    Socks5,
    Transparent,
    SelfTest,
    /// A request for a CA's certificate or CRL.
    CaEndpoint,
    /// The packet engine.
    Bridge,
    /// A virtual server that terminates TLS.
    Balancer,
}

/// What was done with the flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// The flow ended before there was anything to decide.
    None,
    /// Decrypted, or meant to be.
    Inspect,
    /// TLS, relayed without decryption.
    Bypass,
    /// Not TLS, relayed byte for byte.
    Pass,
    /// Refused by Margay.
    Block,
}

/// Something that happened on the way without ending the flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    ClientCertificateRequested,
    /// A ClientHello appeared in a stream that had begun as something else.
    LateTls,
    /// The hello has an ECH extension, real or GREASE.
    EchOffered,
    /// The origin does not signal RFC 5746.
    LegacyOrigin,
    /// TLS began inside SMTP, IMAP or POP3.
    Starttls,
    /// Served with the real certificate of one of the organisation's servers.
    Inbound,
    ViaParent,
    /// The forged leaf lacks names of the origin's that are not inspected.
    NamesNarrowed,
    Http2Downgraded,
    /// The origin is bad, and the client was shown a leaf under an untrusted CA.
    ClientWarned,
    BlockPageShown,
    /// An inline IPS was dead and its loop failed open, so it did not see all of the flow.
    IpsSkipped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlowRecord {
    pub id: FlowId,
    pub worker: u16,
    /// The worker's network stack, unless it is the host's.
    pub stack: Option<Arc<str>>,
    pub started_unix_micros: i64,
    pub duration_micros: u64,
    pub ingress: Ingress,
    pub client: SocketAddr,
    /// The origin's address, once known.
    pub destination: Option<SocketAddr>,
    /// The name and port that an explicit-proxy client asked for, unless it gave an address.
    pub requested: Option<(String, u16)>,
    pub vlan: Option<u16>,
    pub virtual_server: Option<Arc<str>>,
    /// The backend that served it, or that was tried last.
    pub backend: Option<SocketAddr>,
    pub action: Action,
    /// The name of the rule that decided.
    pub rule: Option<Arc<str>>,
    pub list: Option<ListLine>,
    pub observed: Option<Observed>,
    pub revocation: Option<RevocationStatus>,
    /// Why TLS that would have been inspected was bypassed instead.
    pub bypassed_for: Option<Reason>,
    /// [`Reason::Open`] in the event at the start of a long flow.
    pub outcome: Failure,
    pub closed_by: Option<Party>,
    pub notes: Vec<Note>,
    /// Payload sent by each side: plaintext if the flow is inspected.
    pub bytes: Sides<u64>,
    pub mirrored_bytes: u64,
    pub mirror_lost_bytes: u64,
    pub outputs: Vec<OutputUse>,
    /// The loops that the flow crossed, in the order of the client's bytes.
    pub loops: Vec<String>,
    pub hello: Option<HelloSummary>,
    /// Each handshake that completed.
    pub legs: Sides<Option<LegSummary>>,
    /// The origin's choice of ALPN.
    pub protocol: Option<String>,
    pub origin_certificate: Option<Arc<CertificateSummary>>,
    pub forged_certificate: Option<Arc<CertificateSummary>>,
}

impl FlowRecord {
    pub fn new(id: FlowId, worker: u16, ingress: Ingress, client: SocketAddr, started_unix_micros: i64) -> FlowRecord {
        FlowRecord {
            id,
            worker,
            stack: None,
            started_unix_micros,
            duration_micros: 0,
            ingress,
            client,
            destination: None,
            requested: None,
            vlan: None,
            virtual_server: None,
            backend: None,
            action: Action::None,
            rule: None,
            list: None,
            observed: None,
            revocation: None,
            bypassed_for: None,
            outcome: Reason::Open.into(),
            closed_by: None,
            notes: Vec::new(),
            bytes: Sides::default(),
            mirrored_bytes: 0,
            mirror_lost_bytes: 0,
            outputs: Vec::new(),
            loops: Vec::new(),
            hello: None,
            legs: Sides::default(),
            protocol: None,
            origin_certificate: None,
            forged_certificate: None,
        }
    }

    pub fn note(&mut self, note: Note) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// What became of a flow's plaintext at one output, in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputUse {
    pub name: String,
    pub mirrored: u64,
    pub lost: u64,
    /// Beyond the output's `flow_bytes`. They are not lost.
    pub capped: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListLine {
    pub name: Arc<str>,
    pub line: u32,
}

/// What would have become of the flow outside observe mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    pub action: Action,
    pub breaks: Option<Reason>,
}

/// Of an origin that was accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RevocationStatus {
    Good,
    /// No source gave an answer in time.
    Unknown,
    /// Checking is off, or the certificate names no source.
    Unchecked,
}

/// What the client offered. Remote bytes outside printable ASCII are written as `\xNN`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HelloSummary {
    pub server_name: Option<String>,
    pub protocols: Vec<String>,
    pub ja3: [u8; 16],
    pub ja4: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
pub enum TlsVersion {
    #[serde(rename = "1.2")]
    Tls12,
    #[serde(rename = "1.3")]
    Tls13,
}

/// What one handshake agreed on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LegSummary {
    pub version: TlsVersion,
    /// The IANA name.
    pub cipher: String,
    pub group: Option<String>,
    pub resumed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CertificateSummary {
    pub subject: String,
    pub issuer: String,
    /// Upper-case hex.
    pub serial: String,
    /// Seconds since 1970.
    pub not_before: i64,
    pub not_after: i64,
    pub sha256: Sha256,
}
