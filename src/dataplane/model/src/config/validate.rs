//! What a configuration's types alone do not rule out.

use std::net::SocketAddr;
use std::path::Path;

use serde_json::Value;

use super::{Config, ConfigError, FORMAT, ServerKind, values};

/// Every number, with its least and greatest value.
pub(super) const RANGES: &[(&[&str], u64, u64)] = &[
    (&["format"], 1, FORMAT as u64),
    (&["workers"], 1, 256),
    // Apple's clients refuse a leaf that lives longer, whoever issued it.
    (&["forging", "max_lifetime_days"], 1, 825),
    (&["ca", "ledger_mib"], 1, 1 << 20),
    (&["ca", "canary_failure_percent"], 1, 100),
    (&["ca", "canary_least_failures"], 1, 1_000_000_000),
    (&["trust", "fetch_seconds"], 1, 60),
    (&["pinning", "failures"], 1, 1000),
    (&["pinning", "bypass_minutes"], 1, 30 * 24 * 60),
    (&["lists", "refresh_minutes"], 1, 365 * 24 * 60),
    (&["tests", "port"], 1, 65_535),
    (&["bridge", "adopt_seconds"], 0, 86_400),
    (&["bridge", "half_open"], 1, 1_000_000),
    (&["bridge", "buffer_mib"], 4, 1 << 20),
    (&["bridge", "tap", "snap_bytes"], 64, 65_535),
    (&["bridge", "tap", "file_mib"], 1, 1 << 20),
    (&["bridge", "tap", "disk_mib"], 1, 1 << 30),
    (&["responder", "max_bytes"], 0, 1300),
    (&["stacks", "workers"], 1, 256),
    (&["limits", "flows"], 1, 10_000_000),
    (&["limits", "handshakes"], 1, 1_000_000),
    (&["timeouts", "connect_seconds"], 1, 600),
    (&["timeouts", "first_bytes_seconds"], 1, 86_400),
    (&["timeouts", "handshake_seconds"], 1, 600),
    (&["timeouts", "signer_seconds"], 1, 600),
    (&["timeouts", "idle_seconds"], 1, 30 * 86_400),
    // The most that Linux takes for TCP_KEEPIDLE.
    (&["timeouts", "keepalive_seconds"], 1, 32_767),
    (&["timeouts", "drain_seconds"], 0, 86_400),
    (&["mirror", "file_mib"], 1, 1 << 20),
    (&["mirror", "disk_mib"], 1, 1 << 30),
    (&["mirror", "mtu"], 576, 65_535),
    (&["mirror", "vlan"], 1, 4094),
    (&["mirror", "flow_bytes"], 1, 1 << 50),
    (&["outputs", "vni"], 0, (1 << 24) - 1),
    (&["outputs", "mtu"], 576, 65_535),
    (&["outputs", "vlan"], 1, 4094),
    (&["outputs", "flow_bytes"], 1, 1 << 50),
    (&["loops", "hold_millis"], 100, 600_000),
    (&["loops", "heartbeat_millis"], 10, 10_000),
    (&["loops", "vlan"], 1, 4094),
    (&["virtual_servers", "vlan"], 1, 4094),
    (&["virtual_servers", "affinity_seconds"], 0, 86_400),
    (&["virtual_servers", "cache_mib"], 1, 1 << 24),
    (&["virtual_servers", "hsts_seconds"], 0, 3650 * 86_400),
    (&["pools", "max_pending"], 1, 1_000_000),
    (&["pools", "retries"], 0, 16),
    (&["pools", "connect_millis"], 10, 600_000),
    (&["pools", "backends", "weight"], 1, 1000),
    (&["pools", "health", "interval_millis"], 10, 3_600_000),
    (&["pools", "health", "timeout_millis"], 10, 600_000),
    (&["pools", "health", "rise"], 1, 100),
    (&["pools", "health", "fall"], 1, 100),
    (&["pools", "health", "port"], 1, 65_535),
    (&["events", "file_mib"], 1, 1 << 20),
    (&["events", "disk_mib"], 1, 1 << 30),
    (&["events", "spool_mib"], 1, 1 << 30),
    (&["events", "long_flow_seconds"], 1, 86_400),
];

