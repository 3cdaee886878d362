//! What the types of virtual servers and pools do not rule out.
//!
//! Text that passes here is safe in a request line, a header, a path and nginx's configuration.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use margay_wire::Host;

use super::balancer::NO_ADDRESS;
use super::validate::at_most;
use super::validate_monitor::{check_mac, check_plain_name};
use super::validate_policy::{Checked, all_known, each, only_for_kind, refuse, require, within};
use super::{
    ClientCertificates, Config, Health, HealthKind, MAX_BACKENDS, MAX_POOLS, MAX_VIRTUAL_SERVERS, Pool, ProxyProtocol,
    ServerKind, VirtualServer,
};

/// They are searched one by one for each connection.
const MAX_NETWORKS: usize = 1024;
const MAX_CERTIFICATES: usize = 64;
const MAX_ALPN: usize = 16;
const MAX_WORD_BYTES: usize = 64;
const MAX_PATH_BYTES: usize = 1024;
const STREAM_PROTOCOLS: [&str; 2] = ["h2", "http/1.1"];

impl Config {
    pub(super) fn check_balancer(&self) -> Checked {
        let mut pools = HashSet::new();
        each("pools", &self.pools, MAX_POOLS, |_, pool| {
            take_name(&mut pools, &pool.name, "pool")?;
            self.check_reencryption(pool)?;
            check_backends(pool)?;
            within(&["health"], check_health(&pool.health))
        })?;
        let (mut servers, outputs) = (HashSet::new(), self.output_names().collect());
        each("virtual_servers", &self.virtual_servers, MAX_VIRTUAL_SERVERS, |number, server| {
            take_name(&mut servers, &server.name, "virtual server")?;
            check_kind(server)?;
            check_address("listen", server.listen, server.kind != ServerKind::Dsr)?;
            at_most(&["allow"], server.allow.len(), MAX_NETWORKS)?;
            at_most(&["deny"], server.deny.len(), MAX_NETWORKS)?;
            all_known("outputs", &server.outputs, &outputs)?;
            check_content(server)?;
            all_known("pool", server.pool.as_slice(), &pools)?;
            match server.kind {
                ServerKind::Dsr => check_dsr(server)?,
                ServerKind::Tls | ServerKind::Stream => self.check_handshake(server)?,
            }
            self.pool_of(server).map_or(Ok(()), |pool| check_use(server, pool))?;
            self.virtual_servers.iter().take(number - 1).try_for_each(|earlier| check_beside(server, earlier))
        })
    }

    fn check_reencryption(&self, pool: &Pool) -> Checked {
        let shakes_hands = pool.tls || matches!(pool.health.kind, HealthKind::Tls | HealthKind::Https);
        require(shakes_hands || pool.tls_ca.is_none(), "tls_ca", "needs tls = true")?;
        let sends_name = shakes_hands || pool.health.kind == HealthKind::Http;
        require(sends_name || pool.tls_name.is_none(), "tls_name", "needs tls = true")?;
        check_host("tls_name", pool.tls_name.as_deref())?;
        self.check_input("tls_ca", pool.tls_ca.as_deref())
    }

    fn check_handshake(&self, server: &VirtualServer) -> Checked {
        require(!server.certificates.is_empty(), "certificates", "is required, like [{ certificate = \"a.pem\" }]")?;
        each("certificates", &server.certificates, MAX_CERTIFICATES, |_, files| {
            require(!files.certificate.as_os_str().is_empty(), "certificate", "is required")?;
            self.check_input("certificate", Some(&files.certificate))?;
            self.check_input("key", files.key.as_deref())?;
            self.check_input("passphrase_file", files.passphrase_file.as_deref())
        })?;
        match (server.client_certificates, server.client_ca.as_deref()) {
            (ClientCertificates::Off, None) => {}
            (ClientCertificates::Off, _) => {
                refuse("client_ca", "needs client_certificates = \"optional\" or \"required\"")?
            }
            (_, None) => refuse("client_ca", "is required with client_certificates")?,
            (_, path) => self.check_input("client_ca", path)?,
        }
        check_alpn(server)
    }
}

fn take_name<'a>(taken: &mut HashSet<&'a str>, name: &'a str, title: &str) -> Checked {
    require(!name.is_empty(), "name", "is required")?;
    check_plain_name("name", name)?;
    require(taken.insert(name), "name", &format!("another {title} has this name"))
}

fn check_backends(pool: &Pool) -> Checked {
    let mut addresses = HashSet::new();
    each("backends", &pool.backends, MAX_BACKENDS, |_, backend| {
        check_address("address", backend.address, false)?;
        require(addresses.insert(backend.address), "address", &format!("{} is listed twice", backend.address))?;
        check_mac("mac", backend.mac)
    })
}

