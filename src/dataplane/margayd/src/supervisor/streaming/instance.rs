//! One stream server: what it should serve, and the nginx that does.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use margay_model::config::VirtualServer;
use margay_model::message::streaming::{Site, SiteStatus};
use margay_os::process;
use margay_os::shared::Mapping;

use super::directives::{self, CLIENT_ROOTS, CONFIGURATION, ORIGIN_ROOTS, certificate_file, staple_file};
use super::home::Home;
use super::nginx::{self, Nginx};
use crate::{describe, log};

/// Of each of nginx's workers. Each costs it about 400 bytes from the start.
const MAX_CONNECTIONS: u64 = 32_768;
/// What Linux queues for a client beyond its window. Without a limit, slow clients would take all of TCP's memory.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 48 << 10;
/// A reload leaves workers behind, so a flapping backend earns one this often, after a burst.
const RELOAD_COST: Duration = Duration::from_secs(30);
const RELOAD_BURST: u32 = 10;
/// After a failure that may pass, such as a full disk.
const RETRY: Duration = Duration::from_secs(5);
const RESTART: Duration = Duration::from_secs(1);

pub struct Instance {
    pub name: String,
    address: SocketAddr,
    pub nginx: Option<Nginx>,
    listener: OwnedFd,
    home: Home,
    wanted: Option<Wanted>,
    /// When `wanted` is next put in force, unless it is.
    due: Option<Instant>,
    /// The reloads so far are paid for at this time.
    paid_at: Instant,
    started: Instant,
    fault: Option<String>,
}

pub struct Wanted {
    pub site: Site,
    pub files: Mapping,
    pub workers: u16,
}

impl Instance {
    pub fn new(state: &Path, server: &VirtualServer, listener: OwnedFd) -> Result<Instance, String> {
        let home =
            Home::open(state, &server.name).map_err(|error| format!("cannot make its folder: {}", describe(&error)))?;
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&listener).set_tcp_notsent_lowat(UNSENT_BYTES).map_err(|error| describe(&error))?;
        let (name, address, now) = (server.name.clone(), server.listen, Instant::now());
        Ok(Instance {
            name,
            address,
            nginx: None,
            listener,
            home,
            wanted: None,
            due: None,
            paid_at: now,
            started: now,
            fault: None,
        })
    }

    /// Whether a reload is enough, with the descriptors that nginx has.
    pub fn can_serve(&self, server: &VirtualServer) -> bool {
        self.name == server.name && self.address == server.listen
    }

    pub fn want(&mut self, new: Wanted, now: Instant) {
        match &self.wanted {
            Some(old) if old.differs_at_most_in_health(&new) => {
                if old.site.down != new.site.down && self.due.is_none() {
                    self.paid_at = self.paid_at.max(now) + RELOAD_COST;
                    self.due = Some(self.paid_at.checked_sub(RELOAD_COST * RELOAD_BURST).unwrap_or(now));
                }
            }
            _ => self.due = Some(now),
        }
        self.wanted = Some(new);
    }

    pub fn tend(&mut self, now: Instant) {
        if let Some(ended) = self.nginx.take_if(|nginx| nginx.has_ended()) {
            let status = ended.end().map_or("no status".into(), |status| status.to_string());
            self.fail(format!("nginx ended with {status}"), self.started + RESTART);
        } else if self.due.take_if(|due| *due <= now).is_some() {
            match self.put_in_force(now) {
                Ok(()) => self.fault = None,
                Err(why) => self.fail(why, now + RETRY),
            }
        }
    }

    pub fn status(&self) -> SiteStatus {
        let pid = self.nginx.as_ref().map(Nginx::pid);
        SiteStatus { name: self.name.clone(), pid, fault: self.fault.clone() }
    }

    fn fail(&mut self, why: String, retry: Instant) {
        if self.fault.is_none() {
            log(format_args!("virtual server {}: {why}", self.name));
        }
        (self.fault, self.due) = (Some(why), Some(retry));
    }

    fn put_in_force(&mut self, now: Instant) -> Result<(), String> {
        let Some(Wanted { site, files: bytes, workers }) = &self.wanted else { return Ok(()) };
        let setting = self.home.setting(*workers, process::descriptor_limit().min(MAX_CONNECTIONS));
        let text = directives::render(site, &setting)?;
        let mut files = files_of(site, bytes).ok_or("its keys did not arrive whole")?;
        files.push((CONFIGURATION.into(), text.as_bytes()));
        let stored = self.home.store(&files).map_err(|error| format!("cannot write its files: {}", describe(&error)));
        if !stored? && self.nginx.is_some() && self.fault.is_none() {
            return Ok(());
        }
        nginx::test(&self.home, self.listener.as_fd())?;
        match &self.nginx {
            Some(nginx) => nginx.reload(),
            None => (self.nginx, self.started) = (Some(Nginx::start(&self.home, self.listener.as_fd())?), now),
        }
        Ok(())
    }
}

impl Wanted {
    fn differs_at_most_in_health(&self, other: &Wanted) -> bool {
        (&self.site.server, &self.site.pool, &*self.files, self.workers)
            == (&other.site.server, &other.site.pool, &*other.files, other.workers)
    }
}

fn files_of<'a>(site: &Site, bytes: &'a [u8]) -> Option<Vec<(String, &'a [u8])>> {
    let mut ranges =
        vec![(CLIENT_ROOTS.into(), site.client_roots.clone()), (ORIGIN_ROOTS.into(), site.origin_roots.clone())];
    for (index, certificate) in site.certificates.iter().enumerate() {
        ranges.push((certificate_file(index), Some(certificate.pem.clone())));
        ranges.push((staple_file(index), certificate.staple.clone()));
    }
    let present = ranges.into_iter().filter_map(|(name, range)| Some((name, range?)));
    present.map(|(name, range)| Some((name, bytes.get(range)?))).collect()
}
