//! Stream servers. Each is an unprivileged nginx on a listener that the supervisor holds.

mod directives;
mod home;
mod instance;
mod nginx;

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use margay_model::Config;
use margay_model::config::{ServerKind, VirtualServer};
use margay_model::message::streaming::{Site, SiteStatus};
use margay_os::shared::Mapping;

use instance::{Instance, Wanted};
use nginx::Nginx;

use super::listeners::Listeners;
use crate::state::STREAMING;
use crate::{describe, log};

pub struct Streaming {
    state: PathBuf,
    workers: u16,
    instances: Vec<Instance>,
    /// Those that finish their downloads, by the server's name.
    leaving: Vec<(String, Nginx)>,
    /// The names in the configuration. The keys and the cache of any other are removed.
    configured: Vec<String>,
    /// When the daemon's own drain ends.
    deadline: Option<Instant>,
}

/// The servers that a configuration adds, ready to start.
pub struct Additions(Vec<Instance>);

impl Streaming {
    pub fn new(state: &Path) -> Streaming {
        let (instances, leaving, configured) = Default::default();
        Streaming { state: state.to_owned(), workers: 1, instances, leaving, configured, deadline: None }
    }

    /// Refuses what is sure to fail.
    pub fn check(&self, config: &Config) -> Result<(), String> {
        self.added(config).try_for_each(|server| nginx::find().map(drop).map_err(blame(server)))
    }

    pub fn plan(&self, config: &Config, listeners: &Listeners) -> Result<Additions, String> {
        let open = |server: &VirtualServer| {
            let listener = listeners.stream_socket(server.listen).map_err(|error| describe(&error));
            listener.and_then(|listener| Instance::new(&self.state, server, listener)).map_err(blame(server))
        };
        self.added(config).map(open).collect::<Result<_, _>>().map(Additions)
    }

    /// A new server's connections wait in the backlog until `control` has sent its site.
    pub fn commit(&mut self, additions: Additions, config: &Config, workers: u16) {
        self.dismiss(|instance| !config.serving(ServerKind::Stream).any(|server| instance.can_serve(server)));
        self.instances.extend(additions.0);
        self.configured = config.virtual_servers.iter().map(|server| server.name.clone()).collect();
        self.workers = workers;
        self.remove_unused_folders();
    }

    /// A site that a later configuration has overtaken is dropped.
    pub fn serve(&mut self, site: Site, files: Option<OwnedFd>) {
        let Some(instance) = self.instances.iter_mut().find(|instance| instance.can_serve(&site.server)) else {
            return;
        };
        match files.map(Mapping::open) {
            Some(Ok(files)) => instance.want(Wanted { site, files, workers: self.workers }, Instant::now()),
            _ => log(format_args!("virtual server {}: its keys did not arrive", site.server.name)),
        }
        self.tend();
    }

    /// Starts, reloads and reaps whatever is due.
    pub fn tend(&mut self) {
        let (now, before) = (Instant::now(), self.leaving.len());
        self.instances.iter_mut().for_each(|instance| instance.tend(now));
        let is_late = self.deadline.is_some_and(|deadline| now >= deadline);
        self.leaving.retain(|(_, nginx)| !is_late && !nginx.has_ended());
        if self.leaving.len() < before {
            self.remove_unused_folders();
        }
    }

    pub fn shut_down(&mut self, grace: Duration) {
        self.dismiss(|_| true);
        self.deadline = Some(Instant::now() + grace);
        self.tend();
    }

    pub fn is_gone(&self) -> bool {
        self.instances.is_empty() && self.leaving.is_empty()
    }

    pub fn status(&self) -> Vec<SiteStatus> {
        self.instances.iter().map(Instance::status).collect()
    }

    fn added<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = &'a VirtualServer> {
        config.serving(ServerKind::Stream).filter(|server| !self.instances.iter().any(|it| it.can_serve(server)))
    }

    fn dismiss(&mut self, is_chosen: impl Fn(&Instance) -> bool) {
        for instance in self.instances.extract_if(.., |instance| is_chosen(instance)) {
            if let Some(nginx) = instance.nginx {
                nginx.drain();
                self.leaving.push((instance.name, nginx));
            }
        }
    }

    fn remove_unused_folders(&self) {
        for entry in fs::read_dir(self.state.join(STREAMING)).into_iter().flatten().flatten() {
            let mut used = self.configured.iter().chain(self.leaving.iter().map(|(name, _)| name));
            if !used.any(|name| entry.file_name() == name.as_str())
                && let Err(error) = fs::remove_dir_all(entry.path())
            {
                log(format_args!("cannot remove {}: {}", entry.path().display(), describe(&error)));
            }
        }
    }
}

fn blame(server: &VirtualServer) -> impl FnOnce(String) -> String {
    move |why| format!("virtual server {}: {why}", server.name)
}