const MAX_LISTENERS: usize = 32;
/// They are searched one by one for each connection.
const MAX_CLIENT_NETWORKS: usize = 1024;
const MAX_NODE_BYTES: usize = 253;

impl Config {
    /// Checks ranges, and settings against each other. Call it again after flags have changed a parsed configuration.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.check_files()?;
        self.check_monitor()?;
        self.check_policy()?;
        self.check_balancer()?;
        self.check_references()?;
        numbers(&self.to_tree()?)?;
        self.check_node()?;
        self.check_listeners()?;
        self.check_bridge()?;
        self.check_stacks()?;
        self.check_port_roles()?;
        self.check_hosts()?;
        self.check_ca()?;
        at_most(&["proxy", "clients"], self.proxy.clients.len(), MAX_CLIENT_NETWORKS)?;
        at_most(&["management", "clients"], self.management.clients.len(), MAX_CLIENT_NETWORKS)?;
        if let Some(path) = &self.bridge.tap.file {
            file_name(&["bridge", "tap", "file"], path)?;
        }
        file_fits_disk("mirror", self.mirror.file_mib, self.mirror.disk_mib)?;
        file_fits_disk("events", self.events.file_mib, self.events.disk_mib)
    }

    pub(super) fn to_tree(&self) -> Result<Value, ConfigError> {
        serde_json::to_value(self).map_err(|error| ConfigError::new(&[], error))
    }

    fn check_files(&self) -> Result<(), ConfigError> {
        let files = [
            (["trust", "roots"], &self.trust.roots),
            (["mirror", "pcap"], &self.mirror.pcap),
            (["events", "file"], &self.events.file),
        ];
        let mut taken: Vec<(String, &Path)> = Vec::new();
        for (setting, path) in files {
            let Some(path) = path else { continue };
            file_name(&setting, path)?;
            if let Some((other, _)) = taken.iter().find(|(_, other)| other == path) {
                return Err(ConfigError::new(&setting, format!("{other} names the same file")));
            }
            taken.push((setting.join("."), path));
        }
        Ok(())
    }

    fn check_ca(&self) -> Result<(), ConfigError> {
        let ca = &self.ca;
        for (key, path) in
            [("passphrase_file", &ca.passphrase_file), ("pin_file", &ca.pin_file), ("pkcs11_module", &ca.pkcs11_module)]
        {
            let Some(path) = path else { continue };
            file_name(&["ca", key], path)?;
            if [&self.mirror.pcap, &self.events.file].into_iter().flatten().any(|output| output == path) {
                return Err(ConfigError::new(&["ca", key], "an output names the same file"));
            }
        }
        if ca.pkcs11_module.as_ref().is_some_and(|module| module.is_relative()) {
            return Err(ConfigError::new(&["ca", "pkcs11_module"], "expected an absolute path"));
        }
        let Some(url) = &ca.url else { return Ok(()) };
        let is_plain =
            |authority: &str| authority.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
        let authority = url.strip_prefix("http://").map(|rest| rest.strip_suffix('/').unwrap_or(rest));
        if !authority.is_some_and(is_plain) || ca.address().is_none_or(|(_, port)| port == 0) {
            let problem =
                "expected http://HOST or http://HOST:PORT, without a path; clients fetch CRLs over plain HTTP";
            return Err(ConfigError::new(&["ca", "url"], problem));
        }
        Ok(())
    }

    fn check_node(&self) -> Result<(), ConfigError> {
        match &self.node {
            Some(node) if node.trim().is_empty() || node.len() > MAX_NODE_BYTES || node.contains(char::is_control) => {
                Err(ConfigError::new(&["node"], format!("must be 1 to {MAX_NODE_BYTES} bytes of printable text")))
            }
            _ => Ok(()),
        }
    }

    /// Listeners share their ports between workers, so the kernel would let two kinds split one port's traffic.
    fn check_listeners(&self) -> Result<(), ConfigError> {
        let mut taken: Vec<(&str, SocketAddr)> = Vec::new();
        for (kind, addresses) in
            [("proxy", &self.proxy.listen), ("transparent", &self.transparent.listen), ("ca", &self.ca.listen)]
        {
            at_most(&[kind, "listen"], addresses.len(), MAX_LISTENERS)?;
            for &address in addresses.iter().filter(|address| address.port() != 0) {
                if let Some((other, _)) = taken.iter().find(|(_, other)| *other == address) {
                    return Err(ConfigError::new(&[kind, "listen"], format!("{address} is already in {other}.listen")));
                }
                taken.push((kind, address));
            }
        }
        for (position, output) in self.outputs.iter().enumerate() {
            let Some(address) = output.listen else { continue };
            if let Some((other, _)) = taken.iter().find(|(_, other)| *other == address) {
                let setting = ["outputs", &position.to_string(), "listen"];
                return Err(ConfigError::new(&setting, format!("{address} is already in {other}.listen")));
            }
            taken.push(("outputs", address));
        }
        for (position, server) in self.virtual_servers.iter().enumerate() {
            let address = server.listen;
            if !server.enabled || server.kind == ServerKind::Dsr {
                continue;
            }
            if let Some((other, _)) = taken.iter().find(|(_, other)| *other == address) {
                let setting = ["virtual_servers", &position.to_string(), "listen"];
                return Err(ConfigError::new(&setting, format!("{address} is already in {other}.listen")));
            }
            taken.push(("virtual_servers", address));
        }
        Ok(())
    }

    fn check_hosts(&self) -> Result<(), ConfigError> {
        for (name, addresses) in &self.dns.hosts {
            let setting = ["dns", "hosts", name];
            if values::host_name(name).as_ref() != Some(name) {
                return Err(ConfigError::new(&setting, "expected a host name in lower case, without a final dot"));
            }
            values::check_address_count(addresses).map_err(|problem| ConfigError::new(&setting, problem))?;
        }
        Ok(())
    }
}

