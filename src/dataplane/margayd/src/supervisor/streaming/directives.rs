//! A site, written as nginx's configuration. All text passes through [`bare`], so none can become a directive.

use std::net::SocketAddr;

use margay_model::config::{Backend, BackendState, ClientCertificates, Method, Pool, Profile, VirtualServer};
use margay_model::message::streaming::Site;

pub const CONFIGURATION: &str = "nginx.conf";
pub const CLIENT_ROOTS: &str = "client-roots.pem";
pub const ORIGIN_ROOTS: &str = "origin-roots.pem";
pub const PID: &str = "nginx.pid";

const COMMON: &str = include_str!("common.conf");
const CACHING: &str = include_str!("caching.conf");
const MODERN_SUITES: &str = "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20";
const COMPATIBLE_SUITES: &str =
    "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES+SHA256:ECDHE+AES+SHA384:ECDHE+AES+SHA1";
/// nginx keeps about 8,000 keys in a MiB, so this suits objects of 64 KiB and more.
const CACHE_MIB_PER_KEY_MIB: u32 = 512;
const MAX_KEY_MIB: u32 = 256;

/// How nginx reaches its folders, and what it may use.
pub struct Setting {
    /// Holds the configuration and the keys.
    pub home: String,
    pub work: String,
    /// Holds every root. No link in it is followed.
    pub content: String,
    pub workers: u16,
    pub connections: u64,
}

pub fn certificate_file(index: usize) -> String {
    format!("certificate-{index}.pem")
}

pub fn staple_file(index: usize) -> String {
    format!("staple-{index}.der")
}

pub fn render(site: &Site, setting: &Setting) -> Result<String, String> {
    let work = |name: &str| quoted(&format!("{}/{name}", setting.work));
    let mut lines = vec![
        "daemon off;".into(),
        // Lower levels let any client fill the log.
        "error_log stderr alert;".into(),
        format!("pid {};", work(PID)?),
        format!("worker_processes {};", setting.workers),
        // Each reload leaves the old workers to finish their downloads, and they must not pile up for ever.
        "worker_shutdown_timeout 1h;".into(),
        format!("events {{ worker_connections {}; }}", setting.connections),
        "http {".into(),
        COMMON.into(),
    ];
    for module in ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"] {
        lines.push(format!("{module}_temp_path {};", work("temp")?));
    }
    lines.extend(clients(site, setting)?);
    let location = match (&site.server.root, &site.pool) {
        (Some(root), _) => folder(root, setting)?,
        (None, Some(pool)) => {
            lines.extend(origin(site, pool, setting)?);
            format!("slice 4m; proxy_pass {}://origin;", if pool.tls { "https" } else { "http" })
        }
        (None, None) => return Err("it has neither a root nor a pool".into()),
    };
    lines.extend(servers(site, setting, &location)?);
    lines.push("}\n".into());
    Ok(lines.join("\n"))
}

fn clients(site: &Site, setting: &Setting) -> Result<Vec<String>, String> {
    let server = &site.server;
    let suites = if server.profile == Profile::Modern { MODERN_SUITES } else { COMPATIBLE_SUITES };
    let mut lines = vec![format!("ssl_ciphers {suites};")];
    if server.client_certificates != ClientCertificates::Off {
        let mode = if server.client_certificates == ClientCertificates::Required { "on" } else { "optional" };
        lines.push(format!("ssl_verify_client {mode};"));
        lines.push(format!("ssl_client_certificate {};", setting.file(CLIENT_ROOTS)?));
    }
    if server.hsts_seconds > 0 {
        lines.push(format!("add_header Strict-Transport-Security max-age={} always;", server.hsts_seconds));
    }
    lines.extend(server.deny.iter().map(|network| format!("deny {};", network.trunc())));
    lines.extend(server.allow.iter().map(|network| format!("allow {};", network.trunc())));
    if !server.allow.is_empty() {
        lines.push("deny all;".into());
    }
    Ok(lines)
}

