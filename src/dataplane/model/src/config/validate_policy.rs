//! What the types of rules, lists, tests, the parent and inbound servers do not rule out.
//!
//! Patterns are checked where they are compiled.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use margay_wire::Host;
use serde::Serialize;

use super::validate::{at_most, file_name};
use super::{Config, ConfigError, Inbound, List, ListFormat, Rule, STARTER_LISTS, Span, Test, Verdict};

const MAX_RULES: usize = 10_000;
const MAX_LISTS: usize = 1000;
const MAX_TESTS: usize = 10_000;
const MAX_INBOUND: usize = 1000;
const MAX_TRUST_FILES: usize = 1000;
const MAX_FETCH_NETWORKS: usize = 1024;
const MAX_NAME_BYTES: usize = 128;
const MAX_TEXT_BYTES: usize = 4096;
const LAST_VLAN: u16 = 4094;
/// What events call the decisions that no rule made.
const RESERVED_RULE_NAMES: [&str; 3] = ["default", "policy.bypass_lists", "--bypass-list"];

pub(super) type Checked = Result<(), ConfigError>;

impl Config {
    pub(super) fn check_policy(&self) -> Checked {
        let mut declared = HashSet::new();
        each("lists", &self.lists, MAX_LISTS, |_, list| {
            self.check_list(list)?;
            require(declared.insert(list.name.as_str()), "name", "another list has this name")
        })?;
        let lists = &declared | &HashSet::from(STARTER_LISTS);
        let outputs = self.output_names().collect();
        let mut names = HashMap::new();
        each("rules", &self.rules, MAX_RULES, |number, rule| {
            check_conditions(rule)?;
            check_options(rule)?;
            all_known("lists", &rule.lists, &lists)?;
            all_known("outputs", rule.outputs.as_deref().unwrap_or_default(), &outputs)?;
            let name = rule.name.clone().unwrap_or_else(|| format!("rule {number}"));
            text("name", Some(&name), MAX_NAME_BYTES)?;
            require(!RESERVED_RULE_NAMES.contains(&name.as_str()), "name", "events use this name for something else")?;
            names.insert(name, number).map_or(Ok(()), |other| refuse("name", format!("rule {other} has this name too")))
        })?;
        each("tests", &self.tests, MAX_TESTS, |_, test| check_test(test))?;
        each("inbound", &self.inbound, MAX_INBOUND, |_, server| self.check_inbound(server))?;
        within(&["policy"], all_known("bypass_lists", &self.policy.bypass_lists, &lists))?;
        let files = &self.policy.bypass_files;
        at_most(&["policy", "bypass_files"], files.len(), MAX_LISTS)?;
        within(&["policy"], files.iter().try_for_each(|path| self.check_input("bypass_files", Some(path))))?;
        within(&["policy"], prose("block_message", self.policy.block_message.as_deref()))?;
        within(&["parent"], self.check_parent())?;
        within(&["trust"], self.check_trust())
    }

    fn check_list(&self, list: &List) -> Checked {
        let is_name = list.name.starts_with(char::is_alphanumeric)
            && list.name.len() <= MAX_NAME_BYTES
            && list.name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let form = format!("needs up to {MAX_NAME_BYTES} bytes: a letter or digit, then also any of - _ .");
        require(is_name, "name", &form)?;
        require(list.file.is_none() || list.url.is_none(), "url", "a list has a file or a url, not both")?;
        self.check_input("file", list.file.as_deref())?;
        text("url", list.url.as_deref(), MAX_TEXT_BYTES)?;
        require(
            list.url.as_deref().is_none_or(is_web_url),
            "url",
            "expected an http:// or https:// URL, without spaces",
        )?;
        let has_categories = matches!(list.format, ListFormat::Auto | ListFormat::Archive | ListFormat::Microsoft365);
        require(has_categories || list.categories.is_empty(), "categories", "only archive and microsoft365 have them")?;
        list.categories.iter().try_for_each(|category| text("categories", Some(category), MAX_NAME_BYTES))?;
        prose("note", list.note.as_deref())?;
        each("entries", &list.entries, usize::MAX, |_, entry| prose("note", entry.note.as_deref()))
    }