fn check_health(health: &Health) -> Checked {
    let path = &health.path;
    let is_path = path.starts_with('/') && path.len() <= MAX_PATH_BYTES && path.bytes().all(|it| it.is_ascii_graphic());
    let form = format!("expected a / and then ASCII without spaces, up to {MAX_PATH_BYTES} bytes, found {path:?}");
    require(is_path, "path", &form)?;
    let asks = matches!(health.kind, HealthKind::Http | HealthKind::Https | HealthKind::None);
    require(asks || *path == Health::default().path, "path", "is only for kind = \"http\" or \"https\"")?;
    check_host("host", health.host.as_deref())
}

/// A setting that the kind would ignore is a mistake, and `client_certificates` that is ignored is an open door.
fn check_kind(server: &VirtualServer) -> Checked {
    use ServerKind::{Dsr, Stream, Tls};
    let unset = VirtualServer::default();
    let settings: [(_, _, &[ServerKind]); 17] = [
        ("port", server.port.is_some(), &[Dsr]),
        ("driver", server.driver != unset.driver, &[Dsr]),
        ("vlan", server.vlan.is_some(), &[Dsr]),
        ("protocols", server.protocols != unset.protocols, &[Dsr]),
        ("sources", !server.sources.is_empty(), &[Dsr]),
        ("affinity_seconds", server.affinity_seconds != unset.affinity_seconds, &[Dsr]),
        ("tarpit", server.tarpit, &[Dsr]),
        ("certificates", !server.certificates.is_empty(), &[Tls, Stream]),
        ("profile", server.profile != unset.profile, &[Tls, Stream]),
        ("client_certificates", server.client_certificates != unset.client_certificates, &[Tls, Stream]),
        ("client_ca", server.client_ca.is_some(), &[Tls, Stream]),
        ("stapling", server.stapling != unset.stapling, &[Tls, Stream]),
        ("alpn", !server.alpn.is_empty(), &[Tls, Stream]),
        ("outputs", !server.outputs.is_empty(), &[Tls]),
        ("root", server.root.is_some(), &[Stream]),
        ("cache_mib", server.cache_mib != unset.cache_mib, &[Stream]),
        ("hsts_seconds", server.hsts_seconds != unset.hsts_seconds, &[Stream]),
    ];
    only_for_kind(server.kind, &settings)
}

fn check_content(server: &VirtualServer) -> Checked {
    match (&server.root, &server.pool) {
        (None, Some(_)) => Ok(()),
        (None, None) if server.kind == ServerKind::Stream => refuse("root", "is required, or else pool"),
        (None, None) => refuse("pool", "is required: the name of a pool"),
        (Some(_), Some(_)) => refuse("root", "cannot be set together with pool"),
        (Some(root), None) if is_word(root, b"-_.") => Ok(()),
        (Some(root), None) => refuse(
            "root",
            format!(
                "expected the name of a content folder, not a path: up to {MAX_WORD_BYTES} letters, digits and - _ . \
                 with a letter or digit first, found {root:?}"
            ),
        ),
    }
}

fn check_alpn(server: &VirtualServer) -> Checked {
    at_most(&["alpn"], server.alpn.len(), MAX_ALPN)?;
    for (position, name) in server.alpn.iter().enumerate() {
        let form = format!("expected a protocol's name, like \"h2\" or \"http/1.1\", found {name:?}");
        require(is_word(name, b"-_./+"), "alpn", &form)?;
        require(!server.alpn[..position].contains(name), "alpn", &format!("{name} is listed twice"))?;
        let is_spoken = server.kind != ServerKind::Stream || STREAM_PROTOCOLS.contains(&name.as_str());
        require(is_spoken, "alpn", &format!("a stream speaks only h2 and http/1.1, not {name}"))?;
    }
    Ok(())
}

fn check_dsr(server: &VirtualServer) -> Checked {
    require(server.port.is_some(), "port", "is required: the name of an interface")?;
    let is_set = match server.protocols[..] {
        [_] => true,
        [first, second] => first != second,
        _ => false,
    };
    require(is_set, "protocols", "expected \"tcp\", \"udp\", or each of them once")?;
    for (position, &source) in server.sources.iter().enumerate() {
        require(is_one_host(source), "sources", &format!("found {source}, expected one host's address"))?;
        let problem = format!("{source} is the virtual address, which backends hold too; choose an unused one");
        require(source != server.listen.ip(), "sources", &problem)?;
        let is_first = server.sources[..position].iter().all(|other| other.is_ipv4() != source.is_ipv4());
        require(is_first, "sources", "takes one IPv4 and one IPv6 address at most")?;
    }
    Ok(())
}

