//! The configuration document. `docs/configuration.md` describes each setting.

#[macro_use]
mod macros;

mod balancer;
mod bridge;
mod document;
mod error;
mod files;
mod forms;
mod loops;
mod mac;
mod outputs;
mod parse;
mod policy;
mod port_roles;
mod schema;
mod stacks;
#[cfg(test)]
mod tests;
mod validate;
mod validate_balancer;
mod validate_monitor;
mod validate_policy;
pub(crate) mod values;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use ipnet::IpNet;
use margay_wire::name::Host;
use serde::{Deserialize, Serialize};

pub use balancer::*;
pub use bridge::{Bridge, Driver, OnStop, PortPair, Quic, Responder, Tap, is_port_name};
pub use error::ConfigError;
pub use files::{FileUse, NamedFile, STORED, output_name, stored_name, without_rotation};
pub use loops::{Loop, MAX_LOOPS, OnFailure};
pub use mac::Mac;
pub use outputs::{CAPTURE_OUTPUT, MAX_OUTPUTS, Output, OutputType, PCAP_OUTPUT, PortMap};
pub use parse::plain_json;
pub use policy::*;
pub use stacks::{Stack, StackPort, StackRoute};

/// The size of the largest document.
pub const MAX_BYTES: usize = 4 << 20;
/// The version of the document that this release reads and writes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The version of the document. A newer one is refused.
    pub format: u32,
    /// This box's name in events; the host name if unset.
    pub node: Option<String>,
    /// One for each usable core if unset.
    pub workers: Option<u16>,
    /// The explicit proxy.
    pub proxy: Proxy,
    /// Traffic that the firewall redirects.
    pub transparent: Transparent,
    /// The packet engine: a bump in the wire.
    pub bridge: Bridge,
    /// Stateless HTTP on the bridged link.
    pub responder: Responder,
    /// Network stacks for workers of the socket engine.
    pub stacks: Vec<Stack>,
    /// The management API.
    pub management: Management,
    /// Name resolution.
    pub dns: Dns,
    /// How origins are verified.
    pub trust: Trust,
    /// Handshakes on both legs.
    pub tls: Tls,
    /// Forged leaves.
    pub forging: Forging,
    /// The CA's endpoint, keys and ledger.
    pub ca: Ca,
    /// Capacity and overload.
    pub limits: Limits,
    /// How long each step may take.
    pub timeouts: Timeouts,
    /// The plaintext mirror in rotating files.
    pub mirror: Mirror,
    /// Sensors that get a copy of the plaintext.
    pub outputs: Vec<Output>,
    /// Inline IPS devices that the plaintext must cross.
    pub loops: Vec<Loop>,
    /// The event file and the spool.
    pub events: Events,
    /// What becomes of flows that no rule matches.
    pub policy: Policy,
    /// Clients that pin certificates.
    pub pinning: Pinning,
    /// The parent proxy.
    pub parent: Parent,
    /// The first rule that matches decides.
    pub rules: Vec<Rule>,
    /// Named sets of patterns.
    pub lists: Vec<List>,
    /// What must stay true.
    pub tests: Vec<Test>,
    /// The organisation's own servers.
    pub inbound: Vec<Inbound>,
    /// The services that this box publishes.
    pub virtual_servers: Vec<VirtualServer>,
    /// The backends of those services.
    pub pools: Vec<Pool>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            format: FORMAT,
            node: None,
            workers: None,
            proxy: Proxy::default(),
            transparent: Transparent::default(),
            bridge: Bridge::default(),
            responder: Responder::default(),
            stacks: Vec::new(),
            management: Management::default(),
            dns: Dns::default(),
            trust: Trust::default(),
            tls: Tls::default(),
            forging: Forging::default(),
            ca: Ca::default(),
            limits: Limits::default(),
            timeouts: Timeouts::default(),
            mirror: Mirror::default(),
            outputs: Vec::new(),
            loops: Vec::new(),
            events: Events::default(),
            policy: Policy::default(),
            pinning: Pinning::default(),
            parent: Parent::default(),
            rules: Vec::new(),
            lists: Vec::new(),
            tests: Vec::new(),
            inbound: Vec::new(),
            virtual_servers: Vec::new(),
            pools: Vec::new(),
        }
    }
}

section!(Proxy {
    /// The explicit proxy: HTTP CONNECT, plain HTTP and SOCKS5.
    #[serde(deserialize_with = "values::list")]
    listen: Vec<SocketAddr> = Vec::new(),
    /// The networks that may use the explicit proxy.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    clients: Vec<IpNet> = private_networks(),
});

section!(Transparent {
    /// Where the firewall redirects traffic.
    #[serde(deserialize_with = "values::list")]
    listen: Vec<SocketAddr> = Vec::new(),
    /// Connect to origins from the client's own address.
    keep_client_address: bool = false,
});

section!(Management {
    /// The networks that may use the management API; any if empty.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    clients: Vec<IpNet> = Vec::new(),
    /// The interfaces that carry management. None of them can be given another role.
    ports: Vec<String> = Vec::new(),
});

section!(Dns {
    /// Names that are answered from here and not by DNS.
    #[serde(deserialize_with = "values::hosts")]
    #[schemars(with = "BTreeMap<String, Vec<String>>")]
    hosts: BTreeMap<String, Vec<IpAddr>> = BTreeMap::new(),
});

