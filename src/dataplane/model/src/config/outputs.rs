//! Where copies of the plaintext go. `docs/mirror.md` and `docs/streams.md` describe what the settings do.

use std::net::SocketAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Config, Driver, Mac, values};

pub const MAX_OUTPUTS: usize = 16;
/// The name of the rotating file, `mirror.pcap`.
pub const PCAP_OUTPUT: &str = "pcap";
/// The name of the on-demand capture.
pub const CAPTURE_OUTPUT: &str = "capture";

section!(Output {
    /// For rules and events: up to 32 of a-z, 0-9, `-` and `_`.
    name: String = String::new(),
    /// How the plaintext leaves.
    kind: OutputType = OutputType::Port,
    /// Switching it off also stops the plaintext of open flows.
    enabled: bool = true,
    /// The outputs of one group share the flows.
    group: Option<String> = None,
    /// For `"port"`: the interface. It must have no address.
    port: Option<String> = None,
    /// For `"port"`: how frames are written.
    driver: Driver = Driver::Auto,
    /// For `"port"`: the output is down while the interface has another address. Learned at first use if unset.
    hardware_address: Option<Mac> = None,
    /// For `"vxlan"`: where to send. For `"pcap_over_ip"`: the reader to connect to.
    #[serde(deserialize_with = "values::optional")]
    address: Option<SocketAddr> = None,
    /// For `"pcap_over_ip"`: serve readers here, in place of `address`.
    #[serde(deserialize_with = "values::optional")]
    listen: Option<SocketAddr> = None,
    /// The networks that may read from `listen`.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    clients: Vec<IpNet> = Vec::new(),
    /// For `"vxlan"`: the network identifier.
    vni: u32 = 1,
    /// For `"pcap_over_ip"`: wrap the stream in TLS.
    tls: bool = false,
    /// The roots that the reader's certificate must lead to.
    #[schemars(extend("x-file" = "input"))]
    tls_ca: Option<PathBuf> = None,
    /// The name that the certificate at `address` must have, in place of that address.
    tls_name: Option<String> = None,
    /// This box's certificate and chain.
    #[schemars(extend("x-file" = "input"))]
    tls_certificate: Option<PathBuf> = None,
    /// That certificate's key.
    #[schemars(extend("x-file" = "input"))]
    tls_key: Option<PathBuf> = None,
    /// The waiver that lets plaintext go to another host without TLS.
    allow_plaintext: bool = false,
    /// The largest IP packet. If unset: the port's MTU, 1450 for VXLAN (1430 over IPv6), or 1500.
    mtu: Option<u16> = None,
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

words!(OutputType { Port, Vxlan, PcapOverIp });

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PortMap {
    /// The origin's real port.
    pub from: u16,
    /// The port that is shown.
    pub to: u16,
}

impl PortMap {
    /// The origin's port as an output or a loop shows it.
    pub fn apply(map: &[PortMap], port: u16) -> u16 {
        map.iter().find(|entry| entry.from == port).map_or(port, |entry| entry.to)
    }
}

impl OutputType {
    pub fn name(self) -> &'static str {
        match self {
            OutputType::Port => "port",
            OutputType::Vxlan => "vxlan",
            OutputType::PcapOverIp => "pcap_over_ip",
        }
    }
}

impl Output {
    /// Whether other hosts could read its plaintext off the network.
    pub fn needs_waiver(&self) -> bool {
        !self.tls && self.address.iter().chain(&self.listen).any(|end| !end.ip().to_canonical().is_loopback())
    }
}

impl Config {
    /// Every name that a rule's `outputs` may hold. A group's comes once for each member.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        let outputs = self.outputs.iter().map(|output| (&output.name, &output.group));
        let named = outputs.chain(self.loops.iter().map(|it| (&it.name, &it.group)));
        let given = named.flat_map(|(name, group)| std::iter::once(name).chain(group)).map(String::as_str);
        [PCAP_OUTPUT, CAPTURE_OUTPUT].into_iter().chain(given)
    }
}