/// Whether this kind of server can use the pool as it is.
fn check_use(server: &VirtualServer, pool: &Pool) -> Checked {
    let refuse_pool = |problem: &str| refuse("pool", format!("pool {} {problem}", pool.name));
    let has_header = pool.proxy_protocol != ProxyProtocol::Off;
    match server.kind {
        ServerKind::Dsr if pool.tls || has_header => {
            refuse_pool("has tls or proxy_protocol, but DSR leaves the client's bytes as they are")
        }
        ServerKind::Dsr => check_dsr_addresses(server, pool),
        ServerKind::Stream if has_header => refuse_pool("has proxy_protocol, which a stream cannot send"),
        ServerKind::Stream if pool.tls && pool.tls_name.is_none() => {
            refuse_pool("needs tls_name, since a stream verifies its backends by name only")
        }
        _ if pool.backends.iter().any(|it| it.mac.is_some()) => refuse_pool("has a mac, which is only for DSR"),
        _ if pool.backends.iter().any(|it| reaches(it.address, server.listen)) => {
            refuse_pool("has this virtual server itself as a backend")
        }
        _ => Ok(()),
    }
}

fn check_dsr_addresses(server: &VirtualServer, pool: &Pool) -> Checked {
    let needs_source = |peer: IpAddr, purpose: &str| {
        let family = if peer.is_ipv4() { "IPv4" } else { "IPv6" };
        let problem = format!("needs an unused {family} address on the backends' network, {purpose}");
        require(server.source_for(peer).is_some(), "sources", &problem)
    };
    if pool.health.kind != HealthKind::None {
        needs_source(server.listen.ip(), "for health checks")?;
    }
    for backend in &pool.backends {
        let own = backend.address.ip();
        require(!server.sources.contains(&own), "sources", &format!("{own} is a backend; choose an unused address"))?;
        let problem = format!("pool {} names a backend by the virtual address; give its own", pool.name);
        require(own != server.listen.ip(), "pool", &problem)?;
        if backend.mac.is_none() {
            needs_source(own, &format!("to find the mac of {own}"))?;
        }
    }
    Ok(())
}

/// The listeners of the other kinds are compared with all listeners elsewhere.
fn check_beside(server: &VirtualServer, other: &VirtualServer) -> Checked {
    let is_same_link = (&server.port, server.vlan) == (&other.port, other.vlan);
    if server.pool.is_some() && server.pool == other.pool && !is_same_link {
        let problem = "uses this pool too; a DSR pool is shared only with DSR on the same port and VLAN";
        return refuse("pool", format!("virtual server {} {problem}", other.name));
    }
    if server.port.is_none() || server.port != other.port {
        return Ok(());
    }
    let problem = format!("must be the same as for virtual server {}, which is on its port", other.name);
    require(server.driver == other.driver, "driver", &problem)?;
    if !(is_same_link && server.enabled && other.enabled) {
        return Ok(());
    }
    let overlaps = server.listen == other.listen && server.protocols.iter().any(|it| other.protocols.contains(it));
    require(!overlaps, "listen", &format!("{} is already in virtual server {}", server.listen, other.name))?;
    let is_mixed = server.sources.contains(&other.listen.ip()) || other.sources.contains(&server.listen.ip());
    let problem = format!("one address is both a source and a virtual address, here and in {}", other.name);
    require(!is_mixed, "sources", &problem)
}

fn check_address(key: &str, address: SocketAddr, may_be_any: bool) -> Checked {
    require(address != NO_ADDRESS, key, "is required: an address and a port above 0, like \"192.0.2.1:443\"")?;
    let (ip, canonical) = (address.ip(), address.ip().to_canonical());
    require(ip == canonical, key, &format!("write {ip} as {canonical}"))?;
    let is_usable = address.port() != 0 && (is_one_host(ip) || (may_be_any && ip.is_unspecified()));
    require(is_usable, key, &format!("found {address}, expected one host's address and a port above 0"))
}

fn check_host(key: &str, host: Option<&str>) -> Checked {
    let is_plain = |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    let is_host = host.is_none_or(|host| is_plain(host) && Host::parse(host.as_bytes()).is_some());
    require(is_host, key, "expected an address or a host name in ASCII (punycode), without wildcards or a port")
}

fn is_word(text: &str, marks: &[u8]) -> bool {
    text.len() <= MAX_WORD_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
}

fn is_one_host(ip: IpAddr) -> bool {
    !ip.is_unspecified() && !ip.is_multicast() && ip != Ipv4Addr::BROADCAST
}

fn reaches(backend: SocketAddr, listen: SocketAddr) -> bool {
    let is_local = listen.ip().is_unspecified() && backend.ip().is_loopback() && backend.is_ipv4() == listen.is_ipv4();
    backend == listen || (is_local && backend.port() == listen.port())
}

#[cfg(test)]
mod tests;
