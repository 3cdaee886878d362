//! The state and the totals of outputs and loops, from the workers' reports, and their test flows.

use std::collections::BTreeMap;

use margay_model::config::{MAX_LOOPS, MAX_OUTPUTS, PCAP_OUTPUT};
use margay_model::message::control::ToWorker;
use margay_model::message::monitor::OutputReport;
use margay_model::message::supervisor::Role;
use margay_model::{AlarmKind, Config, Now};
use serde::Serialize;
use serde_json::{Value, json};

use super::Control;
use super::queries::Question;
use super::request::success;
use super::socket::ClientId;
use crate::log;

/// A worker may tell of the next configuration's outputs a moment before it is in force here.
const MAX_TALLIES: usize = 2 * (MAX_OUTPUTS + MAX_LOOPS + 2);
const MAX_DETAIL_CHARACTERS: usize = 300;
const LOOP: &str = "loop";

#[derive(Default)]
pub struct Tallies {
    by_name: BTreeMap<String, Tally>,
    /// Why PCAP-over-IP outputs have no reader, which only the recorder knows.
    stream_faults: BTreeMap<String, String>,
}

#[derive(Clone, Default, Serialize)]
struct Tally {
    flows: u64,
    bytes: u64,
    lost_bytes: u64,
    dropped_flows: u64,
    round_trip_micros: Option<u64>,
    /// Why, for each worker that has it down.
    #[serde(skip)]
    down: BTreeMap<u16, String>,
}

/// An output or a loop, as the configuration has it.
struct Declared<'a> {
    name: &'a str,
    kind: &'static str,
    group: Option<&'a str>,
    enabled: bool,
}

impl Tallies {
    pub fn note(&mut self, worker: u16, report: OutputReport) {
        if self.by_name.len() >= MAX_TALLIES && !self.by_name.contains_key(&report.name) {
            return;
        }
        let tally = self.by_name.entry(report.name).or_default();
        tally.flows = tally.flows.saturating_add(report.flows);
        tally.bytes = tally.bytes.saturating_add(report.bytes);
        tally.lost_bytes = tally.lost_bytes.saturating_add(report.lost_bytes);
        tally.dropped_flows = tally.dropped_flows.saturating_add(report.dropped_flows);
        tally.round_trip_micros = report.round_trip_micros.or(tally.round_trip_micros);
        match report.down {
            Some(why) => tally.down.insert(worker, why.chars().take(MAX_DETAIL_CHARACTERS).collect()),
            None => tally.down.remove(&worker),
        };
    }

    pub fn note_stream_faults(&mut self, faults: Vec<(String, String)>) {
        let shorten = |(name, why): (String, String)| (name, why.chars().take(MAX_DETAIL_CHARACTERS).collect());
        self.stream_faults = faults.into_iter().take(MAX_OUTPUTS).map(shorten).collect();
    }

    /// Forgets what was removed, and why something that is now off was down.
    pub fn follow(&mut self, config: &Config) {
        self.by_name.retain(|name, tally| {
            let found = declared(config).find(|it| it.name == name);
            tally.down.retain(|_, _| found.as_ref().is_some_and(|it| it.enabled));
            found.is_some()
        });
    }

    pub fn keep_workers(&mut self, is_kept: impl Fn(u16) -> bool) {
        self.by_name.values_mut().for_each(|tally| tally.down.retain(|&worker, _| is_kept(worker)));
    }

    fn why_down(&self, output: &Declared) -> Option<&str> {
        let why = self.by_name.get(output.name).filter(|_| output.enabled)?.down.values().next()?;
        Some(self.stream_faults.get(output.name).unwrap_or(why))
    }

    fn describe(&self, output: &Declared) -> Value {
        let detail = self.why_down(output);
        let mut tally = self.by_name.get(output.name).cloned().unwrap_or_default();
        let state = match (output.enabled, detail) {
            (false, _) => "off",
            (true, Some(_)) => "down",
            (true, None) => "up",
        };
        tally.round_trip_micros.take_if(|_| state != "up");
        let mut row = json!(tally);
        (row["name"], row["kind"], row["group"]) = (json!(output.name), json!(output.kind), json!(output.group));
        (row["state"], row["detail"]) = (json!(state), json!(detail));
        row
    }

