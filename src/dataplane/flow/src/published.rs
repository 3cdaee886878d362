//! The virtual servers that terminate TLS, ready for flows.

use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use margay_model::config::{Pool, Revocation, ServerKind, VirtualServer};
use margay_model::snapshot::Snapshot;
use margay_model::{Failure, Now, Reason};
use margay_tls::{Case, Chain, Identity, Judgement, Service, ServiceSettings, Trust, VerifiedOrigin, Verifier};
use margay_wire::name::Host;

use crate::{Settings, Shared};

/// By the address that each listens on.
#[derive(Default)]
pub struct Published(HashMap<SocketAddr, Rc<Server>>);

pub struct Server {
    pub config: VirtualServer,
    pub pool: Pool,
    pub service: Service,
    /// What a backend's certificate must be for, if not its address.
    pub backend_name: Option<Host>,
    /// None if backends are judged by the origins' roots.
    pub verifier: Option<RefCell<Verifier>>,
}

impl Published {
    pub fn new(snapshot: &Snapshot<'_>) -> Result<Published, Box<dyn Error>> {
        let mut published = Published::default();
        for (config, keys) in snapshot.config.virtual_servers.iter().zip(&snapshot.virtual_servers) {
            if !config.enabled || config.kind != ServerKind::Tls {
                continue;
            }
            let mut pools = snapshot.config.pools.iter().zip(&snapshot.pool_roots);
            let (pool, roots) = pools
                .find(|(pool, _)| Some(&pool.name) == config.pool.as_ref())
                .ok_or_else(|| format!("virtual server {} has no pool", config.name))?;
            let identities = keys.certificates.iter().map(|real| Identity::real(&real.chain, &real.key));
            let service = Service::new(ServiceSettings {
                name: &config.name,
                identities: identities.collect::<Result<_, _>>()?,
                profile: config.profile,
                client_certificates: config.client_certificates,
                client_authorities: &keys.client_roots,
                protocols: &config.alpn,
            })?;
            let roots: Vec<&[u8]> = roots.iter().map(Vec::as_slice).collect();
            let trust = (!roots.is_empty()).then(|| Trust::new(&roots, &snapshot.distrusted, &[])).transpose()?;
            let server = Server {
                config: config.clone(),
                pool: pool.clone(),
                service,
                backend_name: pool.tls_name.as_ref().and_then(|name| Host::parse(name.as_bytes())),
                verifier: trust.map(|trust| RefCell::new(Verifier::new(trust))),
            };
            published.0.insert(unscoped(config.listen), Rc::new(server));
        }
        Ok(published)
    }

    pub fn at(&self, listener: SocketAddr) -> Option<&Rc<Server>> {
        self.0.get(&unscoped(listener))
    }

    /// The server that took a connection to `local`: the one at that very address, else one at all addresses.
    pub fn reached_at(&self, local: SocketAddr) -> Option<&Rc<Server>> {
        let any_ipv4 = local.is_ipv4().then_some(IpAddr::from([0; 4]));
        let addresses = [Some(local.ip()), any_ipv4, Some(IpAddr::from([0; 16]))];
        addresses.into_iter().flatten().find_map(|address| self.at(SocketAddr::new(address, local.port())))
    }
}

impl Server {
    pub fn verify_backend(
        &self,
        backend: SocketAddr,
        chain: &Chain,
        settings: &Settings,
        shared: &mut Shared,
        now: Now,
    ) -> Result<Rc<VerifiedOrigin>, Failure> {
        let address = Host::Address(backend.ip());
        let name = Some(self.backend_name.as_ref().unwrap_or(&address));
        let case = Case { chain, name, revocation: Revocation::Off, fetch_intermediates: false, may_wait: false };
        let verifier = self.verifier.as_ref().unwrap_or(&settings.verifier);
        match verifier.borrow_mut().judge(case, &mut shared.findings, now, &mut shared.counters) {
            Judgement::Good(verified, _) => Ok(verified),
            Judgement::Bad(failure) => Err(failure),
            Judgement::Needs(_) => Err(Reason::Internal.into()),
        }
    }
}

impl Settings {
    /// Judges as a flow would. A pool that no terminating server uses has nothing to fail.
    pub fn verify_backend(
        &self,
        pool: &str,
        backend: SocketAddr,
        chain: &Chain,
        shared: &mut Shared,
        now: Now,
    ) -> Result<(), Failure> {
        let server = self.published.0.values().find(|server| server.pool.name == pool);
        server.map_or(Ok(()), |server| server.verify_backend(backend, chain, self, shared, now).map(drop))
    }
}

fn unscoped(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}
