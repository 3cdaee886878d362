//! The fetcher: asks DNS and HTTP servers for the workers and for `control`, which must never wait.

mod dns;
mod downloads;
mod guard;
mod http;
mod inquiry;
mod lookups;
mod pool;
mod resolver;
mod route;
mod schedule;
mod socket;
mod staples;

use std::sync::Arc;
use std::time::Duration;

use margay_model::message::control::ToService;
use margay_model::message::fetcher::ToFetcher;
use margay_model::{Config, Now, Reason};
use mio::{Events, Poll, Token, Waker};

use super::runtime::{Order, Outcome, Runtime};
use super::worker_links::WorkerLinks;
use downloads::Downloads;
use lookups::Lookups;
use pool::Pool;
use resolver::Resolver;
use route::Network;
use staples::Staples;

const RUNTIME: Token = Token(0);
const POOLS: Token = Token(1);

pub fn run(runtime: &mut Runtime) -> Outcome {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(64));
    runtime.register(poll.registry(), RUNTIME)?;
    let mut workers = WorkerLinks::new(poll.registry())?;
    let waker = Arc::new(Waker::new(poll.registry(), POOLS)?);
    let mut dns_pool = Pool::new("resolver", |name: &String| dns::ask_system(name), Arc::clone(&waker));
    let mut resolver = Resolver::new(patience(&runtime.config));
    let mut staples = Staples::new(Arc::clone(&waker));
    let (mut lookups, mut downloads) = (Lookups::new(Arc::clone(&waker)), Downloads::new(waker));
    // Fetches queue until `control` has sent the credentials and the configuration that belongs with them.
    let (mut network, mut coming) = (None, Network::default());
    runtime.ready();

    let mut has_orders = true;
    loop {
        while has_orders && let Some(order) = runtime.next_order()? {
            match order {
                Order::Link { peer, fd } => drop(workers.add(peer, fd)?),
                Order::Control(ToService::Credentials { parent_authorization, roots }, _) => {
                    (coming.parent_authorization, coming.roots) = (parent_authorization, roots);
                }
                Order::Control(ToService::Configure(config), _) => {
                    resolver.schedule.patience = patience(&config);
                    lookups.forget_failures();
                    network = Some(Arc::new(Network { config: *config, ..coming.clone() }));
                }
                Order::Control(ToService::Download { id, url }, _) => downloads.ask(runtime, id, url),
                Order::Control(ToService::FetchStaple(request), _) => staples.ask(request),
                Order::Stop => return Ok(()),
                _ => {}
            }
        }
        let now = Now::read();
        workers.read(|worker, request| match request {
            ToFetcher::Resolve { id, name } => {
                resolver.ask(worker, id, &name, now.instant);
                None
            }
            ToFetcher::Look { id, lookup } => lookups.ask(worker, id, lookup, now),
        });
        while let Some((name, done)) = dns_pool.next_finished() {
            resolver.finish(&name, done.unwrap_or_else(|why| Err(Reason::ResolverBusy.because(why))));
        }
        while let Some(name) = resolver.start_next(now.instant) {
            dns_pool.start(name);
        }
        resolver.take_answers().for_each(|(worker, answer)| workers.send(worker, &answer));
        lookups.advance(network.as_ref(), now, |worker, answer| workers.send(worker, answer));
        if let Some(network) = &network {
            downloads.advance(runtime, network, now.instant);
            staples.advance(runtime, network, now.instant);
        }
        workers.flush();

        let longest_wait = runtime.tick(now.instant)?;
        crate::wait(&mut poll, &mut events, if workers.have_requests() { Duration::ZERO } else { longest_wait })?;
        has_orders = events.iter().any(|event| event.token() == RUNTIME);
        events.iter().for_each(|event| workers.wake(event.token()));
    }
}

fn patience(config: &Config) -> Duration {
    Duration::from_secs(config.timeouts.connect_seconds.into())
}