    fn alarm_detail(&self, config: &Config, wanted: AlarmKind) -> Option<String> {
        let complaints = declared(config).filter_map(|output| {
            let why = self.why_down(&output)?;
            let (kind, title) = match output.kind {
                LOOP => (AlarmKind::IpsDown, "loop"),
                _ => (AlarmKind::OutputDown, "output"),
            };
            (kind == wanted).then(|| format!("{title} {}: {why}", output.name))
        });
        complaints.reduce(|all, next| format!("{all}; {next}"))
    }
}

impl Control<'_> {
    pub(super) fn list_outputs(&self) -> Value {
        let outputs = self.revision.iter().flat_map(|revision| declared(&revision.config));
        success(json!({"outputs": Vec::from_iter(outputs.map(|output| self.outputs.describe(&output)))}))
    }

    pub(super) fn watch_outputs(&mut self, now: Now) {
        let Some(revision) = &self.revision else { return };
        self.outputs.keep_workers(|worker| self.peers.has_worker(worker));
        for kind in [AlarmKind::OutputDown, AlarmKind::IpsDown] {
            self.alarms.hold(kind, self.outputs.alarm_detail(&revision.config, kind), now).into_iter().for_each(log);
        }
    }

    /// One worker sends the flow, so that the sensor sees it once.
    pub(super) fn test_output(&mut self, client: ClientId, name: String) -> Result<(), String> {
        let config = &self.revision.as_ref().ok_or("no configuration is in force")?.config;
        match declared(config).find(|output| output.name == name) {
            Some(output) if output.enabled => {}
            Some(_) => return Err(format!("{name} is switched off")),
            None => return Err(unknown(config, &name)),
        }
        let serving = self.status.roles.iter().filter(|role| role.role == Role::Worker && role.ready);
        let worker = serving.map(|role| role.index).find(|&index| self.peers.has_worker(index));
        let worker = worker.ok_or("no worker is serving")?;
        let mut random = [0; 8];
        openssl::rand::rand_bytes(&mut random).map_err(|error| error.to_string())?;
        let marker = format!("margay-test-{}", hex::encode(random));
        let question = Question::TestOutput { marker: marker.clone(), result: None };
        let request = self.queries.open(vec![client], vec![worker], question);
        self.peers.tell_worker(worker, &ToWorker::TestOutput { request, name, marker }, Vec::new());
        Ok(())
    }
}

fn declared(config: &Config) -> impl Iterator<Item = Declared<'_>> {
    let file =
        config.mirror.pcap.iter().map(|_| Declared { name: PCAP_OUTPUT, kind: "file", group: None, enabled: true });
    let outputs = config.outputs.iter().map(|it| (&it.name, it.kind.name(), &it.group, it.enabled));
    let loops = config.loops.iter().map(|it| (&it.name, LOOP, &it.group, it.enabled));
    file.chain(outputs.chain(loops).map(|(name, kind, group, enabled)| Declared {
        name,
        kind,
        group: group.as_deref(),
        enabled,
    }))
}

fn unknown(config: &Config, name: &str) -> String {
    let members: Vec<_> = declared(config).filter(|it| it.group == Some(name)).map(|it| it.name).collect();
    if members.is_empty() {
        format!("no output or loop is named {:?}", String::from_iter(name.chars().take(MAX_DETAIL_CHARACTERS)))
    } else {
        format!("{name} is a group; test one of its members: {}", members.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_is_down_until_the_last_worker_has_it_back() {
        let config = Config::parse(b"outputs = [{name = 'ids', port = 'a'}]").unwrap();
        let report = |down: Option<&str>| OutputReport {
            name: "ids".into(),
            down: down.map(Into::into),
            bytes: 5,
            ..Default::default()
        };
        let mut tallies = Tallies::default();
        for (worker, down) in [(0, Some("no link")), (1, Some("no link")), (0, None)] {
            tallies.note(worker, report(down));
        }
        assert_eq!(tallies.alarm_detail(&config, AlarmKind::OutputDown).unwrap(), "output ids: no link");
        assert_eq!(tallies.alarm_detail(&config, AlarmKind::IpsDown), None);
        tallies.keep_workers(|worker| worker == 0);
        let row = tallies.describe(&declared(&config).next().unwrap());
        assert_eq!((&row["state"], &row["bytes"]), (&json!("up"), &json!(15)));
    }
}
