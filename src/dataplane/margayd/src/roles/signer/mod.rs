//! The signer: the only process that can read the CA's key. Its loop waits for no token, passphrase or ledger search.

mod keeper;
mod status;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use margay_ca::estate::Estate;
use margay_ca::keystore::Credentials;
use margay_ca::ledger::Ledger;
use margay_ca::{Answer, Signer};
use margay_model::alarm::AlarmKind;
use margay_model::counters::{Counter, Counters};
use margay_model::message::control::{FromService, ToService};
use margay_model::message::signer::{Document, FromSigner, LeafRequest};
use margay_model::message::supervisor::Peer;
use margay_model::{Alarm, Now};
use margay_os::Folder;
use mio::{Events, Poll, Token, Waker};
use serde_json::Value;

use self::keeper::{Asker, Keeper, News, Question, Snapshot, Task, Threads, refusal};
use self::status::Status;
use super::runtime::{Order, Outcome, Runtime};
use super::worker_links::WorkerLinks;

const RUNTIME: Token = Token(0);
const THREADS: Token = Token(1);
/// How long it signs before it reads again, so that a cached leaf or another client never waits for a backlog.
const SIGNING_TURN: Duration = Duration::from_millis(1);
const REPORT_EVERY: Duration = Duration::from_millis(500);
/// A hung token wakes nobody.
const WATCH_EVERY: Duration = Duration::from_millis(100);
/// How long the first requests wait for a credential file to open the key.
const UNLOCK_GRACE: Duration = Duration::from_secs(2);

struct Service {
    signer: Signer<Token>,
    workers: WorkerLinks<FromSigner, LeafRequest>,
    links: Vec<(Peer, Token)>,
    threads: Threads,
    status: Status,
    roots_pem: Vec<u8>,
    documents: Vec<Document>,
    /// From the credential files, for the next `Configure`.
    credentials: Credentials,
    /// The newest configuration, while the keeper's inbox is full.
    unsent: Option<Task>,
    unlocking_until: Option<Instant>,
    counters: Counters,
    alarms: Vec<Alarm>,
    next_report: Instant,
}

pub fn run(runtime: &mut Runtime) -> Outcome {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(64));
    runtime.register(poll.registry(), RUNTIME)?;
    let mut service = Service::start(runtime, &poll)?;
    runtime.ready();

    let mut has_orders = true;
    loop {
        while has_orders && let Some(order) = runtime.next_order()? {
            match order {
                Order::Stop => return Ok(()),
                order => service.obey(order, runtime)?,
            }
        }
        service.hear_threads(runtime)?;
        let has_work = service.serve();
        let now = Now::read();
        let longest_wait = service.watch(runtime, now).min(service.report(runtime, now.instant));
        let longest_wait = longest_wait.min(runtime.tick(now.instant)?);
        crate::wait(&mut poll, &mut events, if has_work { Duration::ZERO } else { longest_wait })?;
        has_orders = events.iter().any(|event| event.token() == RUNTIME);
        events.iter().for_each(|event| service.workers.wake(event.token()));
    }
}

impl Service {
    fn start(runtime: &mut Runtime, poll: &Poll) -> Result<Service, Box<dyn std::error::Error>> {
        let folder = Folder::from_fd(runtime.take_handle().ok_or("no folder was handed over")?);
        let (config, now) = (&runtime.config, Now::read());
        let (mut estate, notes) = Estate::open(folder.try_clone()?, now)?;
        notes.iter().for_each(crate::log);
        let ledger = Ledger::open(&folder, u64::from(config.ca.ledger_mib) << 20, now)?;
        estate.keep_ledger(ledger.reader());

        let waker = Waker::new(poll.registry(), THREADS)?;
        let mut keeper = Keeper::new(estate, config, Arc::new(move || drop(waker.wake())));
        let Snapshot { assignments, roots_pem, documents } = keeper.snapshot()?;
        let (status, reader) = (Status::new(keeper.status()), ledger.reader());
        let mut signer = Signer::assigned(assignments, config)?;
        signer.keep_ledger(ledger);
        let expects_credentials = config.ca.passphrase_file.is_some() || config.ca.pin_file.is_some();
        runtime.announce_authority(roots_pem.clone());
        Ok(Service {
            signer,
            workers: WorkerLinks::new(poll.registry())?,
            links: Vec::new(),
            threads: keeper.start(reader)?,
            status,
            roots_pem,
            documents,
            credentials: Credentials::default(),
            unsent: None,
            unlocking_until: expects_credentials.then(|| Instant::now() + UNLOCK_GRACE),
            counters: Counters::default(),
            alarms: Vec::new(),
            next_report: now.instant,
        })
    }

