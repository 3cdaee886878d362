use super::parse::{setting_names, shape};
use super::validate::RANGES;
use super::*;

const MANUAL: &str = include_str!("../../../../../docs/configuration.md");

fn parse(text: &str) -> Config {
    Config::parse(text.as_bytes()).unwrap()
}

fn refusal(text: &str) -> String {
    Config::parse(text.as_bytes()).unwrap_err().to_string()
}

fn example() -> &'static str {
    MANUAL.split("```toml\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn an_empty_document_gives_the_defaults() {
    for text in ["", "# nothing\n", "{}", "\u{feff} {}\r\n"] {
        assert_eq!(parse(text), Config::default());
    }
}

#[test]
fn a_configuration_survives_every_encoding() {
    let config = parse(example());
    assert_ne!(config, Config::default());
    assert_eq!(parse(&serde_json::to_string(&config).unwrap()), config);
    assert_eq!(parse(&toml::to_string(&config).unwrap()), config);
    assert_eq!(postcard::from_bytes::<Config>(&postcard::to_stdvec(&config).unwrap()).unwrap(), config);
    let notepad = format!("\u{feff}{}", example().replace('\n', " \r\n"));
    assert_eq!(Config::parse(&notepad.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), Ok(config));
}

#[test]
fn networks_and_names_are_normalised() {
    let config = parse(
        "proxy.clients = ['192.0.2.7', '2001:db8::1', ' 10.1.2.3/8', '::ffff:198.51.100.0/120']
         dns.hosts.'WWW.Example.COM.' = ['::ffff:192.0.2.1']",
    );
    let clients: Vec<String> = config.proxy.clients.iter().map(IpNet::to_string).collect();
    assert_eq!(clients, ["192.0.2.7/32", "2001:db8::1/128", "10.0.0.0/8", "198.51.100.0/24"]);
    assert_eq!(config.dns.hosts["www.example.com"], [IpAddr::from([192, 0, 2, 1])]);
}

#[test]
fn a_refusal_names_the_line_the_setting_and_the_cause() {
    let cases = [
        ("\nworkers = 0", "line 2: workers: expected a whole number from 1 to 256, found 0"),
        ("\n[mirror]\nmtu = 70000", "line 3: mirror.mtu: expected a whole number from 576 to 65535, found 70000"),
        ("{\n\"limits\": {\n\"flows\": -1\n}}", "line 3: limits.flows: expected a whole number from 1 to"),
        ("workers = '2'", "line 1: workers: expected a whole number from 1 to 256, without quotes"),
        ("[proxy]\nlisen = []", "line 2: proxy.lisen: unknown setting; did you mean listen?"),
        ("{\"proxy\":\n{\"lisen\": []}}", "line 2: proxy.lisen: unknown setting; did you mean listen?"),
        ("\n[Timeout]\n", "line 2: Timeout: unknown setting; did you mean timeouts?"),
        ("idle_seconds = 1", "line 1: idle_seconds: unknown setting; did you mean timeouts.idle_seconds?"),
        ("[tls]\nworkers = 1", "line 2: tls.workers: unknown setting; did you mean workers, above the first section?"),
        ("[trust]\nxyz = 1", "line 2: trust.xyz: unknown setting; known here: distrusted"),
        ("future = 1\nformat = 2", "line 2: format: format 2 is for a newer Margay"),
        ("tls = [false]", "line 1: tls: expected a section of settings"),
        ("tls.resumption = 'no'", "line 1: tls.resumption: found string \"no\", expected true or false"),
        ("tls.on_client_cert = 'pass'", "line 1: tls.on_client_cert: found `pass`, expected one of `continue`"),
        ("tls.on_client_cert = true", "line 1: tls.on_client_cert: expected a word in quotes"),
        ("proxy.listen = [\n'[::1]:1',\n'x:1']", "line 3: proxy.listen: found \"x:1\", expected an address and a port"),
        ("proxy.listen = '[::1]:1'", "line 1: proxy.listen: found string \"[::1]:1\", expected a list"),
        ("proxy.clients = ['10.0.0.0/33']", "line 1: proxy.clients: found \"10.0.0.0/33\", expected a network"),
        ("proxy.clients = ['010.0.0.0/8']", "line 1: proxy.clients: found \"010.0.0.0/8\", expected a network"),
        (
            "proxy.listen = ['[::1]:1']\ntransparent.listen = ['[::1]:1']",
            "line 2: transparent.listen: [::1]:1 is already in proxy.listen",
        ),
        ("[dns.hosts]\na.example = ['::1']", "line 2: dns.hosts.a: expected a list of addresses; put a name with"),
        ("[dns.hosts]\n'*.example' = ['::1']", "line 2: dns.hosts.*.example: found \"*.example\", expected a host"),
        ("[dns.hosts]\na = ['::1']\nA = ['::2']", "line 1: dns.hosts: a is listed twice"),
        ("[dns.hosts]\nA = []", "line 2: dns.hosts.A: needs 1 to 32 addresses"),
        ("[mirror]\ndisk_mib = 1", "line 2: mirror.disk_mib: 1 is less than mirror.file_mib, which is 256"),
        ("[mirror]\nfile_mib = 4096", "line 1: mirror.disk_mib: 2048 is less than mirror.file_mib, which is 4096"),
        ("mirror.pcap = 'a'\nevents.file = 'a'", "line 2: events.file: mirror.pcap names the same file"),
        ("trust.roots = ''", "line 1: trust.roots: \"\" is not a usable file name"),
        ("node = \"a\\nb\"", "line 1: node: must be 1 to 253 bytes of printable text"),
        ("workers = 1\nworkers = 2", "line 2: not valid TOML: duplicate key, in: workers = 2"),
        ("{\"workers\": 1,\n\"workers\": 2}", "line 2: duplicate field `workers`"),
        ("\n// note\n{}", "line 2: JSON has no comments"),
        ("{\"format\": null}", "line 1: format: found null, expected a whole number"),
        ("format = 0", "line 1: format: expected 1, found 0"),
        ("{}\n{}", "line 2: not valid JSON: trailing characters"),
    ];
    assert_refusals(&cases);
}