    fn check_inbound(&self, server: &Inbound) -> Checked {
        require(!server.destinations.is_empty(), "destinations", "is required: the server's addresses")?;
        spans("ports", &server.ports, 1, u16::MAX)?;
        require(!server.certificate.as_os_str().is_empty(), "certificate", "is required")?;
        self.check_input("certificate", Some(&server.certificate))?;
        self.check_input("key", server.key.as_deref())?;
        self.check_input("passphrase_file", server.passphrase_file.as_deref())
    }

    /// No message quotes a value, which may hold a password.
    fn check_parent(&self) -> Checked {
        let parent = &self.parent;
        if let Some(proxy) = &parent.proxy {
            require(!proxy.contains('@'), "proxy", "credentials belong in parent.user and parent.password_file")?;
            require(parent.address().is_some(), "proxy", "expected HOST:PORT or http://HOST:PORT")?;
        }
        if let Some(user) = &parent.user {
            require(parent.proxy.is_some(), "user", "needs parent.proxy")?;
            require(!user.contains(':'), "user", "cannot have a colon; the password belongs in parent.password_file")?;
            text("user", Some(user), MAX_TEXT_BYTES)?;
        }
        require(parent.password_file.is_none() || parent.user.is_some(), "password_file", "needs parent.user")?;
        self.check_input("password_file", parent.password_file.as_deref())
    }

    fn check_trust(&self) -> Checked {
        let trust = &self.trust;
        for (key, paths) in [
            ("extra_roots", &trust.extra_roots),
            ("distrusted", &trust.distrusted),
            ("intermediates", &trust.intermediates),
        ] {
            at_most(&[key], paths.len(), MAX_TRUST_FILES)?;
            paths.iter().try_for_each(|path| self.check_input(key, Some(path)))?;
        }
        at_most(&["fetch_networks"], trust.fetch_networks.len(), MAX_FETCH_NETWORKS)
    }

    pub(super) fn check_input(&self, key: &str, path: Option<&Path>) -> Checked {
        let Some(path) = path else { return Ok(()) };
        file_name(&[key], path)?;
        require(self.mirror.pcap.as_deref() != Some(path), key, "mirror.pcap names the same file")?;
        require(self.events.file.as_deref() != Some(path), key, "events.file names the same file")
    }
}

fn check_conditions(rule: &Rule) -> Checked {
    spans("ports", &rule.ports, 1, u16::MAX)?;
    spans("vlans", &rule.vlans, 0, LAST_VLAN)?;
    for (key, values, most) in
        [("alpn", &rule.alpn, 255), ("ja4", &rule.ja4, 255), ("issuers", &rule.issuers, MAX_TEXT_BYTES)]
    {
        require(values.is_empty() || rule.tls != Some(false), key, "cannot match together with tls = false")?;
        values.iter().try_for_each(|value| text(key, Some(value), most))?;
    }
    match rule.ja4.iter().find(|ja4| !is_ja4(ja4)) {
        Some(ja4) => {
            refuse("ja4", format!("found {ja4:?}, expected one like \"t13d1516h2_8daaf6152771_02713d6af862\""))
        }
        None => Ok(()),
    }
}

fn check_options(rule: &Rule) -> Checked {
    let Some(action) = rule.action else { return refuse("action", "is required: inspect, bypass or block") };
    let for_inspection = [
        ("outputs", rule.outputs.is_some()),
        ("min_tls", rule.min_tls.is_some()),
        ("bad_origin", rule.bad_origin.is_some()),
        ("downgrade_http2", rule.downgrade_http2),
    ];
    for (key, is_set) in for_inspection {
        require(!is_set || action == Verdict::Inspect, key, "is only for action = \"inspect\"")?;
    }
    require(rule.revocation.is_none() || action != Verdict::Block, "revocation", "is not for action = \"block\"")?;
    require(rule.proof || action == Verdict::Bypass, "proof", "is only for action = \"bypass\"")?;
    prose("note", rule.note.as_deref())
}

