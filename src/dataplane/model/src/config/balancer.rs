//! Virtual servers and their pools. `docs/balancer.md` describes what the settings do.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Config, Driver, Mac, values};

pub const MAX_VIRTUAL_SERVERS: usize = 64;
pub const MAX_POOLS: usize = 64;
/// In one pool.
pub const MAX_BACKENDS: usize = 128;
/// Stands for an address that the document left out, so that validation can name it.
pub(super) const NO_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

section!(VirtualServer {
    /// For events and the status: up to 32 of a-z, 0-9, `-` and `_`.
    name: String = String::new(),
    /// `"dsr"` rewrites hardware addresses only, `"tls"` terminates TLS, and `"stream"` serves files over TLS.
    kind: ServerKind = ServerKind::Tls,
    /// While it is off, it takes no new connections.
    enabled: bool = true,
    /// The address and port that clients connect to.
    #[serde(deserialize_with = "values::required")]
    listen: SocketAddr = NO_ADDRESS,
    /// The pool that serves it. For a stream, the origin to cache.
    pool: Option<String> = None,
    /// The networks that may connect; any if empty.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    allow: Vec<IpNet> = Vec::new(),
    /// The networks that may not, even if `allow` holds them.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    deny: Vec<IpNet> = Vec::new(),
    /// DSR: the interface on the backends' network.
    port: Option<String> = None,
    /// DSR: how frames are read and written.
    driver: Driver = Driver::Auto,
    /// DSR: the VLAN of the frames; untagged if unset.
    vlan: Option<u16> = None,
    /// DSR: what is balanced.
    protocols: Vec<Transport> = vec![Transport::Tcp],
    /// DSR: unused addresses on that network, one for each family, from which backends are found and checked.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    sources: Vec<IpAddr> = Vec::new(),
    /// DSR: a client stays with its backend for this long after its last connection. 0 is off.
    affinity_seconds: u32 = 0,
    /// DSR: hold the connections of refused clients open, rather than drop them.
    tarpit: bool = false,
    /// TLS and stream: chosen by the name that the client asks for. The first serves every other name.
    certificates: Vec<ServerCertificate> = Vec::new(),
    /// TLS and stream: `"compatible"` adds older ciphers to those of `"modern"`.
    profile: Profile = Profile::Modern,
    /// TLS and stream: whether clients are asked for a certificate.
    client_certificates: ClientCertificates = ClientCertificates::Off,
    /// TLS and stream: the roots for clients' certificates.
    #[schemars(extend("x-file" = "input"))]
    client_ca: Option<PathBuf> = None,
    /// TLS and stream: staple the OCSP answer of each certificate that names a responder.
    stapling: bool = true,
    /// TLS and stream: the protocols that ALPN may choose, the preferred one first.
    alpn: Vec<String> = Vec::new(),
    /// TLS: where the plaintext goes: names of outputs, loops and groups, `"pcap"` and `"capture"`. Nowhere if empty.
    outputs: Vec<String> = Vec::new(),
    /// Stream: the name of a folder under `content` in the state folder.
    root: Option<String> = None,
    /// Stream: the cap on the cache of the pool's answers.
    cache_mib: u32 = 1024,
    /// Stream: the `max-age` of Strict-Transport-Security. 0 sends no such header.
    hsts_seconds: u32 = 365 * 86_400,
});

section!(ServerCertificate {
    /// The certificate and its chain.
    #[schemars(extend("x-file" = "input"))]
    certificate: PathBuf = PathBuf::new(),
    /// The private key; in the certificate's file if unset.
    #[schemars(extend("x-file" = "input"))]
    key: Option<PathBuf> = None,
    /// For an encrypted key or PKCS#12 file.
    #[schemars(extend("x-file" = "input"))]
    passphrase_file: Option<PathBuf> = None,
});

