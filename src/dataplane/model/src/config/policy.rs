//! Rules, lists and stored tests. `docs/policy.md` describes them.

use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use margay_wire::Host;
use serde::{Deserialize, Serialize};

use super::values;
use crate::event::TlsVersion;

pub const STARTER_LISTS: [&str; 3] = ["finance", "health", "pinning"];

section!(Policy {
    /// `"observe"` decrypts and blocks nothing, and reports what would have happened.
    mode: Mode = Mode::Enforce,
    /// For flows that nothing else matches.
    default: Verdict = Verdict::Inspect,
    /// Bypassed unless a rule matches first.
    bypass_lists: Vec<String> = STARTER_LISTS.map(String::from).to_vec(),
    /// Lists that are bypassed before any rule.
    #[schemars(extend("x-file" = "input"))]
    bypass_files: Vec<PathBuf> = Vec::new(),
    /// Show browsers a page in place of a TLS alert.
    block_page: bool = false,
    /// Plain text for that page, such as whom to call.
    block_message: Option<String> = None,
});

section!(Rule {
    /// Unique; events and hit counts use it.
    name: Option<String> = None,
    /// What becomes of the flow.
    action: Option<Verdict> = None,
    /// A disabled rule is checked, and never matches.
    enabled: bool = true,
    /// The client's networks or addresses.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    clients: Vec<IpNet> = Vec::new(),
    /// The origin's networks or addresses.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    destinations: Vec<IpNet> = Vec::new(),
    /// The origin's port.
    ports: Vec<Span> = Vec::new(),
    /// The VLAN, from 0 to 4094.
    vlans: Vec<Span> = Vec::new(),
    /// Patterns, as in a list.
    names: Vec<String> = Vec::new(),
    /// Names of lists. One condition together with `names`: either may match.
    lists: Vec<String> = Vec::new(),
    /// Whether the flow is TLS.
    tls: Option<bool> = None,
    /// A protocol that the client offers.
    alpn: Vec<String> = Vec::new(),
    /// Whole JA4 fingerprints of the hello.
    ja4: Vec<String> = Vec::new(),
    /// Any CA on the origin's verified path: its SHA-256, its whole subject, or its CN or O.
    issuers: Vec<String> = Vec::new(),
    /// Where the plaintext goes: names of outputs, loops and groups, `"pcap"` and `"capture"`. Everywhere if unset.
    outputs: Option<Vec<String>> = None,
    /// Inspect: the oldest version on either leg.
    min_tls: Option<TlsVersion> = None,
    /// Inspect: `"warn"` shows the client a leaf under an untrusted CA if the origin does not verify.
    bad_origin: Option<BadOrigin> = None,
    /// Inspect and bypass: replaces that setting.
    revocation: Option<Revocation> = None,
    /// Inspect: keep the flow from using HTTP/2.
    downgrade_http2: bool = false,
    /// Whether a bypass by name needs the origin to prove that name.
    proof: bool = true,
    /// For people.
    note: Option<String> = None,
    /// From then on the rule does not match.
    expires: Option<Moment> = None,
});

section!(List {
    /// Unique: a letter or digit, then also any of - _ .
    name: String = String::new(),
    /// Where the list is.
    #[schemars(extend("x-file" = "input"))]
    file: Option<PathBuf> = None,
    /// Where the list is downloaded from, in place of a file.
    url: Option<String> = None,
    /// Patterns beside those of the file or URL.
    entries: Vec<Entry> = Vec::new(),
    /// The form of the file or download.
    format: ListFormat = ListFormat::Auto,
    /// Whether a bare name also covers all below it.
    subdomains: bool = false,
    /// The folders of a category archive, or Microsoft 365's categories or service areas; all if empty.
    categories: Vec<String> = Vec::new(),
    /// How often the URL is fetched.
    refresh_minutes: u32 = 24 * 60,
    /// Whether a bypass by name needs the origin to prove that name.
    proof: bool = true,
    /// Whether weakening the list is a sensitive change. If unset, only finance and health are protected.
    protected: Option<bool> = None,
    /// For people.
    note: Option<String> = None,
});

