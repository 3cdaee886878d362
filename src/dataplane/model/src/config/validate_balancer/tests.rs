use serde_json::{Value, json};

use crate::Config;

const MANUAL: &str = include_str!("../../../../../../docs/configuration.md");

/// The manual's example: a TLS server and its pool first, then a DSR server and its pool.
fn example() -> &'static str {
    let section = MANUAL.split("## Virtual servers").nth(1).unwrap();
    section.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()
}

/// The example, with each dotted setting replaced.
fn parse_with(changes: &Value) -> Result<Config, String> {
    let mut document = Config::as_written(example().as_bytes()).unwrap();
    for (setting, value) in changes.as_object().unwrap() {
        let setting = setting.replace("tls:", "virtual_servers.0.").replace("dsr:", "virtual_servers.1.");
        let place = setting.split('.').fold(&mut document, |tree, key| match key.parse::<usize>() {
            Ok(position) => &mut tree[position],
            Err(_) => &mut tree[key],
        });
        *place = value.clone();
    }
    let text = crate::config::plain_json(document).to_string();
    Config::parse(text.as_bytes()).map_err(|error| error.to_string().replace("virtual_servers #", "#"))
}

fn assert_refusals(cases: &[(Value, &str)]) {
    let results = cases.iter().map(|(changes, part)| (parse_with(changes).map(drop), part));
    let wrong = Vec::from_iter(results.filter(|(result, part)| !result.as_ref().is_err_and(|it| it.contains(*part))));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_example_survives_every_encoding() {
    let config = Config::parse(example().as_bytes()).unwrap();
    assert_eq!(config.pool_of(&config.virtual_servers[0]).unwrap().backends[0].weight, 2);
    assert_eq!(Config::parse(&serde_json::to_vec(&config).unwrap()).unwrap(), config);
    assert_eq!(Config::parse(toml::to_string(&config).unwrap().as_bytes()).unwrap(), config);
    assert_eq!(postcard::from_bytes::<Config>(&postcard::to_stdvec(&config).unwrap()).unwrap(), config);
}

#[test]
fn a_fault_in_a_nested_table_has_its_line() {
    let text = "[[pools]]\nname = 'a'\n[[pools.backends]]\naddress = '10.0.0.1:80'\nweight = 70000";
    let expected = "line 5: pools #1: backends #1: weight: expected a whole number from 1 to 1000, found 70000";
    assert_eq!(Config::parse(text.as_bytes()).unwrap_err().to_string(), expected);
}

#[test]
fn a_fault_in_a_pool_names_its_place() {
    assert_refusals(&[
        (json!({"pools.1.name": "web"}), "pools #2: name: another pool has this name"),
        (json!({"pools.0.name": "Web 1"}), "pools #1: name: expected 1 to 32 of a-z"),
        (json!({"pools.0.backends": {}}), "each under [[pools.backends]]"),
        (json!({"pools.0.backends.1.address": null}), "backends #2: address: is required"),
        (json!({"pools.0.backends.1.address": "10.0.0.11:8080"}), "address: 10.0.0.11:8080 is listed twice"),
        (json!({"pools.0.backends.1.address": "web.test:80"}), "expected an address and a port"),
        (json!({"pools.0.backends.1.address": "0.0.0.0:80"}), "expected one host's address"),
        (json!({"pools.0.backends.1.address": "[::ffff:10.0.0.11]:80"}), "write ::ffff:10.0.0.11 as 10.0.0.11"),
        (json!({"pools.0.backends.1.wieght": 1}), "wieght: unknown setting; did you mean weight?"),
        (json!({"pools.1.backends.1.mac": "ff:ff:ff:ff:ff:ff"}), "mac: found ff:ff:ff:ff:ff:ff"),
        (json!({"pools.0.health.rise": 0}), "pools #1: health.rise: expected a whole number from 1 to 100"),
        (json!({"pools.0.health.kind": "tcp"}), "health.path: is only for kind = \"http\""),
        (json!({"pools.0.tls_ca": "ca.pem"}), "tls_ca: needs tls = true"),
    ]);
}

#[test]
fn a_fault_in_a_virtual_server_names_its_place() {
    assert_refusals(&[
        (json!({"dsr:name": "shop"}), "#2: name: another virtual server has this name"),
        (json!({"tls:listen": null}), "#1: listen: is required"),
        (json!({"tls:listen": "192.0.2.10:0"}), "#1: listen: found 192.0.2.10:0"),
        (json!({"proxy.listen": ["192.0.2.10:443"]}), "#1: listen: 192.0.2.10:443 is already in proxy.listen"),
        (json!({"tls:pool": null}), "#1: pool: is required"),
        (json!({"tls:pool": "wbe"}), "#1: pool: \"wbe\" is unknown; known, the nearest first: web"),
        (json!({"pools": null}), "#1: pool: \"web\" is unknown; none is declared"),
        (json!({"tls:listen": "10.0.0.11:8080"}), "has this virtual server itself as a backend"),
        (json!({"tls:certificates": []}), "#1: certificates: is required"),
        (json!({"tls:certificates.0.key": "stored:abc"}), "#1: certificates #1: key: expected stored:"),
        (json!({"events.file": "shop.key"}), "#1: certificates #1: key: events.file names the same file"),
        (json!({"tls:client_certificates": "required"}), "#1: client_ca: is required"),
        (json!({"tls:client_ca": "ca.pem"}), "#1: client_ca: needs client_certificates"),
        (json!({"tls:outputs": ["ids"]}), "#1: outputs: \"ids\" is unknown"),
        (json!({"tls:tarpit": true}), "#1: tarpit: is only for kind = \"dsr\""),
        (json!({"dsr:client_certificates": "required"}), "is only for kind = \"tls\" or \"stream\""),
        (json!({"tls:kind": "stream", "tls:pool": null}), "#1: root: is required, or else pool"),
        (json!({"tls:kind": "stream", "tls:root": "films"}), "#1: root: cannot be set together with pool"),
        (json!({"tls:kind": "stream", "pools.0.tls": true}), "pool web needs tls_name"),
        (json!({"tls:kind": "stream", "tls:alpn": ["imap"]}), "a stream speaks only h2 and http/1.1"),
        (json!({"tls:kind": "stream", "pools.0.proxy_protocol": "v2"}), "which a stream cannot send"),
    ]);
}

#[test]
fn a_fault_in_dsr_names_its_place() {
    assert_refusals(&[
        (json!({"dsr:port": null}), "#2: port: is required"),
        (json!({"dsr:listen": "0.0.0.0:53"}), "#2: listen: found 0.0.0.0:53, expected one host's"),
        (json!({"dsr:protocols": []}), "#2: protocols: expected"),
        (json!({"dsr:sources": ["2001:db8::2"]}), "#2: sources: needs an unused IPv4 address"),
        (json!({"dsr:sources": [], "pools.1.health.kind": "none"}), "to find the mac of 198.51.100.11"),
        (json!({"dsr:sources": ["198.51.100.53"]}), "is the virtual address"),
        (json!({"dsr:sources": ["198.51.100.11"]}), "198.51.100.11 is a backend"),
        (json!({"pools.1.tls": true}), "DSR leaves the client's bytes as they are"),
        (json!({"dsr:pool": "web"}), "#2: pool: virtual server shop uses this pool too"),
        (json!({"management.ports": ["eth2"]}), "eth2 is the balancer port of virtual server names"),
        (json!({"outputs": [{"name": "ids", "port": "eth2.7"}]}), "eth2.7 shares its wire with eth2"),
    ]);
}

#[test]
fn dsr_servers_share_a_port_but_not_their_traffic() {
    let pair = |second: Value| {
        let first = Config::as_written(example().as_bytes()).unwrap()["virtual_servers"][1].clone();
        let mut other = first.clone();
        other["name"] = "other".into();
        other.as_object_mut().unwrap().extend(second.as_object().unwrap().clone());
        json!({"virtual_servers": [first, other]})
    };
    for second in [json!({"listen": "198.51.100.53:853"}), json!({"enabled": false})] {
        assert_eq!(parse_with(&pair(second)).map(drop), Ok(()));
    }
    assert_refusals(&[
        (pair(json!({"protocols": ["udp"]})), "198.51.100.53:53 is already in virtual server names"),
        (pair(json!({"driver": "af_xdp"})), "driver: must be the same as for virtual server names"),
        (pair(json!({"vlan": 7})), "on the same port and VLAN"),
    ]);
}

#[test]
fn text_that_would_leave_its_place_is_refused() {
    for text in ["a b", "a\r\nb", "a;b", "a\"b", "$a", "../a", "é", ""] {
        assert_refusals(&[
            (json!({"tls:kind": "stream", "tls:pool": null, "tls:root": text}), "root: expected the name"),
            (json!({"tls:alpn": [text]}), "alpn: expected a protocol's name"),
            (json!({"pools.0.tls_name": text}), "tls_name: expected an address or a host name"),
            (json!({"pools.0.health.host": text}), "health.host: expected an address or a host name"),
        ]);
    }
    let paths = ["ready", "/a b", "/a\r\nHost:b"];
    assert_refusals(&paths.map(|path| (json!({"pools.0.health.path": path}), "health.path: expected a /")));
}

#[test]
fn deny_outranks_allow_for_either_form_of_an_address() {
    let config = parse_with(&json!({"tls:allow": ["10.0.0.0/8"], "tls:deny": ["10.9.0.0/16"]})).unwrap();
    let clients = ["10.1.0.1", "::ffff:10.1.0.1", "10.9.0.1", "::ffff:10.9.0.1", "192.0.2.1"];
    let admitted = clients.map(|client| config.virtual_servers[0].admits(client.parse().unwrap()));
    assert_eq!(admitted, [true, true, false, false, false]);
}