/// Works on the untyped document, so that a number too large for its type is also told its range.
pub(super) fn numbers(tree: &Value) -> Result<(), ConfigError> {
    if let Some(format) = tree["format"].as_u64().filter(|&format| format > u64::from(FORMAT)) {
        let problem = format!("format {format} is for a newer Margay; this release reads format {FORMAT}");
        return Err(ConfigError::new(&["format"], problem));
    }
    RANGES.iter().try_for_each(|&(keys, least, most)| all_in_range(&[], tree, keys, least, most))
}

/// Follows `keys` down from `table`, which is at `place`, into every table of each array on the way.
fn all_in_range(place: &[&str], table: &Value, keys: &[&str], least: u64, most: u64) -> Result<(), ConfigError> {
    let Some((&key, rest)) = keys.split_first() else { return in_range(place, table, least, most) };
    match &table[key] {
        Value::Array(tables) if !rest.is_empty() => tables.iter().enumerate().try_for_each(|(position, table)| {
            all_in_range(&[place, &[key, &position.to_string()]].concat(), table, rest, least, most)
        }),
        value => all_in_range(&[place, &[key]].concat(), value, rest, least, most),
    }
}

fn in_range(setting: &[&str], value: &Value, least: u64, most: u64) -> Result<(), ConfigError> {
    if !value.is_null() && !value.as_u64().is_some_and(|number| (least..=most).contains(&number)) {
        let unquoted = if value.is_string() { ", without quotes" } else { "" };
        let range = if least == most { least.to_string() } else { format!("a whole number from {least} to {most}") };
        let problem = format!("expected {range}{unquoted}, found {value}");
        return Err(ConfigError::new(setting, problem));
    }
    Ok(())
}

pub(super) fn file_name(setting: &[&str], path: &Path) -> Result<(), ConfigError> {
    if path.to_str().is_none_or(|path| path.trim().is_empty() || path.contains(char::is_control)) {
        return Err(ConfigError::new(setting, format!("{path:?} is not a usable file name")));
    }
    Ok(())
}

pub(super) fn at_most(setting: &[&str], count: usize, most: usize) -> Result<(), ConfigError> {
    if count > most {
        return Err(ConfigError::new(setting, format!("has {count} entries, and the most is {most}")));
    }
    Ok(())
}

pub(super) fn file_fits_disk(section: &str, file_mib: u32, disk_mib: u32) -> Result<(), ConfigError> {
    if file_mib > disk_mib {
        let problem = format!("{disk_mib} is less than {section}.file_mib, which is {file_mib}");
        return Err(ConfigError::new(&[section, "disk_mib"], problem));
    }
    Ok(())
}