impl List {
    pub fn is_protected(&self) -> bool {
        self.protected.unwrap_or(matches!(self.name.as_str(), "finance" | "health"))
    }
}

/// Written as its pattern alone, or as a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub pattern: String,
    pub note: Option<String>,
    pub expires: Option<Moment>,
}

section!(Test {
    /// Shown if the test fails.
    name: Option<String> = None,
    /// Every address in them must give the expected verdict; any client if empty.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    clients: Vec<IpNet> = Vec::new(),
    /// A name or an address. Required, unless there is a destination.
    host: String = String::new(),
    /// The origin.
    #[schemars(with = "Option<String>")]
    destination: Option<IpAddr> = None,
    /// The origin's port.
    port: u16 = 443,
    /// The verdict that the policy must give.
    expect: Option<Expectation> = None,
});

section!(Pinning {
    /// Bypass a name for one client that trusts the CA and keeps refusing that name's leaf.
    auto_bypass: bool = false,
    /// How many refusals make a suggestion, or earn the bypass.
    failures: u32 = 3,
    /// How long it lasts.
    bypass_minutes: u32 = 12 * 60,
});

section!(Parent {
    /// `HOST:PORT` of an HTTP proxy that flows and fetches go through.
    proxy: Option<String> = None,
    /// The user, for Basic authentication.
    user: Option<String> = None,
    /// That user's password.
    #[schemars(extend("x-file" = "input"))]
    password_file: Option<PathBuf> = None,
    /// Patterns, as in a list, for destinations that are reached directly.
    except: Vec<String> = Vec::new(),
});

impl Parent {
    /// `proxy` as `HOST:PORT` or `http://HOST:PORT`. `None` if it is unset, or is neither.
    pub fn address(&self) -> Option<(Host, u16)> {
        let proxy = self.proxy.as_deref()?.trim().to_ascii_lowercase();
        let authority = proxy.strip_prefix("http://").map_or(&*proxy, |rest| rest.strip_suffix('/').unwrap_or(rest));
        let (host, port) =
            authority.rsplit_once(':').filter(|(host, _)| host.starts_with('[') || !host.contains(':'))?;
        Some((Host::parse(host.as_bytes())?, port.parse().ok().filter(|&port| port != 0)?))
    }
}

section!(Inbound {
    /// The server's addresses.
    #[serde(deserialize_with = "values::list")]
    #[schemars(with = "Vec<String>")]
    destinations: Vec<IpNet> = Vec::new(),
    /// The server's ports; any if empty.
    ports: Vec<Span> = Vec::new(),
    /// The server's certificate and its chain.
    #[schemars(extend("x-file" = "input"))]
    certificate: PathBuf = PathBuf::new(),
    /// The private key; in the certificate's file if unset.
    #[schemars(extend("x-file" = "input"))]
    key: Option<PathBuf> = None,
    /// For an encrypted key or PKCS#12 file.
    #[schemars(extend("x-file" = "input"))]
    passphrase_file: Option<PathBuf> = None,
});

/// A number or a range of them, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: u16,
    pub last: u16,
}

impl Span {
    pub fn contains(self, number: u16) -> bool {
        (self.first..=self.last).contains(&number)
    }
}

/// Seconds since 1970. As an expiry, the first second in which the thing no longer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub i64);

words!(Mode { Enforce, Observe });
words!(Verdict { Inspect, Bypass, Block });
words!(Expectation { Inspect, Bypass, Block, NeverDecrypted });
words!(BadOrigin { Refuse, Warn });
words!(Revocation { Off, Soft, Strict });
words!(Starttls { Inspect, Pass });
words!(ListFormat { Auto, Plain, Hosts, Adblock, Squid, Csv, Microsoft365, Archive });
