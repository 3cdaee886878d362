//! Loading a configuration: compile it, have the supervisor apply it, then pass it to the roles.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use margay_model::message::supervisor::{FromControl, FromRole, Seed};
use margay_model::{AlarmKind, Now};

use super::Control;
use super::managed::{Change, Refusal};
use super::queries::Question;
use super::request::refusal;
use super::revision::{Download, Revision};
use super::socket::ClientId;
use crate::roles::runtime::Outcome;
use crate::{describe, log};

/// One load runs at a time. Reloads that are asked for meanwhile share the next, since the files may have changed again.
#[derive(Default)]
pub struct Reloads {
    pub seed: Seed,
    current: Option<Load>,
    /// In the order of asking: at most one reload, one change, and one download for each URL.
    waiting: VecDeque<Waiting>,
    /// With the supervisor, to be applied.
    candidate: Option<Revision>,
}

enum Waiting {
    Reload(Vec<ClientId>),
    Change(Option<ClientId>, Change),
    Refresh(Download),
}

enum Load {
    Reload(Vec<ClientId>),
    /// An apply or a revert, and who asked for it.
    Change(Option<ClientId>),
    /// Why the stored revision was refused at the start.
    FallBack(String),
    Refresh {
        url: String,
    },
}

impl Reloads {
    /// Whether an apply or a revert is under way.
    pub fn has_change(&self) -> bool {
        matches!(self.current, Some(Load::Change(_))) || self.waiting.iter().any(|it| matches!(it, Waiting::Change(..)))
    }
}