section!(Trust {
    /// Roots for origins, in place of the system's.
    #[schemars(extend("x-file" = "input"))]
    roots: Option<PathBuf> = None,
    /// Trusted beside them.
    #[schemars(extend("x-file" = "input"))]
    extra_roots: Vec<PathBuf> = Vec::new(),
    /// No path may hold one of these certificates' keys.
    #[schemars(extend("x-file" = "input"))]
    distrusted: Vec<PathBuf> = Vec::new(),
    /// For completing chains. They are never anchors.
    #[schemars(extend("x-file" = "input"))]
    intermediates: Vec<PathBuf> = Vec::new(),
    /// Fetch a missing intermediate from the address in the certificate.
    fetch_intermediates: bool = true,
    /// `"soft"` refuses a revoked certificate. `"strict"` also refuses one about which no answer came.
    revocation: Revocation = Revocation::Soft,
    /// How long a flow waits for intermediates and revocation answers.
    fetch_seconds: u32 = 3,
    /// Internal networks that those fetches may reach.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    fetch_networks: Vec<IpNet> = Vec::new(),
});

section!(Tls {
    /// Resume sessions, on both legs.
    resumption: bool = true,
    /// Reach origins that do not signal RFC 5746. Renegotiation stays refused.
    allow_legacy_origins: bool = false,
    /// When an origin asks for a client certificate: go on without one, relay the flow undecrypted, or refuse it.
    on_client_cert: OnClientCert = OnClientCert::Continue,
    /// What becomes of TLS that SMTP, IMAP or POP3 starts.
    starttls: Starttls = Starttls::Inspect,
    /// The socket engine hands TLS 1.3 keys to the kernel, where it can take them.
    kernel: bool = false,
});

section!(Forging {
    /// The longest life of a forged leaf, backdating included.
    max_lifetime_days: u16 = 30,
});

section!(Ca {
    /// Serves each CA's certificate and CRL over plain HTTP.
    #[serde(deserialize_with = "values::list")]
    listen: Vec<SocketAddr> = Vec::new(),
    /// That endpoint as clients reach it: `http://HOST[:PORT]`. When set, leaves name a CRL there.
    url: Option<String> = None,
    /// Unlocks an encrypted key at the start.
    #[schemars(extend("x-file" = "input"))]
    passphrase_file: Option<PathBuf> = None,
    /// The PKCS#11 library. A change restarts the signer.
    #[schemars(extend("x-file" = "module"))]
    pkcs11_module: Option<PathBuf> = None,
    /// The token's PIN.
    #[schemars(extend("x-file" = "input"))]
    pin_file: Option<PathBuf> = None,
    /// The cap on the ledger of signed certificates.
    ledger_mib: u32 = 1024,
    /// A canary is rolled back when its share of refusals exceeds the active CA's by this much.
    canary_failure_percent: u32 = 20,
    /// It takes at least this many refusals.
    canary_least_failures: u32 = 10,
});

impl Ca {
    /// The host and port of `url`.
    pub fn address(&self) -> Option<(Host, u16)> {
        let authority = self.url.as_deref()?.strip_prefix("http://")?.trim_end_matches('/');
        let with_port = authority.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unwrap_or((authority, 80));
        Some((Host::parse(host.as_bytes())?, port))
    }
}

section!(Limits {
    /// Open flows in each worker.
    flows: u32 = 100_000,
    /// Handshakes under way in each worker; each takes about 100 KiB.
    handshakes: u32 = 2048,
    /// What becomes of TLS that cannot be inspected because of overload or a wrong clock. `"pass"` relays it undecrypted.
    on_overload: OnOverload = OnOverload::Refuse,
});

section!(Timeouts {
    /// For resolving a name and connecting to it.
    connect_seconds: u32 = 15,
    /// For either side to send anything.
    first_bytes_seconds: u32 = 120,
    /// For a proxy request, for a hello once begun, and for each handshake.
    handshake_seconds: u32 = 10,
    /// For a forged leaf.
    signer_seconds: u32 = 3,
    /// For a flow on which nothing moves.
    idle_seconds: u32 = 12 * 3600,
    /// Silence before TCP keepalives start, on both legs.
    keepalive_seconds: u32 = 120,
    /// How long open flows may go on after SIGTERM.
    drain_seconds: u32 = 30,
});

section!(Mirror {
    /// Write the plaintext to this pcapng file.
    #[schemars(extend("x-file" = "output"))]
    pcap: Option<PathBuf> = None,
    /// The size at which the file is rotated.
    file_mib: u32 = 256,
    /// The cap on the file and its rotated predecessors together.
    disk_mib: u32 = 2048,
    /// The largest IP packet in the mirror.
    mtu: u16 = 1500,
    /// Tag each frame with this VLAN.
    vlan: Option<u16> = None,
    /// The client's hardware address in the frames.
    client_mac: Option<Mac> = None,
    /// The origin's hardware address in the frames.
    origin_mac: Option<Mac> = None,
    /// Show the origin's port as another, such as 443 as 80.
    port_map: Vec<PortMap> = Vec::new(),
    /// Mirror only this many bytes of each flow.
    flow_bytes: Option<u64> = None,
});

section!(Events {
    /// Also write events to this file; `-` is standard output.
    #[schemars(extend("x-file" = "output"))]
    file: Option<PathBuf> = None,
    /// The size at which that file is rotated.
    file_mib: u32 = 256,
    /// The cap on that file and its rotated predecessors together.
    disk_mib: u32 = 1024,
    /// The cap on the spool in the state folder.
    spool_mib: u32 = 1024,
    /// A flow that lives this long also gets an event while it is open.
    long_flow_seconds: u32 = 60,
});

/// What to do when an origin asks for a client certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnClientCert {
    Continue,
    Bypass,
    Block,
}

/// What becomes of TLS that cannot be inspected because of overload or a wrong clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnOverload {
    Refuse,
    Pass,
}

fn private_networks() -> Vec<IpNet> {
    ["127.0.0.0/8", "::1/128", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"]
        .iter()
        .filter_map(|network| network.parse().ok())
        .collect()
}
