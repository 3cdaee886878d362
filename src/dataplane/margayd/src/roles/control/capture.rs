//! The on-demand capture: the supervisor makes its file, the recorder fills it, and the workers choose the flows.

use std::ops::RangeInclusive;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use margay_model::Now;
use margay_model::config::Entry;
use margay_model::message::control::{ToService, ToWorker};
use margay_model::message::monitor::CaptureFilter;
use margay_model::message::recorder::{CaptureEnd, CaptureOrder, CaptureProgress, MAX_CAPTURE_BYTES, capture_file};
use margay_model::message::supervisor::{FromControl, FromRole};
use margay_model::time::rfc3339;
use margay_policy::list;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Control;
use super::errands::Opened;
use super::request::{refusal, success};
use super::socket::ClientId;
use crate::log;

const BYTES: RangeInclusive<u64> = 4096..=MAX_CAPTURE_BYTES;
const SECONDS: RangeInclusive<u32> = 1..=3600;
const MAX_TERMS: usize = 256;
/// How long after its time is up a capture is given up, if the recorder has not ended it.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    filter: CaptureFilter,
    max_bytes: u64,
    seconds: u32,
}

#[derive(Default)]
pub struct Captures {
    /// Waits for its file.
    starting: Option<(ClientId, Capture, Receiver<Opened>)>,
    latest: Option<Capture>,
    /// Who waits for the file to be complete.
    stoppers: Vec<ClientId>,
}

struct Capture {
    asked: Start,
    progress: CaptureProgress,
    give_up_at: Instant,
    is_stopping: bool,
}

impl Default for Start {
    fn default() -> Start {
        Start { filter: CaptureFilter::default(), max_bytes: 100 << 20, seconds: 60 }
    }
}

impl Captures {
    /// What a worker should capture now.
    pub fn filter(&self) -> Option<CaptureFilter> {
        self.running().filter(|capture| !capture.is_stopping).map(|capture| capture.asked.filter.clone())
    }

    pub fn status(&self) -> Value {
        json!({"capture": self.latest.as_ref().map(Capture::describe)})
    }

    fn running(&self) -> Option<&Capture> {
        self.latest.as_ref().filter(|capture| capture.progress.end.is_none())
    }
}

impl Control<'_> {
    /// Returns the reply if it is a refusal.
    pub(super) fn start_capture(&mut self, client: ClientId, asked: Start) -> Option<Value> {
        if let Err(why) = asked.check() {
            return Some(refused("invalid", why));
        }
        if self.captures.starting.is_some() || self.captures.running().is_some() {
            return Some(refused("busy", "a capture is running; stop it first".into()));
        }
        let now = Now::read();
        let capture = Capture {
            progress: CaptureProgress { id: now.unix_micros.unsigned_abs(), bytes: 0, end: None },
            give_up_at: now.instant + Duration::from_secs(asked.seconds.into()) + GRACE,
            is_stopping: false,
            asked,
        };
        let (opener, file) = mpsc::channel();
        self.parent.send(&FromRole::Control(FromControl::CreateCapture(capture.order())));
        self.openers.push_back(opener);
        self.captures.starting = Some((client, capture, file));
        None
    }

    /// Returns the reply if nothing has to be waited for.
    pub(super) fn stop_capture(&mut self, client: ClientId) -> Option<Value> {
        let Some(capture) = self.captures.latest.as_mut().filter(|capture| capture.progress.end.is_none()) else {
            return Some(success(self.captures.status()));
        };
        capture.is_stopping = true;
        capture.give_up_at = capture.give_up_at.min(Instant::now() + GRACE);
        self.captures.stoppers.push(client);
        self.peers.tell_workers(&ToWorker::Capture(None));
        self.peers.tell_recorder(&ToService::StopCapture);
        None
    }

    pub(super) fn capture_progressed(&mut self, progress: CaptureProgress) {
        let is_meant = |capture: &&mut Capture| capture.progress.id == progress.id && capture.progress.end.is_none();
        let Some(capture) = self.captures.latest.as_mut().filter(is_meant) else { return };
        capture.progress = progress;
        if capture.progress.end.is_some() {
            log(format_args!("{} is complete", capture_file(capture.progress.id)));
            self.peers.tell_workers(&ToWorker::Capture(None));
            let reply = success(self.captures.status());
            self.captures.stoppers.drain(..).for_each(|client| self.socket.reply(client, &reply));
        }
    }

    pub(super) fn fail_capture(&mut self, why: &str) {
        if let Some(capture) = self.captures.running() {
            let progress = CaptureProgress { end: Some(CaptureEnd::Failed(why.into())), ..capture.progress.clone() };
            self.peers.tell_recorder(&ToService::StopCapture);
            self.capture_progressed(progress);
        }
    }

    pub(super) fn tend_capture(&mut self, now: Instant) {
        if self.captures.running().is_some_and(|capture| now >= capture.give_up_at) {
            self.fail_capture("the recorder does not answer");
        }
        let Some(opened) = self.captures.starting.as_ref().and_then(|(_, _, file)| file.try_recv().ok()) else {
            return;
        };
        let Some((client, capture, _)) = self.captures.starting.take() else { return };
        let started = opened.and_then(|file| {
            let is_sent = self.peers.tell_recorder_with(&ToService::StartCapture(capture.order()), file);
            is_sent.then_some(()).ok_or_else(|| "the recorder is restarting; try again".into())
        });
        if let Err(why) = started {
            return self.socket.reply(client, &refused("unavailable", why));
        }
        log(format_args!("capturing plaintext to {}", capture_file(capture.progress.id)));
        self.captures.latest = Some(capture);
        // The recorder first: it drops what comes for a capture that it does not know.
        self.peers.flush();
        self.peers.tell_workers(&ToWorker::Capture(self.captures.filter()));
        self.reply_once_followed(vec![client], self.captures.status());
    }
}

