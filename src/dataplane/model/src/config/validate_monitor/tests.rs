use super::*;

const EVERYTHING: &str = r#"
management.ports = ["eth0"]
bridge.pairs = [{inside = "eth1", outside = "eth2"}]
stacks = [{name = "red", ports = [{name = "eth9", vlan = 5, addresses = ["10.0.0.1/24"]}]}]
proxy.listen = ["127.0.0.1:3128"]
mirror.origin_mac = "0200.5E10.0002"
rules = [{action = "inspect", outputs = ["pcap", "capture", "sensors", "zeek", "ips", "one"]}]

[[outputs]]
name = "ids"
port = "eth3"
group = "sensors"
hardware_address = "02-00-5E-10-00-01"
port_map = [{from = 443, to = 80}, {from = 8443, to = 80}]
flow_bytes = 5000000000

[[outputs]]
name = "cloud"
kind = "vxlan"
group = "sensors"
address = "192.0.2.9:4789"
allow_plaintext = true

[[outputs]]
name = "zeek"
kind = "pcap_over_ip"
listen = "192.0.2.1:57012"
clients = ["192.0.2.0/24"]
tls = true
tls_certificate = "box.pem"

[[outputs]]
name = "local"
kind = "pcap_over_ip"
address = " [::ffff:127.0.0.1]:57013 "

[[loops]]
name = "one"
inside = "eth4"
outside = "eth5"
group = "ips"

[[loops]]
name = "two"
inside = "eth6.10"
outside = "eth6.20"
group = "ips"
on_failure = "closed"
"#;

#[test]
fn outputs_and_loops_survive_every_encoding() {
    let config = Config::parse(EVERYTHING.as_bytes()).unwrap();
    assert_eq!(config.outputs[0].hardware_address, Some(Mac([2, 0, 0x5e, 0x10, 0, 1])));
    assert_eq!(Config::parse(&serde_json::to_vec(&config).unwrap()).unwrap(), config);
    assert_eq!(Config::parse(toml::to_string(&config).unwrap().as_bytes()).unwrap(), config);
    assert_eq!(postcard::from_bytes::<Config>(&postcard::to_stdvec(&config).unwrap()).unwrap(), config);
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("eth3", "eth0", "line 11: outputs #1: port: eth0 is a management port, so it cannot be the mirror port of"),
        ("eth3", "eth0.7", "port: eth0.7 shares its wire with eth0, which is a management port"),
        ("eth3", "eth2", "port: eth2 is a bridge port"),
        ("eth3", "eth9.6", "which is a port of stack red"),
        ("eth3", "../x", "port: found \"../x\", expected an interface"),
        ("eth0", "eth1", "management.ports: eth1 is a bridge port, so it cannot be a management port"),
        ("eth5", "eth3", "eth3 is the mirror port of output ids, so it cannot be the outside of loop one"),
        ("eth5", "eth4", "loops #1: outside: eth4 is the inside of loop one"),
        ("outside = \"eth5\"", "", "loops #1: outside: is required"),
        ("port = \"eth3\"", "", "outputs #1: port: is required"),
        ("\"ids\"", "\"IDS\"", "name: expected 1 to 32 of a-z"),
        ("\"ids\"", "\"capture\"", "name: pcap and capture are the names"),
        ("\"two\"", "\"ids\"", "loops #2: name: ids is already the name of an output"),
        ("group = \"ips\"", "group = \"sensors\"", "group: sensors is already the name of a group of outputs"),
        ("\"zeek\",", "\"zeke\",", "outputs: \"zeke\" is unknown; known, the nearest first: zeek"),
        ("allow_plaintext = true", "", "outputs #2: address: plaintext would cross the network unencrypted; VXLAN"),
        ("allow_plaintext = true", "tls = true", "tls: is only for kind = \"pcap_over_ip\""),
        ("tls = true\ntls_certificate = \"box.pem\"", "", "listen: plaintext would cross the network"),
        ("::ffff:127.0.0.1", "2001:db8::1", "set tls = true, or allow_plaintext = true"),
        ("tls = true", "", "tls_certificate: needs tls = true"),
        ("tls_certificate = \"box.pem\"", "", "tls_certificate: is required"),
        ("clients = [\"192.0.2.0/24\"]", "", "clients: is required unless listen is loopback"),
        ("kind = \"vxlan\"", "", "address: is only for kind = \"vxlan\" or \"pcap_over_ip\""),
        ("192.0.2.9:4789", "192.0.2.9", "address: found \"192.0.2.9\", expected an address and a port"),
        ("192.0.2.9:4789", "239.0.0.1:4789", "expected one host's address"),
        ("192.0.2.1:57012", "127.0.0.1:3128", "outputs #3: listen: 127.0.0.1:3128 is already in proxy.listen"),
        ("0200.5E10.0002", "ff:ff:ff:ff:ff:ff", "mirror.origin_mac: found ff:ff:ff:ff:ff:ff, expected one station's"),
        ("02-00-5E-10-00-01", "02-00-5E", "hardware_address: found \"02-00-5E\", expected a hardware address"),
        ("from = 8443", "from = 443", "port_map #2: from: 443 is mapped twice"),
        ("to = 80", "to = 0", "port_map #1: to: expected a port"),
        ("5000000000", "0", "flow_bytes: expected a whole number from 1"),
        ("\"closed\"", "\"open\"", "on_failure: must be the same as for loop one"),
    ];
    for (good, bad, expected) in cases {
        let refusal = Config::parse(EVERYTHING.replacen(good, bad, 1).as_bytes()).expect_err(expected).to_string();
        assert!(refusal.contains(expected), "{refusal}");
    }
}