fn assert_refusals(cases: &[(impl AsRef<str>, impl AsRef<str>)]) {
    let refusals = cases.iter().map(|(text, start)| (refusal(text.as_ref()), start.as_ref()));
    let wrong: Vec<_> = refusals.filter(|(got, start)| !got.starts_with(start)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_fault_in_a_rule_names_that_rule() {
    let cases = [
        ("name = 'a'", "name: rule 1 has this name too"),
        ("name = 'default'", "name: events use this name"),
        ("nmes = []", "nmes: unknown setting; did you mean names?"),
        ("ports = [70000]", "ports: found \"70000\", expected a number up to 65535"),
        ("ports = ['9-1']", "ports: found \"9-1\", expected a number"),
        ("ports = [0]", "ports: expected numbers from 1 to 65535"),
        ("vlans = ['1-4095']", "vlans: expected numbers from 0 to 4094"),
        ("lists = ['Helth']", "lists: \"Helth\" is unknown; known, the nearest first: health,"),
        ("outputs = ['tap']", "outputs: \"tap\" is unknown"),
        ("min_tls = 1.3", "min_tls: expected a word in quotes, like \"1.3\""),
        ("min_tls = '1.1'", "min_tls: found `1.1`, expected `1.2` or `1.3`"),
        ("proof = false", "proof: is only for action = \"bypass\""),
        ("ja4 = ['t13d']", "ja4: found \"t13d\", expected one like"),
        ("alpn = ['h2']\ntls = false", "alpn: cannot match together with tls = false"),
        ("expires = '2027-02-30'", "expires: found \"2027-02-30\", expected a date"),
        ("expires = 12:00:00", "expires: found \"12:00:00\", expected a date"),
        ("expires = 2027", "expires: found integer `2027`, expected a date"),
    ];
    let start = "[[rules]]\nname = 'a'\naction = 'block'\n[[rules]]\naction = 'inspect'\n";
    assert_refusals(&cases.map(|(line, why)| (format!("{start}{line}"), format!("line 6: rules #2: {why}"))));
}

#[test]
fn a_fault_elsewhere_in_the_policy_names_its_place() {
    assert_refusals(&[
        ("[[rules]]\naction = 'block'\n[[rules]]\nname = 'a'", "line 3: rules #2: action: is required"),
        ("[[rules]]\naction = 'bypass'\noutputs = []", "line 3: rules #1: outputs: is only for action = \"inspect\""),
        ("[rules]\naction = 'block'", "line 1: rules: expected a list of sections, each under [[rules]]"),
        ("{\"rules\": [{},\n{\"acton\": 1}]}", "line 2: rules #2: acton: unknown setting; did you mean action?"),
        ("lists = [{name = 'a'},\n{name = 'a'}]", "line 2: lists #2: name: another list has this name"),
        ("[[lists]]\nname = '../a'", "line 2: lists #1: name: needs up to 128 bytes"),
        ("[[lists]]\nname = 'a'\nfile = 'a'\nurl = 'http://a'", "line 4: lists #1: url: a list has a file or a url"),
        ("[[lists]]\nname = 'a'\nurl = 'ftp://a'", "line 3: lists #1: url: expected an http://"),
        ("[[lists]]\nrefresh_minutes = 0", "line 2: lists #1: refresh_minutes: expected a whole number from 1"),
        ("[[lists]]\nentries = ['a',\n{patern = 'b'}]", "line 3: lists #1: entries #2: patern: unknown setting; did"),
        ("policy.bypass_lists = ['x']", "line 1: policy.bypass_lists: \"x\" is unknown"),
        ("[[tests]]\nhost = 'a'", "line 1: tests #1: expect: is required"),
        ("[[inbound]]\ndestinations = ['::1']", "line 1: inbound #1: certificate: is required"),
        ("parent.proxy = 'http://u:secret@a:1'", "line 1: parent.proxy: credentials belong in"),
        ("parent.proxy = 'https://a:1'", "line 1: parent.proxy: expected HOST:PORT"),
        ("trust.distrusted = ['a']\nmirror.pcap = 'a'", "line 1: trust.distrusted: mirror.pcap names the same file"),
    ]);
}

#[test]
fn a_fault_in_the_bridge_names_its_place() {
    let pair = "[[bridge.pairs]]\ninside = 'a'\noutside = 'b'\n[[bridge.pairs]]\ninside = 'c'\n";
    assert_refusals(&[
        (format!("{pair}outside = 'a'"), "line 6: bridge.pairs #2: outside: a is used twice"),
        (format!("{pair}outside = 'c'"), "line 6: bridge.pairs #2: outside: c is used twice"),
        (format!("{pair}outside = '../d'"), "line 6: bridge.pairs #2: outside: found \"../d\", expected an interface"),
        (pair.into(), "line 4: bridge.pairs #2: outside: is required"),
    ]);
    assert_refusals(&[
        ("bridge.tap.snap_bytes = 1", "line 1: bridge.tap.snap_bytes: expected a whole number from 64"),
        ("bridge.tap.disk_mib = 1", "line 1: bridge.tap.disk_mib: 1 is less than bridge.tap.file_mib"),
        ("bridge.tap.file = 'output:../a'", "line 1: bridge.tap.file: expected output:NAME"),
        ("bridge.tap.file = 'a'\nmirror.pcap = 'a'", "line 1: bridge.tap.file: mirror.pcap names the same file"),
        ("responder.listen = ['0.0.0.0:80']", "line 1: responder.listen: found 0.0.0.0:80, expected one host's"),
        ("responder.redirect = \"http://a/\\r\\nb\"", "line 1: responder.redirect: expected an http://"),
    ]);
}

#[test]
fn the_most_rules_are_read_and_one_more_is_refused() {
    let rule = "[[rules]]\naction = 'block'\n";
    assert_eq!(parse(&rule.repeat(10_000)).rules.len(), 10_000);
    assert!(refusal(&rule.repeat(10_001)).ends_with("rules: has 10001 entries, and the most is 10000"));
}

#[test]
fn an_expiry_is_written_back_in_utc() {
    for (written, expected) in [
        ("2027-03-31", "2027-04-01T00:00:00Z"),
        ("2027-03-31 18:00:00", "2027-03-31T18:00:00Z"),
        ("2027-03-31T18:00:00+02:00", "2027-03-31T16:00:00Z"),
        ("9999-12-31", "9999-12-30T22:00:00Z"),
    ] {
        for quote in ["", "'"] {
            let config = parse(&format!("[[rules]]\naction = 'block'\nexpires = {quote}{written}{quote}"));
            assert_eq!(config.to_tree().unwrap()["rules"][0]["expires"], expected);
        }
    }
}

#[test]
fn a_parent_is_a_host_and_a_port() {
    let address = |proxy: &str| Parent { proxy: Some(proxy.into()), ..Parent::default() }.address();
    for (proxy, host) in [("A.test:8", "a.test"), ("HTTP://a.test:8/", "a.test"), ("[::1]:8", "::1")] {
        assert_eq!(address(proxy).map(|(host, port)| (host.to_string(), port)), Some((host.into(), 8)));
    }
    assert_eq!(["a.test", "a.test:0", "::1:8", "http://a.test:8/x.pac"].map(address), [const { None }; 4]);
}

#[test]
fn a_line_is_found_inside_arrays() {
    let toml = "[[rules]]\nnames = []\n[[rules]]\nnames = ['a',\n'b']";
    let json = "{\"rules\": [\n{\"names\": []},\n{\"action\": null,\n\"names\": [\"a\",\n\"b\"]}]}";
    for text in [toml, json] {
        let line = |setting: &str| Config::line_of(text.as_bytes(), &Vec::from_iter(setting.split('.')));
        let settings = ["rules.1", "rules.1.names", "rules.1.names.1", "rules.2", "rules.0.ports"];
        assert_eq!(settings.map(line), [Some(3), Some(4), Some(5), None, None], "{text}");
    }
}

#[test]
fn any_file_gets_one_short_line() {
    let cases = [
        "#".repeat(MAX_BYTES + 1),
        format!("'{}' = 1", "k".repeat(100_000)),
        format!("a = {}", "[".repeat(100_000)),
        format!("{}b = 1", "a.".repeat(100_000)),
        "{\"a\":".repeat(100_000),
        r#"{"a\n\u001b[2J": 1}"#.to_owned(),
    ];
    for text in cases {
        let message = refusal(&text);
        assert!(message.len() < 600 && !message.contains(char::is_control), "{message}");
    }
}

#[test]
fn a_damaged_document_never_panics() {
    let json = serde_json::to_string_pretty(&parse(example())).unwrap();
    for document in [example().as_bytes(), json.as_bytes()] {
        for position in 0..document.len() {
            let mut damaged = document.to_vec();
            damaged[position] = b"\"[]{}=.\n0-\xff"[position % 11];
            for error in [&damaged, &document[..position]].into_iter().filter_map(|bytes| Config::parse(bytes).err()) {
                assert!(!error.to_string().contains('\n'));
            }
        }
    }
}

#[test]
fn a_value_set_by_a_flag_is_checked_too() {
    let error = Config { workers: Some(0), ..Config::default() }.validate().unwrap_err();
    assert_eq!(error.to_string(), "workers: expected a whole number from 1 to 256, found 0");
}

#[test]
fn the_manual_has_every_setting_with_its_default_and_range() {
    let defaults = shape().unwrap();
    for setting in setting_names(&defaults) {
        let row = MANUAL.lines().find(|line| line.starts_with(&format!("| `{setting}` |")));
        let cells: Vec<&str> = row.unwrap_or_else(|| panic!("{setting} is missing")).split(" | ").collect();
        if setting.contains(".port_map.") {
            assert_eq!(cells[1..3], ["required", "1 to 65535"], "{setting}");
            continue;
        }
        let default = setting.split('.').fold(&defaults, |tree, key| &tree.get(0).unwrap_or(tree)[key]);
        if default.is_number() || default.is_boolean() || default.as_str().is_some_and(|word| !word.is_empty()) {
            assert_eq!(cells[1], format!("`{default}`"), "{setting}");
        }
        match RANGES.iter().find(|(path, ..)| path.join(".") == setting) {
            Some((_, least, most)) if least == most => assert_eq!(cells[2], least.to_string(), "{setting}"),
            Some((_, least, most)) => assert_eq!(cells[2], format!("{least} to {most}"), "{setting}"),
            None => assert!(!default.is_number(), "{setting} has no range"),
        }
    }
}
