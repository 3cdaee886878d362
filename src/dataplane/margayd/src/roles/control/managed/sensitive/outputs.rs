//! Where plaintext goes: the rotating file, the outputs and the loops.

use std::path::Path;

use margay_model::Config;
use margay_model::config::{Loop, Mirror, OnFailure, Output, OutputType, output_name};
use serde::Deserialize;
use serde_json::Value;

pub(super) fn widenings(old: &Config, new: &Config) -> Vec<String> {
    let mut found = mirror_widenings(&old.mirror, &new.mirror);
    for output in new.outputs.iter().filter(|output| output.enabled) {
        let before = old.outputs.iter().find(|it| it.enabled && it.name == output.name);
        found.extend(output_widenings(before, output).map(|what| format!("output {} {what}", output.name)));
    }
    for ips in new.loops.iter().filter(|ips| ips.enabled) {
        found.extend(loop_widenings(running(old, &ips.name), ips).map(|what| format!("loop {} {what}", ips.name)));
    }
    let stopped = old.loops.iter().filter(|ips| ips.enabled && running(new, &ips.name).is_none());
    found.extend(stopped.map(|ips| format!("loop {} is turned off, so flows no longer cross its IPS", ips.name)));
    found
}

/// Changes a document that a revert restores, so that it turns on nothing that `undone` has off.
pub(super) fn withhold(restored: &mut Value, undone: &Value) -> Vec<String> {
    let mut withheld = Vec::from_iter(withhold_mirror(restored, undone));
    let is_on = |table: &Value| table["enabled"] != false;
    let is_waived = |table: &Value| Output::deserialize(table).is_ok_and(|output| output.needs_waiver());
    for (section, title, cost) in [("outputs", "output", ""), ("loops", "loop", ", so flows do not cross its IPS")] {
        let tables = restored.get_mut(section).and_then(Value::as_array_mut).into_iter().flatten();
        for table in tables.filter(|table| table.is_object() && is_on(table)) {
            let later = undone[section].as_array().into_iter().flatten().find(|it| it["name"] == table["name"]);
            let fate = match later.filter(|later| is_on(later)) {
                None => "stays off",
                Some(later) if is_waived(table) && !is_waived(later) => "is off, since its waiver had been withdrawn",
                Some(_) => continue,
            };
            table["enabled"] = false.into();
            withheld.push(format!("{title} {} {fate}{cost}", table["name"].as_str().unwrap_or_default()));
        }
    }
    withheld
}

fn running<'a>(config: &'a Config, name: &str) -> Option<&'a Loop> {
    config.loops.iter().find(|ips| ips.enabled && ips.name == name)
}

fn mirror_widenings(old: &Mirror, new: &Mirror) -> Vec<String> {
    let Some(path) = &new.pcap else { return Vec::new() };
    let Some(old_path) = &old.pcap else { return vec!["mirror.pcap turns the plaintext mirror on".into()] };
    those_that_hold([
        (path != old_path, format!("mirror.pcap moves the plaintext mirror to {}", path.display())),
        (new.disk_mib > old.disk_mib, "mirror.disk_mib keeps more plaintext".into()),
        (is_raised(old.flow_bytes, new.flow_bytes), "mirror.flow_bytes keeps more of each flow".into()),
    ])
    .collect()
}

fn output_widenings(old: Option<&Output>, new: &Output) -> impl Iterator<Item = String> {
    let is_moved = old.is_none_or(|old| destination(old) != destination(new));
    let stayed = |changed: &dyn Fn(&Output) -> bool| !is_moved && old.is_some_and(changed);
    let admits_more = |old: &Output| {
        old.clients != new.clients
            && (new.clients.is_empty()
                || !new.clients.iter().all(|new| old.clients.iter().any(|old| old.contains(new))))
    };
    let trusts_others = |old: &Output| (&old.tls_ca, &old.tls_name) != (&new.tls_ca, &new.tls_name);
    let is_waived = new.needs_waiver() && !stayed(&Output::needs_waiver);
    those_that_hold([
        (is_moved, format!("sends plaintext {}", destination(new))),
        (is_waived, "waives TLS (allow_plaintext), so plaintext crosses the network unencrypted".into()),
        (stayed(&|old| old.tls && !new.tls && !is_waived), "no longer uses TLS".into()),
        (stayed(&|old| old.tls && new.tls && trusts_others(old)), "trusts other readers".into()),
        (stayed(&admits_more), "serves more readers".into()),
        (stayed(&|old| old.hardware_address != new.hardware_address), "is tied to another hardware address".into()),
        (
            stayed(&|old| old.group.is_some() && old.group != new.group),
            "leaves its group, and may get more flows".into(),
        ),
        (stayed(&|old| is_raised(old.flow_bytes, new.flow_bytes)), "gets more of each flow".into()),
    ])
}

fn loop_widenings(old: Option<&Loop>, new: &Loop) -> impl Iterator<Item = String> {
    let fails_open = |ips: &Loop| ips.on_failure == OnFailure::Open;
    those_that_hold([
        (
            old.is_none_or(|old| (old.ports(), old.vlan) != (new.ports(), new.vlan)),
            format!("sends plaintext out of the ports {} and {}{}", new.inside, new.outside, tag(new.vlan)),
        ),
        (
            fails_open(new) && !old.is_some_and(fails_open),
            "fails open, so flows skip its IPS while that is dead".into(),
        ),
        (
            new.group.is_some() && old.is_some_and(|old| old.group != new.group),
            "joins a group, so some flows may no longer cross its IPS".into(),
        ),
    ])
}

/// All that decides who receives the frames.
fn destination(output: &Output) -> String {
    let place = match (&output.port, output.address, output.listen) {
        (Some(port), ..) => format!("out of the port {port}"),
        (_, Some(address), _) if output.kind == OutputType::Vxlan => format!("to {address} in VXLAN {}", output.vni),
        (_, Some(address), _) => format!("to {address} as PCAP-over-IP"),
        (_, _, Some(address)) => format!("to the readers of {address}"),
        (None, None, None) => "nowhere".into(),
    };
    place + &tag(output.vlan)
}

fn tag(vlan: Option<u16>) -> String {
    vlan.map(|vlan| format!(", on VLAN {vlan}")).unwrap_or_default()
}

fn is_raised(old_cap: Option<u64>, new_cap: Option<u64>) -> bool {
    new_cap.unwrap_or(u64::MAX) > old_cap.unwrap_or(u64::MAX)
}

pub(super) fn those_that_hold<const COUNT: usize>(findings: [(bool, String); COUNT]) -> impl Iterator<Item = String> {
    findings.into_iter().filter_map(|(holds, finding)| holds.then_some(finding))
}

fn withhold_mirror(restored: &mut Value, undone: &Value) -> Option<String> {
    let is_for_api = |path: &str| output_name(Path::new(path)).is_some();
    let was_for_api = is_for_api(restored["mirror"]["pcap"].as_str()?);
    match undone["mirror"]["pcap"].as_str() {
        None => restored["mirror"].as_object_mut()?.remove("pcap").map(|_| "mirror.pcap stays off".into()),
        Some(path) if was_for_api && !is_for_api(path) => {
            restored["mirror"]["pcap"] = path.into();
            Some("mirror.pcap stays out of the API's reach".into())
        }
        Some(_) => None,
    }
}
