//! One revision of the configuration, ready for flows. A flow keeps the one that it started under.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;

use margay_model::config::Inbound;
use margay_model::message::lesson::{Proof, Site};
use margay_model::snapshot::Snapshot;
use margay_model::{Config, Now, Reason};
use margay_policy::Policy;
use margay_tls::{Cache, Identity, Trust, Verifier};
use margay_wire::hello::ClientHello;
use margay_wire::name::Host;
use zeroize::Zeroizing;

use crate::published::Published;

const MAX_SITES: usize = 65_536;

pub struct Settings {
    pub config: Config,
    pub revision: u64,
    pub(crate) policy: Policy,
    pub(crate) verifier: RefCell<Verifier>,
    pub(crate) parent: Option<ParentProxy>,
    pub(crate) published: Published,
    /// In the order of `config.inbound`.
    own_servers: Vec<Rc<Identity>>,
    /// Until when each proof holds. They die with the roots that judged them.
    proofs: RefCell<Cache<Site, i64>>,
    /// In observe mode: what would break at each site, and until when that is believed.
    pub(crate) rehearsals: RefCell<Cache<Site, (Option<Reason>, i64)>>,
}

pub struct ParentProxy {
    pub host: Host,
    pub port: u16,
    pub authorization: Option<Zeroizing<String>>,
}

impl Settings {
    pub fn from_snapshot(file: Rc<dyn Deref<Target = [u8]>>) -> Result<Settings, Box<dyn std::error::Error>> {
        let policy = Policy::from_snapshot(file.clone())?;
        let snapshot = Snapshot::parse(&file)?;
        let trust = Trust::new(&snapshot.roots, &snapshot.distrusted, &snapshot.intermediates)?;
        let own_servers = snapshot.inbound.iter().map(|server| Identity::real(&server.chain, &server.key).map(Rc::new));
        let published = Published::new(&snapshot)?;
        let authorization = snapshot.parent_authorization;
        Ok(Settings {
            revision: snapshot.revision,
            published,
            parent: snapshot.config.parent.address().map(|(host, port)| ParentProxy { host, port, authorization }),
            own_servers: own_servers.collect::<Result<_, _>>()?,
            ..Settings::new(snapshot.config, policy, trust)
        })
    }

    /// Inspects everything, directly, under the limits and outputs of `config`.
    pub fn without_policy(config: &Config, trust: Trust) -> Result<Settings, String> {
        let Config { tls, forging, limits, timeouts, mirror, events, .. } = config.clone();
        let mut config = Config { tls, forging, limits, timeouts, mirror, events, ..Config::default() };
        config.policy.bypass_lists.clear();
        let policy = Policy::from_config(&config)?;
        Ok(Settings::new(config, policy, trust))
    }

    fn new(config: Config, policy: Policy, trust: Trust) -> Settings {
        Settings {
            config,
            revision: 0,
            policy,
            verifier: RefCell::new(Verifier::new(trust)),
            parent: None,
            published: Published::default(),
            own_servers: Vec::new(),
            proofs: RefCell::new(Cache::new(MAX_SITES)),
            rehearsals: RefCell::new(Cache::new(MAX_SITES)),
        }
    }

    pub fn accept_proof(&self, proof: Proof) {
        self.proofs.borrow_mut().insert(proof.site, proof.until, 1);
    }

    pub(crate) fn is_proved(&self, site: &Site, now: Now) -> bool {
        self.proofs.borrow_mut().get(site).is_some_and(|&until| now.unix_seconds() < until)
    }

    /// Whether a virtual server terminates TLS on this listener.
    pub fn terminates_at(&self, listener: SocketAddr) -> bool {
        self.published.at(listener).is_some()
    }

    /// Whether one of the organisation's own servers may be at this address.
    pub fn has_own_server_at(&self, to: SocketAddr) -> bool {
        self.config.inbound.iter().any(|server| is_at(server, to))
    }

    /// The real certificate to serve, if the flow is bound for one of the organisation's own servers.
    pub(crate) fn own_server(&self, to: SocketAddr, name: Option<&Host>, hello: &ClientHello) -> Option<Rc<Identity>> {
        let mut fitting = self
            .config
            .inbound
            .iter()
            .zip(&self.own_servers)
            .filter(|(server, identity)| is_at(server, to) && name.is_none_or(|name| identity.covers(name)));
        let first = fitting.clone().next()?;
        Some(fitting.find(|(_, identity)| identity.suits(hello)).unwrap_or(first).1.clone())
    }
}

fn is_at(server: &Inbound, to: SocketAddr) -> bool {
    server.destinations.iter().any(|network| network.contains(&to.ip()))
        && (server.ports.is_empty() || server.ports.iter().any(|span| span.contains(to.port())))
}
