//! Which rules feed which outputs and loops.

use std::collections::{BTreeMap, HashMap, HashSet};

use margay_model::Config;
use margay_model::config::{CAPTURE_OUTPUT, PCAP_OUTPUT, Verdict};
use serde_json::Value;

use super::{Placed, Side};

/// A rule that names an output anew, and a rule that kept flows from one and no longer does. An output that is off
/// gets nothing, so the rules that name it are listed when it is turned on.
pub(super) fn widenings(old: &Side, new: &Side) -> Vec<String> {
    let mut found: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for output in switched_on(new.config) {
        let was_on = switched_on(old.config).any(|it| it == output);
        let (old, new) = (Feeding::new(old, output), Feeding::new(new, output));
        let named = new_feeders(was_on.then_some(&old), &new).map(|it| (it, "sends plaintext to"));
        let lapsed = lapsed_keepers(&old, &new).map(|it| (it, "may no longer keep its flows from"));
        for (it, what) in named.chain(lapsed) {
            found.entry((it.position, it.title(), what)).or_default().push(output);
        }
    }
    let describe = |((_, title, what), outputs): (_, Vec<&str>)| {
        format!("{title} {what} the output{} {}", if outputs.len() == 1 { "" } else { "s" }, outputs.join(", "))
    };
    found.into_iter().map(describe).collect()
}

/// Keeps a revert from giving a rule an output that `undone` had taken from it.
pub(super) fn withhold(restored: &mut Value, undone: &Value) -> Vec<String> {
    // A rule without a name is known by all else that it says.
    let identity = |rule: &Value| match rule.as_object() {
        Some(rule) if !rule.contains_key("name") => {
            Value::from_iter(rule.clone().into_iter().filter(|(key, _)| key != "outputs")).to_string()
        }
        _ => rule["name"].to_string(),
    };
    let rules = undone["rules"].as_array().into_iter().flatten();
    let chosen: HashMap<_, _> =
        rules.filter(|rule| rule["outputs"].is_array()).map(|rule| (identity(rule), rule)).collect();
    let (restored_outputs, undone_outputs) = (outputs_with_groups(restored), outputs_with_groups(undone));
    let loops: Vec<_> = restored["loops"].as_array().into_iter().flatten().map(|it| it["name"].clone()).collect();
    let mut withheld = Vec::new();
    let rules = restored.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten();
    for (rule, number) in rules.zip(1..).filter(|(rule, _)| rule["action"] == "inspect") {
        let Some(later) = chosen.get(&identity(rule)) else { continue };
        let (wanted, allowed) = (fed_by(rule, &restored_outputs), fed_by(later, &undone_outputs));
        if !wanted.iter().all(|output| allowed.contains(output)) {
            let loses_loop = wanted.iter().any(|output| loops.contains(output) && !allowed.contains(output));
            let cost = if loses_loop { ", so its flows may skip an IPS" } else { "" };
            rule["outputs"] = wanted.into_iter().filter(|output| allowed.contains(output)).cloned().collect();
            withheld.push(format!("the outputs that rule {number} had turned off stay off{cost}"));
        }
    }
    withheld
}

pub(super) fn outputs_with_groups(document: &Value) -> Vec<(Value, Value)> {
    let tables = ["outputs", "loops"].into_iter().filter_map(|section| document[section].as_array()).flatten();
    let built_in = [PCAP_OUTPUT, CAPTURE_OUTPUT].map(|name| (name.into(), Value::Null));
    built_in.into_iter().chain(tables.map(|table| (table["name"].clone(), table["group"].clone()))).collect()
}

pub(super) fn fed_by<'a>(rule: &Value, outputs: &'a [(Value, Value)]) -> Vec<&'a Value> {
    let is_fed = |name, group| rule["outputs"].as_array().is_none_or(|all| all.contains(name) || all.contains(group));
    outputs.iter().filter(|(name, group)| is_fed(name, group)).map(|(name, _)| name).collect()
}

/// One configuration's rules, as one output sees them.
struct Feeding<'a> {
    rules: &'a [Placed<'a>],
    /// For each of them.
    feeds: Vec<bool>,
    /// For each reach, the place of its first rule; later ones never match.
    places: HashMap<[u8; 32], usize>,
}

impl<'a> Feeding<'a> {
    fn new(side: &'a Side<'a>, output: &str) -> Feeding<'a> {
        let outputs = side.config.outputs.iter().map(|it| (&it.name, &it.group));
        let mut declared = outputs.chain(side.config.loops.iter().map(|it| (&it.name, &it.group)));
        let group = declared.find(|(name, _)| *name == output).and_then(|(_, group)| group.as_ref());
        let names_it = |names: &Vec<String>| names.iter().any(|name| name == output || Some(name) == group);
        let feeds = |it: &Placed| inspects(it) && it.rule.outputs.as_ref().is_none_or(names_it);
        Feeding {
            rules: &side.rules,
            feeds: side.rules.iter().map(feeds).collect(),
            places: side.rules.iter().enumerate().rev().map(|(at, it)| (it.reach, at)).collect(),
        }
    }

    fn feeders(&self) -> impl Iterator<Item = &'a Placed<'a>> {
        self.rules.iter().zip(&self.feeds).filter_map(|(it, feeds)| feeds.then_some(it))
    }
}

fn inspects(it: &Placed) -> bool {
    it.rule.action == Some(Verdict::Inspect)
}

pub(super) fn switched_on(config: &Config) -> impl Iterator<Item = &str> {
    let outputs = config.outputs.iter().filter(|it| it.enabled).map(|it| it.name.as_str());
    let loops = config.loops.iter().filter(|it| it.enabled).map(|it| it.name.as_str());
    config.mirror.pcap.iter().map(|_| PCAP_OUTPUT).chain([CAPTURE_OUTPUT]).chain(outputs).chain(loops)
}

fn new_feeders<'a>(old: Option<&Feeding<'a>>, new: &Feeding<'a>) -> impl Iterator<Item = &'a Placed<'a>> {
    let fed: HashSet<_> = old.into_iter().flat_map(Feeding::feeders).map(|it| it.reach).collect();
    new.feeders().filter(move |it| it.rule.outputs.is_some() && !fed.contains(&it.reach))
}

/// A keeper holds while it is there, and every feeder that is now ahead of it was ahead of it before.
fn lapsed_keepers<'a>(old: &Feeding<'a>, new: &Feeding<'a>) -> impl Iterator<Item = &'a Placed<'a>> {
    // Up to each new place, the last old place of a feeder.
    let (mut last_feeders, mut last) = (Vec::new(), None);
    for (it, feeds) in new.rules.iter().zip(&new.feeds) {
        let old_place = old.places.get(&it.reach).copied().filter(|&at| old.feeds[at]).unwrap_or(usize::MAX);
        last = last.max(feeds.then_some(old_place));
        last_feeders.push(last);
    }
    let holds =
        move |old_place, it: &Placed| new.places.get(&it.reach).is_some_and(|&at| last_feeders[at] < Some(old_place));
    let keepers = old.rules.iter().enumerate().filter(|&(at, it)| inspects(it) && !old.feeds[at]);
    keepers.filter(move |&(at, it)| !holds(at, it)).map(|(_, it)| it)
}