fn folder(root: &str, setting: &Setting) -> Result<String, String> {
    if root.is_empty() || root.starts_with('.') || root.contains('/') {
        return Err(format!("{root:?} is not the name of a content folder"));
    }
    let (root, trusted) =
        (quoted(&format!("{}/{root}", setting.content))?, quoted(&format!("from={}", setting.content))?);
    // Hidden files are a repository's, an editor's, or an upload under way.
    Ok(format!(r#"root {root}; disable_symlinks on {trusted}; if ($uri ~ "/\.(?!well-known/)") {{ return 404; }}"#))
}

fn origin(site: &Site, pool: &Pool, setting: &Setting) -> Result<Vec<String>, String> {
    let mut lines = vec!["upstream origin {".into(), "zone origin 512k;".into()];
    match pool.method {
        Method::RoundRobin => {}
        Method::LeastConnections => lines.push("least_conn;".into()),
        Method::Hash => lines.push("hash $client consistent;".into()),
    }
    // Chosen here, because nginx's `backup` does not go with `hash`.
    let is_usable = |backend: &Backend| backend.state == BackendState::Active && !site.down.contains(&backend.address);
    let is_emergency = !pool.backends.iter().any(|backend| is_usable(backend) && !backend.emergency);
    for backend in &pool.backends {
        let state = if is_usable(backend) && backend.emergency == is_emergency { "" } else { " down" };
        lines.push(format!("server {} weight={} max_fails=0{state};", plain(backend.address), backend.weight));
    }
    if pool.backends.is_empty() {
        // nginx refuses an empty list.
        lines.push("server 127.0.0.1:1 down;".into());
    }
    let cache_mib = site.server.cache_mib;
    let key_mib = cache_mib.div_ceil(CACHE_MIB_PER_KEY_MIB).clamp(1, MAX_KEY_MIB);
    let cache = quoted(&format!("{}/cache", setting.work))?;
    lines.extend([
        "keepalive 16;\n}".into(),
        CACHING.into(),
        format!(
            "proxy_cache_path {cache} levels=2 keys_zone=cache:{key_mib}m max_size={cache_mib}m min_free=256m \
             inactive=7d use_temp_path=off;"
        ),
        format!("proxy_cache_key \"{} $host $request_uri $slice_range\";", bare(&pool.name)?),
        format!("proxy_connect_timeout {}ms;", pool.connect_millis),
        format!("proxy_next_upstream_tries {};", u32::from(pool.retries) + 1),
    ]);
    if pool.tls {
        let name =
            pool.tls_name.as_deref().ok_or("nginx can verify a backend only by name: set the pool's tls_name")?;
        lines.push(format!("proxy_ssl_verify on;\nproxy_ssl_name {};", quoted(name)?));
        lines.push(format!("proxy_ssl_trusted_certificate {};", setting.file(ORIGIN_ROOTS)?));
    }
    Ok(lines)
}

/// One for each certificate. The first is nginx's default, and a name goes to the first that holds it.
fn servers(site: &Site, setting: &Setting, location: &str) -> Result<Vec<String>, String> {
    let (mut lines, mut taken) = (Vec::new(), std::collections::BTreeSet::new());
    for (index, certificate) in site.certificates.iter().enumerate() {
        let pem = setting.file(&certificate_file(index))?;
        lines.push(format!("server {{\nlisten {}{};", plain(site.server.listen), listen_options(&site.server, index)));
        lines.push(format!("ssl_certificate {pem};\nssl_certificate_key {pem};"));
        for name in certificate.names.iter().map(|name| name.to_ascii_lowercase()) {
            if is_host_pattern(&name) && taken.insert(name.clone()) {
                lines.push(format!("server_name {};", quoted(&name)?));
            }
        }
        if certificate.staple.is_some() {
            lines.push(format!("ssl_stapling on;\nssl_stapling_file {};", setting.file(&staple_file(index))?));
        }
        lines.push(format!("location / {{ limit_except GET {{ deny all; }} {location} }}\n}}"));
    }
    Ok(lines)
}

fn listen_options(server: &VirtualServer, index: usize) -> &'static str {
    match (index, server.alpn.iter().any(|protocol| protocol == "h2")) {
        (0, true) => " ssl http2 backlog=65535",
        (0, false) => " ssl backlog=65535",
        _ => "",
    }
}

impl Setting {
    fn file(&self, name: &str) -> Result<String, String> {
        quoted(&format!("{}/{name}", self.home))
    }
}

/// Without an IPv6 scope, which nginx cannot read.
fn plain(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip(), address.port())
}

/// A certificate may hold any bytes as a name, and nginx takes some for a regular expression.
fn is_host_pattern(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.len() <= 253 && name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label)
}

fn quoted(text: &str) -> Result<String, String> {
    bare(text).map(|text| format!("\"{text}\""))
}

/// For use between quotes, where nginx has no escape for `$`.
fn bare(text: &str) -> Result<&str, String> {
    match text.chars().find(|&character| character.is_control() || "\"\\$".contains(character)) {
        Some(character) => Err(format!("nginx cannot take the {character:?} in {text:?}")),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use margay_model::message::streaming::SiteCertificate;

    use super::*;

    fn rendered(names: &[&str], pool: Pool) -> Result<String, String> {
        let names = names.iter().map(|&name| name.to_owned()).collect();
        let site = Site {
            server: VirtualServer::default(),
            pool: Some(pool),
            down: Vec::new(),
            certificates: vec![SiteCertificate { names, pem: 0..0, staple: None }],
            client_roots: None,
            origin_roots: None,
        };
        render(
            &site,
            &Setting { home: "/h".into(), work: "/w".into(), content: "/c".into(), workers: 1, connections: 8 },
        )
    }

    #[test]
    fn only_host_names_are_taken_from_a_certificate() {
        let names = ["A.test", "a.test", "*.b.test", "x; root /", "~.*", "a.*.test", "", "$hostname", "a..test"];
        let text = rendered(&names, Pool::default()).unwrap();
        let found = Vec::from_iter(text.lines().filter(|line| line.starts_with("server_name ")));
        assert_eq!(found, ["server_name \"a.test\";", "server_name \"*.b.test\";"]);
    }

    #[test]
    fn text_cannot_leave_its_quotes() {
        for text in ["a\"; root /; #", "a\\", "$host", "a\nb"] {
            let named = Pool { name: text.into(), ..Pool::default() };
            let verified = Pool { tls: true, tls_name: Some(text.into()), ..Pool::default() };
            for pool in [named, verified] {
                assert!(rendered(&[], pool).unwrap_err().starts_with("nginx cannot take"), "{text}");
            }
        }
    }
}
