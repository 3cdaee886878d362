//! Gives the supervisor what each stream server's nginx needs: keys, roots, staples and verdicts.

use std::ops::Range;

use margay_model::config::{ServerKind, VirtualServer};
use margay_model::message::streaming::{Site, SiteCertificate};
use margay_model::message::supervisor::{FromControl, FromRole};
use margay_model::snapshot::{InboundKey, ServerKeys, Snapshot};
use margay_model::{AlarmKind, Now};
use margay_os::shared::{Filling, Mapping};
use openssl::base64;
use openssl::x509::X509;
use zeroize::Zeroizing;

use super::{Control, Fallible};
use crate::log;

/// As bytes, which make a line of 64 characters.
const PEM_LINE: usize = 48;

/// Files, end to end.
struct Bundle {
    file: Filling,
    length: usize,
}

impl Control<'_> {
    /// After each change of the configuration, a verdict or a staple. The supervisor passes over what it has already.
    pub(super) fn share_sites(&mut self) {
        let is_streaming =
            self.revision.as_ref().is_some_and(|it| it.config.serving(ServerKind::Stream).next().is_some());
        if is_streaming && let Err(error) = self.send_sites() {
            log(format_args!("cannot configure the streams: {error}"));
        }
    }

    pub(super) fn watch_streaming(&mut self) {
        let sites = self.status.streaming.iter();
        let faults = sites.filter_map(|site| Some(format!("virtual server {}: {}", site.name, site.fault.as_ref()?)));
        let detail = faults.reduce(|all, next| all + "; " + &next);
        self.alarms.hold(AlarmKind::StreamingDown, detail, Now::read()).into_iter().for_each(log);
    }

    /// The state and its cause, if the server's nginx is at fault.
    pub(super) fn streaming_fault(&self, server: &VirtualServer) -> Option<(&'static str, Option<String>)> {
        let site = self.status.streaming.iter().find(|site| site.name == server.name && site.fault.is_some())?;
        Some((if site.pid.is_some() { "degraded" } else { "down" }, site.fault.clone()))
    }

    fn send_sites(&mut self) -> Fallible<()> {
        let Some(revision) = &self.revision else { return Ok(()) };
        let mapping = Mapping::open(&revision.snapshot)?;
        let snapshot = Snapshot::parse(&mapping)?;
        for (server, keys) in snapshot.config.virtual_servers.iter().zip(&snapshot.virtual_servers) {
            if server.enabled && server.kind == ServerKind::Stream {
                let mut bundle = Bundle { file: Filling::new()?, length: 0 };
                let site = Box::new(self.site(&snapshot, server, keys, &mut bundle)?);
                self.parent.send_with(&FromRole::Control(FromControl::Stream(site)), vec![bundle.file.seal()?])?;
            }
        }
        Ok(())
    }

    fn site(
        &self,
        snapshot: &Snapshot,
        server: &VirtualServer,
        keys: &ServerKeys,
        bundle: &mut Bundle,
    ) -> Fallible<Site> {
        let mut site = Site {
            server: server.clone(),
            pool: None,
            down: Vec::new(),
            certificates: Vec::new(),
            client_roots: Some(bundle.certificates(&keys.client_roots)?).filter(|roots| !roots.is_empty()),
            origin_roots: None,
        };
        for key in &keys.certificates {
            let leaf = key.chain.first().ok_or("a chain is empty")?;
            let staple =
                self.staples.current(leaf).filter(|_| server.stapling).map(|der| bundle.add(der)).transpose()?;
            site.certificates.push(SiteCertificate { names: names_in(leaf)?, pem: bundle.identity(key)?, staple });
        }
        let mut pools = snapshot.config.pools.iter().zip(&snapshot.pool_roots);
        if let Some((pool, roots)) = pools.find(|(pool, _)| server.pool.as_ref() == Some(&pool.name)) {
            let backends = pool.backends.iter().map(|backend| backend.address);
            site.down = backends.filter(|&backend| !self.backends.is_healthy(&pool.name, backend)).collect();
            site.origin_roots = match (pool.tls, roots.is_empty()) {
                (false, _) => None,
                (true, true) => Some(bundle.certificates(&snapshot.roots)?),
                (true, false) => Some(bundle.certificates(roots)?),
            };
            site.pool = Some(pool.clone());
        }
        Ok(site)
    }
}

impl Bundle {
    fn identity(&mut self, identity: &InboundKey) -> Fallible<Range<usize>> {
        let start = self.certificates(&identity.chain)?.start;
        self.pem("PRIVATE KEY", &identity.key)?;
        Ok(start..self.length)
    }

    fn certificates(&mut self, certificates: &[impl AsRef<[u8]>]) -> Fallible<Range<usize>> {
        let start = self.length;
        certificates.iter().try_for_each(|der| self.pem("CERTIFICATE", der.as_ref()))?;
        Ok(start..self.length)
    }

    fn pem(&mut self, label: &str, der: &[u8]) -> Fallible<()> {
        // Sized at once, since growing would leave copies of a key behind.
        let mut text = Zeroizing::new(String::with_capacity(2 * (der.len() + label.len()) + 64));
        text.extend(["-----BEGIN ", label, "-----\n"]);
        for line in der.chunks(PEM_LINE) {
            text.extend([Zeroizing::new(base64::encode_block(line)).as_str(), "\n"]);
        }
        text.extend(["-----END ", label, "-----\n"]);
        self.add(text.as_bytes()).map(drop)
    }

    fn add(&mut self, bytes: &[u8]) -> Fallible<Range<usize>> {
        std::io::Write::write_all(&mut self.file, bytes)?;
        self.length += bytes.len();
        Ok(self.length - bytes.len()..self.length)
    }
}

fn names_in(leaf: &[u8]) -> Fallible<Vec<String>> {
    let names = X509::from_der(leaf)?.subject_alt_names();
    Ok(names.iter().flatten().filter_map(|name| name.dnsname().map(str::to_owned)).collect())
}
