//! Where the plaintext of virtual servers goes, and how they verify clients and backends.

use margay_model::Config;
use margay_model::config::{ClientCertificates, ServerKind, VirtualServer};
use serde_json::Value;

use super::outputs::those_that_hold;
use super::routing::{fed_by, outputs_with_groups, switched_on};

pub(super) fn widenings(old: &Config, new: &Config) -> Vec<String> {
    let mut found = Vec::new();
    for server in new.virtual_servers.iter().filter(|server| server.enabled) {
        let mut findings = Vec::from_iter(new_outputs(old, new, server));
        // Neither a new name nor a spell of being off hides what a server was.
        for before in old.virtual_servers.iter().filter(|it| it.name == server.name || is_same_place(it, server)) {
            findings.extend(skipped_loops((old, before), (new, server)));
            findings.extend(weakenings((old, before), (new, server)));
        }
        found.extend(findings.into_iter().map(|what| format!("virtual server {} {what}", server.name)));
    }
    found
}

/// Keeps a revert from giving a virtual server an output that `undone` had taken from it.
pub(super) fn withhold(restored: &mut Value, undone: &Value) -> Vec<String> {
    let (restored_outputs, undone_outputs) = (outputs_with_groups(restored), outputs_with_groups(undone));
    let loops: Vec<_> = restored["loops"].as_array().into_iter().flatten().map(|it| it["name"].clone()).collect();
    let mut withheld = Vec::new();
    let servers = restored.get_mut("virtual_servers").and_then(Value::as_array_mut).into_iter().flatten();
    for server in servers.filter(|server| server["outputs"].is_array()) {
        let mut later = undone["virtual_servers"].as_array().into_iter().flatten();
        let Some(later) = later.find(|it| it["name"] == server["name"]) else { continue };
        let allowed = if later["outputs"].is_array() { fed_by(later, &undone_outputs) } else { Vec::new() };
        let (kept, lost): (Vec<_>, Vec<_>) =
            fed_by(server, &restored_outputs).into_iter().partition(|output| allowed.contains(output));
        if !lost.is_empty() {
            let cost = if lost.iter().any(|it| loops.contains(it)) { ", so its flows may skip an IPS" } else { "" };
            server["outputs"] = kept.into_iter().cloned().collect();
            let name = server["name"].as_str().unwrap_or_default();
            withheld.push(format!("the outputs that virtual server {name} had turned off stay off{cost}"));
        }
    }
    withheld
}

/// A server with another address or pool carries other traffic, so all its outputs are new.
fn new_outputs(old: &Config, new: &Config, server: &VirtualServer) -> Option<String> {
    let before = old.serving(ServerKind::Tls).find(|it| it.listen == server.listen && it.pool == server.pool);
    let was_fed = |output| switched_on(old).any(|it| it == output) && before.is_some_and(|it| feeds(old, it, output));
    let outputs = Vec::from_iter(switched_on(new).filter(|&output| feeds(new, server, output) && !was_fed(output)));
    let plural = if outputs.len() == 1 { "" } else { "s" };
    (!outputs.is_empty()).then(|| format!("sends plaintext to the output{plural} {}", outputs.join(", ")))
}

type Version<'a> = (&'a Config, &'a VirtualServer);

/// Of the loops that run before and after. Turning one off is a finding of its own.
fn skipped_loops((old, before): Version, (new, after): Version) -> Vec<String> {
    let crosses = |config: &Config, server, name: &str| {
        let ips = config.loops.iter().find(|it| it.enabled && it.name == name)?;
        let mut stage =
            config.loops.iter().filter(|it| it.name == name || (it.group.is_some() && it.group == ips.group));
        Some(stage.any(|it| it.enabled && feeds(config, server, &it.name)))
    };
    let is_skipped = |name: &str| crosses(old, before, name) == Some(true) && crosses(new, after, name) == Some(false);
    let skipped = new.loops.iter().filter(|ips| is_skipped(&ips.name));
    skipped.map(|ips| format!("lets its flows skip the IPS of loop {}", ips.name)).collect()
}

fn weakenings((old, before): Version, (new, after): Version) -> impl Iterator<Item = String> {
    use ClientCertificates::Required;
    let trust = |config: &Config, server| {
        let pool = config.pool_of(server)?;
        Some(pool.tls.then(|| (pool.tls_ca.clone(), pool.tls_name.clone())))
    };
    let (was, is) = (trust(old, before).flatten(), trust(new, after));
    let has_other_roots =
        before.client_ca.is_some() && after.client_ca.is_some() && before.client_ca != after.client_ca;
    those_that_hold([
        (was.is_some() && is == Some(None), "no longer encrypts what it sends to its backends".into()),
        (was.zip(is.flatten()).is_some_and(|(was, is)| was != is), "trusts other backends".into()),
        (
            before.client_certificates == Required && after.client_certificates != Required,
            "no longer requires a client certificate".into(),
        ),
        (has_other_roots, "trusts other clients".into()),
    ])
}

fn is_same_place(one: &VirtualServer, other: &VirtualServer) -> bool {
    one.enabled && (one.listen, &one.port, one.vlan) == (other.listen, &other.port, other.vlan)
}

fn feeds(config: &Config, server: &VirtualServer, output: &str) -> bool {
    let outputs = config.outputs.iter().map(|it| (&it.name, &it.group));
    let mut declared = outputs.chain(config.loops.iter().map(|it| (&it.name, &it.group)));
    let group = declared.find(|(name, _)| *name == output).and_then(|(_, group)| group.as_ref());
    server.outputs.iter().any(|name| name == output || Some(name) == group)
}
