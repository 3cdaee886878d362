//! Fetches OCSP responses for `control` to staple, on threads that no look-up can take.

use std::sync::Arc;
use std::time::{Duration, Instant};

use margay_model::Now;
use margay_model::message::control::FromService;
use margay_model::message::staple::StapleRequest;
use margay_tls::lookup::{Fetch, staple};
use margay_wire::name::escape;
use mio::Waker;

use super::http::{self, Request};
use super::pool::Pool;
use super::route::{Network, Source};
use super::schedule::{Limits, Schedule};
use crate::roles::runtime::Runtime;

const LIMITS: Limits = Limits { running: 8, running_per_owner: 4, queued: 4096 };
const TIME_TO_FINISH: Duration = Duration::from_secs(15);
const LONGEST_QUEUEING: Duration = Duration::from_secs(60);

type Task = (StapleRequest, Arc<Network>);

pub struct Staples {
    schedule: Schedule<StapleRequest, StapleRequest>,
    pool: Pool<Task, Result<Vec<u8>, String>>,
}

impl Staples {
    pub fn new(waker: Arc<Waker>) -> Staples {
        Staples { schedule: Schedule::new(LIMITS, LONGEST_QUEUEING), pool: Pool::new("staple", fetch, waker) }
    }

    pub fn ask(&mut self, request: StapleRequest) {
        let first = staple::fetches(&request.certificate, &request.issuer).into_iter().next();
        let host = first.and_then(|fetch| http::host_in(&fetch.url)).map(|host| host.to_string());
        self.schedule.ask(host.unwrap_or_default(), request.clone(), 1, request, Instant::now());
    }

    pub fn advance(&mut self, runtime: &mut Runtime, network: &Arc<Network>, now: Instant) {
        let mut answer = |request: StapleRequest, result| {
            runtime.tell_control(&FromService::Staple { leaf: openssl::sha::sha256(&request.certificate), result });
        };
        while let Some(((request, _), done)) = self.pool.next_finished() {
            self.schedule.finish(&request);
            answer(request, done.flatten());
        }
        while let Some(request) = self.schedule.start_next(now) {
            self.pool.start((request, Arc::clone(network)));
        }
        self.schedule.take_refused().for_each(|(request, why)| answer(request, Err(why.into())));
    }
}

/// The first response that says something true of the certificate.
fn fetch((StapleRequest { certificate, issuer }, network): &Task) -> Result<Vec<u8>, String> {
    let mut failures = Vec::new();
    for Fetch { url, post, max_bytes } in staple::fetches(certificate, issuer) {
        let (post, end) = (post.as_ref().map(|(kind, body)| (&kind[..], &body[..])), Instant::now() + TIME_TO_FINISH);
        let request =
            Request { url: &url, source: Source::Certificate, post, max_bytes, answer_by: end, finish_by: end };
        let mut response = Vec::new();
        let fetched = http::fetch(network, &request, &mut response);
        match fetched.and_then(|()| staple::examine(certificate, issuer, &response, Now::read())) {
            Ok(_) => return Ok(response),
            Err(why) => failures.push(format!("{}: {why}", escape(url.as_bytes()))),
        }
    }
    Err(failures.join("; "))
}
