//! What the types of outputs and loops do not rule out.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use margay_wire::Host;

use super::validate::at_most;
use super::validate_policy::{Checked, each, only_for_kind, refuse, require, within};
use super::{CAPTURE_OUTPUT, Config, Loop, MAX_LOOPS, MAX_OUTPUTS, Mac, Output, OutputType, PCAP_OUTPUT, PortMap};

const MAX_NAME_BYTES: usize = 32;
/// Both are searched one by one for each connection.
const MAX_PORT_MAP: usize = 64;
const MAX_READER_NETWORKS: usize = 1024;
/// The largest UDP payload, less the headers of VXLAN and of tagged Ethernet.
const MAX_VXLAN_MTU: u16 = 65_507 - 8 - 18;

impl Config {
    pub(super) fn check_monitor(&self) -> Checked {
        let mirror = &self.mirror;
        within(&["mirror"], check_frames(mirror.client_mac, mirror.origin_mac, &mirror.port_map))?;
        let mut names = Names::default();
        each("outputs", &self.outputs, MAX_OUTPUTS, |_, output| {
            names.take(&output.name, output.group.as_deref(), ["an output", "a group of outputs"])?;
            check_kind(output)?;
            check_ends(output)?;
            self.check_tls(output)?;
            check_waiver(output)?;
            check_frames(output.client_mac, output.origin_mac, &output.port_map)
        })?;
        each("loops", &self.loops, MAX_LOOPS, |_, ips| {
            names.take(&ips.name, ips.group.as_deref(), ["a loop", "a group of loops"])?;
            self.check_stage(ips)?;
            check_port_map(&ips.port_map)
        })
    }

    fn check_tls(&self, output: &Output) -> Checked {
        let files =
            [("tls_ca", &output.tls_ca), ("tls_certificate", &output.tls_certificate), ("tls_key", &output.tls_key)];
        for (key, path) in files {
            require(output.tls || path.is_none(), key, "needs tls = true")?;
            self.check_input(key, path.as_deref())?;
        }
        if let Some(name) = &output.tls_name {
            require(output.tls && output.address.is_some(), "tls_name", "needs tls = true and an address")?;
            let form = "expected an address or a host name in ASCII (punycode), without wildcards";
            require(Host::parse(name.as_bytes()).is_some(), "tls_name", form)?;
        }
        let needs_certificate = output.tls_key.is_some() || (output.tls && output.listen.is_some());
        let problem = "is required with tls_key, and to listen with TLS";
        require(output.tls_certificate.is_some() || !needs_certificate, "tls_certificate", problem)
    }

    /// A group fails as one, when all its loops are dead.
    fn check_stage(&self, ips: &Loop) -> Checked {
        match self.loops.iter().find(|first| first.group.is_some() && first.group == ips.group) {
            Some(first) if first.on_failure != ips.on_failure => {
                refuse("on_failure", format!("must be the same as for loop {}, which is in its group", first.name))
            }
            _ => Ok(()),
        }
    }
}

/// What each name stands for. Rules name outputs, loops and groups alike.
#[derive(Default)]
struct Names<'a>(HashMap<&'a str, &'static str>);

impl<'a> Names<'a> {
    fn take(&mut self, name: &'a str, group: Option<&'a str>, [one, many]: [&'static str; 2]) -> Checked {
        require(!name.is_empty(), "name", "is required")?;
        check_name("name", name)?;
        if let Some(other) = self.0.insert(name, one) {
            return refuse("name", format!("{name} is already the name of {other}"));
        }
        let Some(group) = group else { return Ok(()) };
        check_name("group", group)?;
        match self.0.insert(group, many) {
            Some(other) if other != many => refuse("group", format!("{group} is already the name of {other}")),
            _ => Ok(()),
        }
    }
}

pub(super) fn check_plain_name(key: &str, name: &str) -> Checked {
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_plain) {
        return refuse(key, format!("expected 1 to {MAX_NAME_BYTES} of a-z, 0-9, - and _, found {name:?}"));
    }
    Ok(())
}

fn check_name(key: &str, name: &str) -> Checked {
    check_plain_name(key, name)?;
    let problem = "pcap and capture are the names of the rotating file and of the on-demand capture";
    require(![PCAP_OUTPUT, CAPTURE_OUTPUT].contains(&name), key, problem)
}