impl Start {
    fn check(&self) -> Result<(), String> {
        let CaptureFilter { clients, destinations, ports, names } = &self.filter;
        if !BYTES.contains(&self.max_bytes) {
            return Err(format!("max_bytes: expected {} to {}", BYTES.start(), BYTES.end()));
        }
        if !SECONDS.contains(&self.seconds) {
            return Err(format!("seconds: expected {} to {}", SECONDS.start(), SECONDS.end()));
        }
        if [clients.len(), destinations.len(), ports.len(), names.len()].iter().any(|&count| count > MAX_TERMS) {
            return Err(format!("filter: each list may have at most {MAX_TERMS} entries"));
        }
        if ports.contains(&0) {
            return Err("filter.ports: expected 1 to 65535".into());
        }
        if names.iter().any(|name| name.trim().is_empty()) {
            return Err("filter.names: a name is empty".into());
        }
        let entries = Vec::from_iter(names.iter().map(|name| Entry { pattern: name.clone(), ..Entry::default() }));
        match list::compile_entries(&entries, false).1.problems.first() {
            Some(problem) => Err(format!("filter.names: {}: {}", problem.text, problem.why)),
            None => Ok(()),
        }
    }
}

impl Capture {
    fn order(&self) -> CaptureOrder {
        CaptureOrder { id: self.progress.id, max_bytes: self.asked.max_bytes, seconds: self.asked.seconds }
    }

    fn describe(&self) -> Value {
        let CaptureProgress { id, bytes, end } = &self.progress;
        let (stopped_by, error) = match end {
            None => (None, None),
            Some(CaptureEnd::Request) => (Some("request"), None),
            Some(CaptureEnd::Bytes) => (Some("bytes"), None),
            Some(CaptureEnd::Time) => (Some("time"), None),
            Some(CaptureEnd::Failed(why)) => (Some("error"), Some(why)),
        };
        json!({
            "id": id.to_string(),
            "state": if end.is_some() { "done" } else { "running" },
            "file": capture_file(*id),
            "bytes": bytes,
            "filter": self.asked.filter,
            "max_bytes": self.asked.max_bytes,
            "seconds": self.asked.seconds,
            "started": rfc3339(id.cast_signed()),
            "stopped_by": stopped_by,
            "error": error,
        })
    }
}

fn refused(code: &str, why: String) -> Value {
    let mut reply = refusal(why);
    reply["code"] = code.into();
    reply
}