fn check_test(test: &Test) -> Checked {
    require(test.expect.is_some(), "expect", "is required: inspect, bypass, block or never_decrypted")?;
    text("name", test.name.as_deref(), MAX_TEXT_BYTES)?;
    if test.host.is_empty() {
        return require(test.destination.is_some(), "host", "is required, unless there is a destination");
    }
    let is_host = Host::parse(test.host.as_bytes()).is_some();
    require(is_host, "host", "expected an address or a host name in ASCII (punycode), without wildcards")
}

/// Checks the tables of an array. `check` gets each one's number, from 1.
pub(super) fn each<'a, T>(
    key: &str,
    tables: &'a [T],
    most: usize,
    mut check: impl FnMut(usize, &'a T) -> Checked,
) -> Checked {
    at_most(&[key], tables.len(), most)?;
    tables.iter().enumerate().try_for_each(|(at, table)| within(&[key, &at.to_string()], check(at + 1, table)))
}

pub(super) fn within(section: &[&str], checked: Checked) -> Checked {
    checked.map_err(|mut error| {
        error.setting.splice(..0, section.iter().map(ToString::to_string));
        error
    })
}

pub(super) fn refuse(key: &str, problem: impl ToString) -> Checked {
    Err(ConfigError::new(&[key], problem))
}

pub(super) fn require(holds: bool, key: &str, problem: &str) -> Checked {
    if holds { Ok(()) } else { refuse(key, problem) }
}

/// Each of `settings` is a key, whether it is set, and the kinds that use it.
pub(super) fn only_for_kind<Kind: PartialEq + Serialize>(kind: Kind, settings: &[(&str, bool, &[Kind])]) -> Checked {
    let misplaced = settings.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&kind));
    let Some((key, _, kinds)) = misplaced else { return Ok(()) };
    let kinds: Vec<_> = kinds.iter().map(|kind| serde_json::json!(kind).to_string()).collect();
    refuse(key, format!("is only for kind = {}", kinds.join(" or ")))
}

pub(super) fn all_known(key: &str, names: &[String], known: &HashSet<&str>) -> Checked {
    let Some(name) = names.iter().find(|name| !known.contains(name.as_str())) else { return Ok(()) };
    let start: String = name.chars().take(MAX_NAME_BYTES).collect();
    let mut known = Vec::from_iter(known.iter().copied());
    known.sort_by_cached_key(|other| (strsim::levenshtein(&start.to_lowercase(), &other.to_lowercase()), *other));
    if known.is_empty() {
        return refuse(key, format!("{start:?} is unknown; none is declared"));
    }
    refuse(key, format!("{start:?} is unknown; known, the nearest first: {}", known.join(", ")))
}

pub(super) fn spans(key: &str, spans: &[Span], least: u16, most: u16) -> Checked {
    let fits = spans.iter().all(|span| least <= span.first && span.first <= span.last && span.last <= most);
    if fits { Ok(()) } else { refuse(key, format!("expected numbers from {least} to {most}")) }
}

/// One line.
fn text(key: &str, text: Option<&str>, most: usize) -> Checked {
    match text {
        Some(text) if text.trim().is_empty() || text.len() > most || text.contains(char::is_control) => {
            refuse(key, format!("must be 1 to {most} bytes of printable text"))
        }
        _ => Ok(()),
    }
}

/// Any number of lines.
fn prose(key: &str, text: Option<&str>) -> Checked {
    match text {
        Some(text) if text.len() > MAX_TEXT_BYTES => refuse(key, format!("may be at most {MAX_TEXT_BYTES} bytes")),
        _ => Ok(()),
    }
}

pub(super) fn is_web_url(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, rest)| {
        ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
            && rest.starts_with(|first: char| first.is_alphanumeric() || first == '[')
            && !rest.contains(char::is_whitespace)
    })
}

fn is_ja4(text: &str) -> bool {
    let is_hash = |part: &str| part.len() == 12 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_summary = |part: &str| part.len() == 10 && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    matches!(text.split('_').collect::<Vec<_>>()[..], [a, b, c] if is_summary(a) && is_hash(b) && is_hash(c))
}