/// A setting that the kind would ignore is a mistake, and `tls` that is ignored is a leak.
fn check_kind(output: &Output) -> Checked {
    use OutputType::{PcapOverIp, Port, Vxlan};
    let unset = Output::default();
    let settings: [(_, _, &[OutputType]); 9] = [
        ("port", output.port.is_some(), &[Port]),
        ("driver", output.driver != unset.driver, &[Port]),
        ("hardware_address", output.hardware_address.is_some(), &[Port]),
        ("address", output.address.is_some(), &[Vxlan, PcapOverIp]),
        ("allow_plaintext", output.allow_plaintext, &[Vxlan, PcapOverIp]),
        ("vni", output.vni != unset.vni, &[Vxlan]),
        ("listen", output.listen.is_some(), &[PcapOverIp]),
        ("clients", !output.clients.is_empty(), &[PcapOverIp]),
        ("tls", output.tls, &[PcapOverIp]),
    ];
    only_for_kind(output.kind, &settings)?;
    match output.kind {
        Port => {
            require(output.port.is_some(), "port", "is required: the name of an interface")?;
            check_mac("hardware_address", output.hardware_address)
        }
        Vxlan => {
            require(output.address.is_some(), "address", "is required, like \"192.0.2.9:4789\"")?;
            let problem = format!("VXLAN carries at most {MAX_VXLAN_MTU}");
            require(output.mtu.is_none_or(|mtu| mtu <= MAX_VXLAN_MTU), "mtu", &problem)
        }
        PcapOverIp => {
            require(output.address.is_some() || output.listen.is_some(), "address", "is required, or else listen")?;
            require(
                output.address.is_none() || output.listen.is_none(),
                "listen",
                "cannot be set together with address",
            )
        }
    }
}

fn check_ends(output: &Output) -> Checked {
    let is_shared = |ip: IpAddr| ip.is_multicast() || ip == Ipv4Addr::BROADCAST;
    let is_usable = |end: SocketAddr| end.port() != 0 && !is_shared(end.ip().to_canonical());
    if let Some(address) = output.address.filter(|&end| !is_usable(end) || end.ip().to_canonical().is_unspecified()) {
        return refuse("address", format!("found {address}, expected one host's address and a port above 0"));
    }
    if let Some(address) = output.listen.filter(|&end| !is_usable(end)) {
        return refuse("listen", format!("found {address}, expected an address of this box and a port above 0"));
    }
    at_most(&["clients"], output.clients.len(), MAX_READER_NETWORKS)?;
    require(output.clients.is_empty() || output.listen.is_some(), "clients", "needs listen")
}

fn check_waiver(output: &Output) -> Checked {
    if output.needs_waiver() && !output.allow_plaintext {
        let way_out = if output.kind == OutputType::Vxlan { "VXLAN has no TLS, so set" } else { "set tls = true, or" };
        let key = if output.listen.is_some() { "listen" } else { "address" };
        return refuse(key, format!("plaintext would cross the network unencrypted; {way_out} allow_plaintext = true"));
    }
    let is_exposed = output.listen.is_some_and(|end| !end.ip().to_canonical().is_loopback());
    let problem = "is required unless listen is loopback: the networks that may read";
    require(!is_exposed || !output.clients.is_empty(), "clients", problem)
}

fn check_frames(client: Option<Mac>, origin: Option<Mac>, port_map: &[PortMap]) -> Checked {
    check_mac("client_mac", client)?;
    check_mac("origin_mac", origin)?;
    check_port_map(port_map)
}

pub(super) fn check_mac(key: &str, mac: Option<Mac>) -> Checked {
    match mac.filter(|mac| !mac.is_unicast()) {
        Some(mac) => {
            refuse(key, format!("found {mac}, expected one station's address: not all zeros, and an even first byte"))
        }
        None => Ok(()),
    }
}

fn check_port_map(map: &[PortMap]) -> Checked {
    let mut mapped = HashSet::new();
    each("port_map", map, MAX_PORT_MAP, |_, &PortMap { from, to }| {
        require(from != 0, "from", "expected a port from 1 to 65535")?;
        require(to != 0, "to", "expected a port from 1 to 65535")?;
        require(mapped.insert(from), "from", &format!("{from} is mapped twice"))
    })
}

#[cfg(test)]
mod tests;