impl Control<'_> {
    /// Takes up the revision in force, or loads the first one.
    pub(super) fn resume(&mut self, seed: Seed, files: Vec<OwnedFd>) -> Outcome {
        self.reloads.seed = seed;
        if files.is_empty() {
            self.reload(None);
        } else {
            self.adopt(Revision::from_files(files)?);
        }
        Ok(())
    }

    pub(super) fn reload(&mut self, client: Option<ClientId>) {
        match self.reloads.waiting.iter_mut().find(|load| matches!(load, Waiting::Reload(_))) {
            Some(Waiting::Reload(clients)) => clients.extend(client),
            _ => self.reloads.waiting.push_back(Waiting::Reload(Vec::from_iter(client))),
        }
        self.start_next_load();
    }

    pub(super) fn start_change(&mut self, client: Option<ClientId>, change: Change) {
        self.reloads.waiting.push_back(Waiting::Change(client, change));
        self.start_next_load();
    }

    pub(super) fn load_download(&mut self, download: Download) {
        self.reloads.waiting.push_back(Waiting::Refresh(download));
        self.start_next_load();
    }

    pub(super) fn compiled(&mut self, result: Result<Option<Box<Revision>>, Refusal>) -> Outcome {
        match result {
            Ok(Some(revision)) => self.propose(*revision).or_else(|why| self.finish_load(Err(why.into()))),
            result => self.finish_load(result.map(|_| None)),
        }
    }

    pub(super) fn applied(&mut self, result: Result<(), String>) -> Outcome {
        let candidate = self.reloads.candidate.take().ok_or("the supervisor applied what was not proposed")?;
        self.finish_load(result.map(|()| Some(candidate)).map_err(|why| Refusal::new("invalid", why)))
    }

    fn propose(&mut self, revision: Revision) -> Result<(), String> {
        let request = match self.reloads.current {
            Some(Load::Refresh { .. }) => FromControl::Refresh,
            _ => FromControl::Apply(Box::new(revision.config.clone())),
        };
        let files = revision.files().map_err(|error| describe(&error))?;
        self.parent.send_with(&FromRole::Control(request), files).map_err(|error| error.to_string())?;
        self.reloads.candidate = Some(revision);
        Ok(())
    }

    fn start_next_load(&mut self) {
        while self.reloads.current.is_none() {
            let (seed, store) = (self.reloads.seed.clone(), self.store.clone());
            self.reloads.current = match (self.reloads.waiting.pop_front(), &self.revision) {
                (None, _) => return,
                (Some(Waiting::Reload(clients)), _) => {
                    self.errands.load(Change::Reload, seed, store, self.revision.clone());
                    Some(Load::Reload(clients))
                }
                (Some(Waiting::Change(client, change)), _) => {
                    let load = match &change {
                        Change::FallBack(why) => Load::FallBack(why.clone()),
                        _ => Load::Change(client),
                    };
                    self.errands.load(change, seed, store, self.revision.clone());
                    Some(load)
                }
                (Some(Waiting::Refresh(download)), Some(revision)) if self.downloads.is_loading(&download.url) => {
                    let url = download.url.clone();
                    self.errands.refresh(seed, revision.clone(), store, download);
                    Some(Load::Refresh { url })
                }
                // A reload has dropped its list meanwhile.
                (Some(Waiting::Refresh(_)), _) => None,
            };
        }
    }

    /// There is no new revision after a download that changed nothing.
    fn finish_load(&mut self, result: Result<Option<Revision>, Refusal>) -> Outcome {
        let result = result.map(|revision| revision.map(|revision| self.put_in_force(revision)).is_some());
        match (self.reloads.current.take(), result) {
            (Some(Load::Refresh { url }), result) => self.finish_refresh(&url, result.map_err(|it| it.error)),
            (Some(Load::Change(client)), result) => self.finish_change(client, result.map(drop)),
            (Some(Load::FallBack(_)), Ok(_)) => {}
            (Some(Load::FallBack(first)), Err(Refusal { error, .. })) => {
                let advice = "--unmanage starts from the file and the flags";
                return Err(format!("the stored configuration: {first}; the one before it: {error}; {advice}").into());
            }
            (_, Err(Refusal { error, .. })) if self.revision.is_none() => {
                if !Change::can_fall_back(&self.reloads.seed, &self.store) {
                    return Err(error.into());
                }
                self.reloads.waiting.push_front(Waiting::Change(None, Change::FallBack(error)));
            }
            (Some(Load::Reload(clients)), Ok(_)) => {
                self.alarms.clear(AlarmKind::ConfigRefused).into_iter().for_each(log);
                self.queries.open(
                    clients,
                    self.peers.workers(),
                    Question::Applied { revision: self.revision_number() },
                );
            }
            (Some(Load::Reload(clients)), Err(Refusal { error: why, .. })) => {
                // Unlike other alarms, each refusal is logged: someone has just edited the file and is watching.
                let line = self.alarms.raise(AlarmKind::ConfigRefused.because(&why), Now::read());
                log(line.unwrap_or_else(|| format!("alarm config_refused: {why}")));
                clients.into_iter().for_each(|client| self.socket.reply(client, &refusal(&why)));
            }
            (None, _) => return Err("a load ended that had not begun".into()),
        }
        self.start_next_load();
        Ok(())
    }

    fn put_in_force(&mut self, revision: Revision) {
        let mut known: &[String] = &[];
        match (&self.reloads.current, &self.revision) {
            (Some(Load::Refresh { url }), Some(old)) => {
                log(format_args!("refreshed the list {} as revision {}", self.downloads.name_of(url), revision.number));
                known = &old.notes.warnings;
            }
            (Some(Load::Change(_)), _) => {
                log(format_args!(
                    "applied serial {} as revision {}",
                    revision.notes.entry.standing.serial, revision.number
                ));
            }
            (_, Some(_)) => log(format_args!("reloaded as revision {}", revision.number)),
            (_, None) => {}
        }
        let news = revision.notes.warnings.iter().filter(|warning| !known.contains(warning));
        news.for_each(|warning| log(format_args!("warning: {warning}")));
        self.adopt(revision);
    }

    fn adopt(&mut self, revision: Revision) {
        let passphrase = &revision.credentials.passphrase;
        if passphrase.is_some() && self.revision.as_ref().is_some_and(|old| old.credentials.passphrase != *passphrase) {
            self.peers.typed_passphrase = None;
        }
        self.settle(&revision);
        self.peers.configure_all(&revision);
        self.follow_lists(&revision);
        self.outputs.follow(&revision.config);
        self.follow_pools(&revision.config);
        self.follow_staples(&revision);
        self.lessons.configure(&revision.config.pinning);
        self.share_exemptions();
        if self.revision.replace(Arc::new(revision)).is_none() {
            self.parent.send(&FromRole::Ready);
        }
        self.share_sites();
    }
}
