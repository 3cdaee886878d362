//! Rules whose `outputs` take flows past an IPS.

use std::collections::HashMap;

use margay_model::config::{Loop, Verdict};

use super::{Placed, Side};

/// Of the loops that run before and after. Turning one on or off is a finding of its own.
pub(super) fn weakenings(old: &Side, new: &Side) -> Vec<String> {
    let mut found = Vec::new();
    for ips in new.config.loops.iter().filter(|ips| ips.enabled) {
        let Some(before) = old.config.loops.iter().find(|it| it.enabled && it.name == ips.name) else { continue };
        let (old_stage, new_stage) = (stage(old, before), stage(new, ips));
        let skippers = new_skippers(old, &old_stage, new, &new_stage);
        found.extend(skippers.map(|it| format!("{} lets more flows skip the IPS of loop {}", it.title(), ips.name)));
    }
    found
}

/// The names by which a rule sends its flows through this loop, or through another of its group.
fn stage<'a>(side: &Side<'a>, ips: &'a Loop) -> Vec<&'a String> {
    let members = side.config.loops.iter().filter(|it| it.enabled && it.group.is_some() && it.group == ips.group);
    members.map(|it| &it.name).chain([&ips.name]).chain(&ips.group).collect()
}

/// None for a rule that does not inspect.
fn skips(it: &Placed, stage: &[&String]) -> Option<bool> {
    let omits = |names: &Vec<String>| !names.iter().any(|name| stage.contains(&name));
    (it.rule.action == Some(Verdict::Inspect)).then(|| it.rule.outputs.as_ref().is_some_and(omits))
}

/// A rule that skips is known if it skipped before, and each rule that took flows through the IPS ahead of it still
/// takes them first.
fn new_skippers<'a>(
    old: &Side,
    old_stage: &[&String],
    new: &'a Side<'a>,
    new_stage: &[&String],
) -> impl Iterator<Item = &'a Placed<'a>> {
    let places: HashMap<_, _> = new.rules.iter().rev().map(|it| (it.reach, it.position)).collect();
    // For each old skipper, the last new place of those rules.
    let (mut known, mut last) = (HashMap::new(), None);
    for it in &old.rules {
        match skips(it, old_stage) {
            Some(true) => _ = known.entry(it.reach).or_insert(last),
            Some(false) => last = last.max(Some(places.get(&it.reach).copied().unwrap_or(usize::MAX))),
            None => {}
        }
    }
    let is_known = move |it: &Placed| known.get(&it.reach).is_some_and(|last| *last < Some(it.position));
    new.rules.iter().filter(move |it| skips(it, new_stage) == Some(true) && !is_known(it))
}