    fn obey(&mut self, order: Order, runtime: &mut Runtime) -> io::Result<()> {
        match order {
            Order::Link { peer, fd } => {
                let worker = self.workers.add(peer, fd)?;
                self.links.retain(|(linked, _)| *linked != peer);
                self.links.push((peer, worker));
                self.workers.send(worker, &self.issuers());
            }
            Order::Control(ToService::Unlock { passphrase, pin }, _) => {
                self.credentials = Credentials { passphrase, pin, module: None };
            }
            Order::Control(ToService::Configure(config), _) => {
                if self.signer.configure(&config) {
                    self.send_issuers();
                }
                self.unsent = Some(Task::Configure(config, self.credentials.clone()));
                self.send_configuration();
            }
            Order::Control(ToService::Authority { id, request }, _) => {
                let asker = (runtime.control_links, id);
                if let Some(reply) = self.ask(asker, &request) {
                    answer(runtime, asker, &reply);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the reply, unless another thread will give it.
    fn ask(&self, asker: Asker, request: &str) -> Option<Value> {
        let Ok(request) = serde_json::from_str::<Value>(request) else {
            return Some(refusal("bad_request", "the request is not JSON"));
        };
        let is_taken = match request["action"].as_str().unwrap_or_default() {
            // Answered here, because it matters most while a token holds up the keeper.
            "status" => return Some(self.status.reply()),
            action if action.starts_with("ledger_") => {
                self.threads.ledger_questions.try_send(Question { asker, request }).is_ok()
            }
            _ => self.threads.tasks.try_send(Task::Serve(Question { asker, request })).is_ok(),
        };
        (!is_taken).then(|| refusal("busy", "too many requests wait for the signer; try again later"))
    }

    fn send_configuration(&mut self) {
        if let Some(task) = self.unsent.take()
            && let Err(std::sync::mpsc::TrySendError::Full(task)) = self.threads.tasks.try_send(task)
        {
            self.unsent = Some(task);
        }
    }

    fn hear_threads(&mut self, runtime: &mut Runtime) -> Outcome {
        while let Ok(news) = self.threads.news.try_recv() {
            match news {
                News::Changed(Snapshot { assignments, roots_pem, documents }) => {
                    self.signer.reassign(assignments)?;
                    self.documents = documents;
                    self.send_issuers();
                    if roots_pem != self.roots_pem {
                        runtime.announce_authority(roots_pem.clone());
                        self.roots_pem = roots_pem;
                    }
                }
                News::Status(status) => {
                    self.status.replace(status);
                    self.status.tell(runtime);
                }
                News::Configured => self.unlocking_until = None,
                News::Answer(asker, reply) => answer(runtime, asker, &reply),
            }
        }
        Ok(())
    }

    fn issuers(&self) -> FromSigner {
        FromSigner::Issuers(Box::new(self.signer.issuers(self.documents.clone())))
    }

    fn send_issuers(&mut self) {
        let issuers = self.issuers();
        self.links.iter().for_each(|(_, worker)| self.workers.send(*worker, &issuers));
    }

    /// True if more can be done at once.
    fn serve(&mut self) -> bool {
        let mut now = Now::read();
        self.unlocking_until.take_if(|until| now.instant >= *until);
        if self.unlocking_until.is_some() {
            self.workers.flush();
            return false;
        }
        self.workers.read(|worker, request| self.signer.submit(worker, &request, now).into_iter().map(addressed));
        let end_of_turn = Instant::now() + SIGNING_TURN;
        while now.instant < end_of_turn
            && let Some((worker, message)) = self.signer.answer_next(now).map(addressed)
        {
            self.workers.send(worker, &message);
            now = Now::read();
        }
        // The answers are only queued so far.
        if let Err(error) = self.signer.commit() {
            self.alarms =
                vec![AlarmKind::DiskWriteFailed.because(format!("the CA's ledger cannot be written: {error}"))];
        }
        self.workers.flush();
        now.instant >= end_of_turn || self.workers.have_requests()
    }

    /// Passes on how the tokens are, and returns how long the next look can wait.
    fn watch(&mut self, runtime: &mut Runtime, now: Now) -> Duration {
        self.send_configuration();
        let tokens = self.signer.tokens(now);
        let must_watch = !tokens.is_empty() || self.unlocking_until.is_some();
        self.status.note_tokens(tokens, &self.threads.tasks);
        self.status.tell(runtime);
        if must_watch { WATCH_EVERY } else { Duration::MAX }
    }

    /// Returns how long the next report can wait. Workers raise the alarms about leaves, as their flows end.
    fn report(&mut self, runtime: &mut Runtime, now: Instant) -> Duration {
        if let signed @ 1.. = self.signer.take_signed() {
            self.counters.add(Counter::LeavesSigned, signed);
        }
        if self.counters.counts.is_empty() && self.alarms.is_empty() {
            return Duration::MAX;
        }
        if now >= self.next_report {
            runtime.report(&mut self.counters, &mut self.alarms);
            self.next_report = now + REPORT_EVERY;
        }
        self.next_report - now
    }
}

/// An answer to a dead `control` must not reach its successor.
fn answer(runtime: &mut Runtime, (link, id): Asker, reply: &Value) {
    if link == runtime.control_links {
        runtime.tell_control(&FromService::Answered { id, reply: reply.to_string() });
    }
}

fn addressed(Answer { asker, id, result }: Answer<Token>) -> (Token, FromSigner) {
    (asker, FromSigner::Leaf { id, result })
}