section!(Pool {
    /// For virtual servers and the status: up to 32 of a-z, 0-9, `-` and `_`.
    name: String = String::new(),
    /// How a backend is chosen. `"hash"` goes by the client's address. DSR always hashes.
    method: Method = Method::RoundRobin,
    /// Tell the backend the client's address in a PROXY header.
    proxy_protocol: ProxyProtocol = ProxyProtocol::Off,
    /// Speak TLS to the backends, and verify them.
    tls: bool = false,
    /// The name that is sent to backends as SNI, and that their certificates must hold; their address if unset.
    tls_name: Option<String> = None,
    /// The roots for the backends' certificates; those for origins if unset.
    #[schemars(extend("x-file" = "input"))]
    tls_ca: Option<PathBuf> = None,
    /// The most connections that one worker may be setting up to one backend.
    max_pending: u32 = 256,
    /// How many other backends are tried after one fails to connect.
    retries: u8 = 2,
    /// How long a backend may take to accept a connection.
    connect_millis: u32 = 3000,
    /// The servers.
    backends: Vec<Backend> = Vec::new(),
    /// How the backends are checked.
    health: Health = Health::default(),
});

section!(Backend {
    /// The backend's own address and port.
    #[serde(deserialize_with = "values::required")]
    address: SocketAddr = NO_ADDRESS,
    /// Its share of new connections.
    weight: u16 = 1,
    /// `"drain"` takes no new connections. `"disabled"` is not checked either.
    state: BackendState = BackendState::Active,
    /// Used only while no other backend can be.
    emergency: bool = false,
    /// DSR: its hardware address; learnt by ARP or neighbour discovery if unset.
    mac: Option<Mac> = None,
});

section!(#[schemars(rename = "HealthCheck")] Health {
    /// What a backend must do: accept a connection, answer a request, finish a handshake, or both of those.
    kind: HealthKind = HealthKind::Tcp,
    /// The time between checks.
    interval_millis: u32 = 1000,
    /// How long one check may take.
    timeout_millis: u32 = 1000,
    /// The good checks in a row that bring a backend up.
    rise: u8 = 2,
    /// The bad checks in a row that take it down.
    fall: u8 = 2,
    /// The port to check; the one that is served if unset.
    port: Option<u16> = None,
    /// HTTP: what to ask for.
    path: String = "/".into(),
    /// The `Host` header and SNI of checks; the pool's `tls_name` if unset.
    host: Option<String> = None,
});

words!(ServerKind { Dsr, Tls, Stream });
words!(Transport { Tcp, Udp });
words!(Profile { Modern, Compatible });
words!(ClientCertificates { Off, Optional, Required });
words!(Method { RoundRobin, LeastConnections, Hash });
words!(ProxyProtocol { Off, V1, V2 });
words!(BackendState { Active, Drain, Disabled });
words!(HealthKind { Tcp, Http, Tls, Https, None });

impl Config {
    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == name)
    }

    pub fn pool_of(&self, server: &VirtualServer) -> Option<&Pool> {
        self.pool(server.pool.as_deref()?)
    }

    /// The virtual servers of one kind that are switched on.
    pub fn serving(&self, kind: ServerKind) -> impl Iterator<Item = &VirtualServer> {
        self.virtual_servers.iter().filter(move |server| server.enabled && server.kind == kind)
    }

    /// The virtual servers that are switched on and use `pool`. Either all of them are DSR, or none is.
    pub fn users_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a VirtualServer> {
        self.virtual_servers.iter().filter(|server| server.enabled && server.pool.as_ref() == Some(&pool.name))
    }
}

impl VirtualServer {
    pub fn admits(&self, client: IpAddr) -> bool {
        let client = client.to_canonical();
        let holds = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&client));
        !holds(&self.deny) && (self.allow.is_empty() || holds(&self.allow))
    }

    /// The box's own address in the family of `peer`.
    pub fn source_for(&self, peer: IpAddr) -> Option<IpAddr> {
        self.sources.iter().copied().find(|source| source.is_ipv4() == peer.is_ipv4())
    }
}

impl Pool {
    pub fn connect_timeout(&self) -> Duration {
        Duration::from_millis(self.connect_millis.into())
    }

    /// The name that checks send.
    pub fn checked_name(&self) -> Option<&str> {
        self.health.host.as_deref().or(self.tls_name.as_deref())
    }
}
