//! The ways in which a new configuration reveals more than the one in force. In doubt, a change is sensitive.

mod balancer;
mod bridge;
mod outputs;
mod protection;
mod routing;
mod skipping;

use std::collections::{HashMap, HashSet};

use margay_model::Config;
use margay_model::config::{List, Rule, Test};
use margay_model::snapshot::Snapshot;
use serde_json::{Value, json};

/// Further findings are only counted.
const MAX_SHOWN: usize = 100;

/// `snapshot` is the compiled new configuration.
pub fn changes(old: &Config, snapshot: &[u8]) -> Result<Vec<String>, String> {
    let new = Snapshot::parse(snapshot).map_err(|error| error.to_string())?;
    let (before, after) = (Side::new(old), Side::new(&new.config));
    let mut found = outputs::widenings(old, &new.config);
    found.extend(routing::widenings(&before, &after));
    found.extend(skipping::weakenings(&before, &after));
    found.extend(bridge::widenings(&old.bridge.tap, &new.config.bridge.tap));
    found.extend(balancer::widenings(old, &new.config));
    found.extend(protection::weakenings(&before, &after, &new));
    found.extend(weakened_tests(&old.tests, &new.config.tests));
    let (was, is) = (&old.parent, &new.config.parent);
    if is.password_file.is_some() && is.password_file == was.password_file && is.proxy != was.proxy {
        found.push("parent.proxy sends the stored password to another proxy".into());
    }
    if found.len() > MAX_SHOWN {
        let more = found.drain(MAX_SHOWN..).count();
        found.push(format!("and {more} more"));
    }
    Ok(found)
}

/// Changes a document that a revert restores, so that no plaintext flows that `undone` had stopped. Returns what was
/// kept off.
pub fn withhold(restored: &mut Value, undone: &Value) -> Vec<String> {
    let mut withheld = outputs::withhold(restored, undone);
    withheld.extend(bridge::withhold(restored, undone));
    withheld.extend(routing::withhold(restored, undone));
    withheld.extend(balancer::withhold(restored, undone));
    withheld
}

/// Strikes from a later release's document each way out for plaintext that is not exactly as in `kept`, since a setting
/// that this release does not know may have turned it off. [`withhold`] then keeps those off.
pub fn strike_changed_outputs(later: &mut Value, kept: &Value) {
    if later["format"] != kept["format"] {
        *later = Value::Null;
    }
    for section in ["outputs", "loops"] {
        let tables = later.get_mut(section).and_then(Value::as_array_mut);
        let is_same = |table: &Value| kept[section].as_array().is_some_and(|known| known.contains(table));
        tables.into_iter().for_each(|tables| tables.retain(is_same));
    }
    for place in ["/mirror", "/bridge/tap"] {
        if let Some(table) = later.pointer_mut(place).filter(|table| kept.pointer(place) != Some(table)) {
            *table = Value::Null;
        }
    }
}

/// One of the two configurations.
struct Side<'a> {
    config: &'a Config,
    /// The enabled ones, in order.
    rules: Vec<Placed<'a>>,
}

struct Placed<'a> {
    rule: &'a Rule,
    position: usize,
    /// Equal for two rules that match the same flows, whatever they are called and do.
    reach: [u8; 32],
}

impl<'a> Side<'a> {
    fn new(config: &'a Config) -> Side<'a> {
        let digest = |value: Value| openssl::sha::sha256(value.to_string().as_bytes());
        let lists: HashMap<_, _> = config.lists.iter().map(|list| (&list.name, digest(json!(content(list))))).collect();
        let place = |(position, rule): (usize, &'a Rule)| {
            let lists: Vec<_> = rule.lists.iter().map(|name| (name, lists.get(name))).collect();
            Placed { rule, position, reach: digest(json!([circumstances(rule), rule.names, lists])) }
        };
        Side { config, rules: config.rules.iter().enumerate().filter(|(_, rule)| rule.enabled).map(place).collect() }
    }
}

impl Placed<'_> {
    fn title(&self) -> String {
        self.rule.name.as_ref().map_or_else(|| format!("rule {}", self.position + 1), |name| format!("rule {name:?}"))
    }
}

/// A rule's conditions, names and lists apart. What is not struck out here counts as a condition.
fn circumstances(rule: &Rule) -> Rule {
    let Rule {
        name, action, names, lists, outputs, min_tls, bad_origin, revocation, downgrade_http2, proof, note, ..
    } = Rule::default();
    let rule = rule.clone();
    Rule { name, action, names, lists, outputs, min_tls, bad_origin, revocation, downgrade_http2, proof, note, ..rule }
}

/// A list without what has no bearing on its matches.
fn content(list: &List) -> List {
    let mut list = List { note: None, protected: None, ..list.clone() };
    list.entries.iter_mut().for_each(|entry| entry.note = None);
    list
}

fn weakened_tests(old: &[Test], new: &[Test]) -> Vec<String> {
    let mut by_host: HashMap<_, Vec<&Test>> = HashMap::new();
    new.iter().for_each(|test| by_host.entry((&test.host, test.port, test.expect)).or_default().push(test));
    let is_kept = |test: &Test| {
        let clients: HashSet<_> = test.clients.iter().collect();
        by_host.get(&(&test.host, test.port, test.expect)).into_iter().flatten().any(|other| {
            let is_covered = |network: &&ipnet::IpNet| other.clients.iter().any(|wider| wider.contains(*network));
            (other.destination.is_none() || other.destination == test.destination)
                && (other.clients.is_empty() || (!clients.is_empty() && clients.iter().all(is_covered)))
        })
    };
    let lost = old.iter().zip(1..).filter(|(test, _)| !is_kept(test));
    let name = |test: &Test, number: usize| test.name.as_ref().map_or(number.to_string(), |name| format!("{name:?}"));
    lost.map(|(test, number)| format!("stored test {} is removed or weakened", name(test, number))).collect()
}
