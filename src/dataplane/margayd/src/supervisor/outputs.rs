//! Opens and rotates the event file and the capture for the recorder, which can reach no path itself.

mod names;

mod captures;
mod place;
mod streams;

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use margay_model::Config;
use margay_model::config::output_name;
use margay_model::message::recorder::{Medium, OutputKind, OutputState, Outputs, Reopen};
use margay_os::Folder;

use crate::state::OUTPUTS;
pub use captures::create_capture;
use place::Place;
pub use streams::StreamSockets;

const MIB: u64 = 1 << 20;

/// The outputs of one configuration.
pub struct OutputFiles {
    node: String,
    spool_bytes: u64,
    events: Option<Target>,
    capture: Option<Target>,
    tap: Option<Target>,
}

struct Target {
    kind: OutputKind,
    path: PathBuf,
    /// None for standard output.
    place: Option<Place>,
    /// From the check in `open`. Closing it would tell a FIFO's reader that the stream has ended.
    opened: Option<(File, Medium)>,
    /// The last file that was removed. Its blocks are freed when it is closed.
    evicted: Option<File>,
}

impl OutputFiles {
    /// Checks that every output can be opened. At most it creates empty files.
    pub fn open(config: &Config, state: &Path) -> Result<OutputFiles, String> {
        let (events, mirror, tap) = (&config.events, &config.mirror, &config.bridge.tap);
        let target = |kind, path: &Option<PathBuf>, file_mib, disk_mib| {
            path.as_deref().map(|path| Target::new(kind, path, state, file_mib, disk_mib)).transpose()
        };
        let outputs = OutputFiles {
            node: config.node.clone().unwrap_or_default(),
            spool_bytes: u64::from(events.spool_mib) * MIB,
            events: target(OutputKind::Events, &events.file, events.file_mib, events.disk_mib)?,
            capture: target(OutputKind::Capture, &mirror.pcap, mirror.file_mib, mirror.disk_mib)?,
            tap: target(OutputKind::Tap, &tap.file, tap.file_mib, tap.disk_mib)?,
        };
        let targets: Vec<&Target> = [&outputs.events, &outputs.capture, &outputs.tap].into_iter().flatten().collect();
        for (position, target) in targets.iter().enumerate().filter(|(_, target)| target.identity().is_some()) {
            if let Some(other) = targets[..position].iter().find(|other| other.identity() == target.identity()) {
                return Err(target.describe(io::Error::other(format!("is also {}", other.kind.setting()))));
            }
        }
        Ok(outputs)
    }

    /// Every output, for a recorder that has just started or whose configuration has changed.
    pub fn hand_over(&mut self) -> (Outputs, Vec<OwnedFd>) {
        self.answer(
            &[OutputKind::Events, OutputKind::Capture, OutputKind::Tap].map(|output| Reopen { output, full: None }),
        )
    }

    pub fn reopen(&mut self, request: Reopen) -> (Outputs, Vec<OwnedFd>) {
        self.answer(&[request])
    }

    /// Call it once the answer has been sent: freeing a large file takes longer than the workers' rings last.
    pub fn free_evicted(&mut self) {
        [&mut self.events, &mut self.capture, &mut self.tap].into_iter().flatten().for_each(|it| it.evicted = None);
    }

    fn answer(&mut self, requests: &[Reopen]) -> (Outputs, Vec<OwnedFd>) {
        let mut outputs = Outputs { node: self.node.clone(), spool_bytes: self.spool_bytes, changes: Vec::new() };
        let mut fds = Vec::new();
        for request in requests {
            let target = match request.output {
                OutputKind::Events => &mut self.events,
                OutputKind::Capture => &mut self.capture,
                OutputKind::Tap => &mut self.tap,
            };
            let state = target.as_mut().map_or(OutputState::Off, |target| match target.reopen(request.full) {
                Ok(Some((file, medium))) => {
                    fds.push(file.into());
                    OutputState::Open(medium)
                }
                Ok(None) => OutputState::NoReader,
                Err(error) => OutputState::Failed(target.describe(error)),
            });
            outputs.changes.push((request.output, state));
        }
        (outputs, fds)
    }
}

impl Target {
    fn new(kind: OutputKind, path: &Path, state: &Path, file_mib: u32, disk_mib: u32) -> Result<Target, String> {
        let mut target = Target { kind, path: path.to_owned(), place: None, opened: None, evicted: None };
        if let Some(name) = output_name(path) {
            let made = Folder::open(state).and_then(|state| state.subfolder(OUTPUTS));
            let made = made.and_then(|folder| names::admit(&folder, name));
            let place = made.and_then(|()| Place::new(kind, &state.join(OUTPUTS).join(name), file_mib, disk_mib));
            let place = place.map_err(|error| target.describe(error))?;
            target.place.insert(place).is_shared = true;
        } else if path != Path::new("-") && path != Path::new("/dev/stdout") {
            target.place = Some(Place::new(kind, path, file_mib, disk_mib).map_err(|error| target.describe(error))?);
        }
        match target.open() {
            Ok(opened) => target.opened = opened,
            // A full disk is an alarm, and no reason to carry no traffic.
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {}
            Err(error) => return Err(target.describe(error)),
        }
        Ok(target)
    }

    fn reopen(&mut self, full: Option<u64>) -> io::Result<Option<(File, Medium)>> {
        if let Some(place) = self.place.as_ref().filter(|place| !place.is_device) {
            self.evicted = place.rotate(full)?;
        }
        match self.opened.take() {
            Some(opened) if full.is_none() => Ok(Some(opened)),
            _ => self.open(),
        }
    }

    fn open(&self) -> io::Result<Option<(File, Medium)>> {
        let Some(place) = &self.place else {
            if self.kind != OutputKind::Events && io::stdout().is_terminal() {
                return Err(io::Error::other("is a terminal"));
            }
            let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            let medium = if file.metadata()?.is_file() { Medium::Stream } else { Medium::BlockingStream };
            return Ok(Some((file, medium)));
        };
        place.open()
    }

    fn identity(&self) -> Option<(u64, u64)> {
        let metadata = self.opened.as_ref()?.0.metadata().ok()?;
        (!metadata.file_type().is_char_device()).then(|| (metadata.dev(), metadata.ino()))
    }

    fn describe(&self, error: io::Error) -> String {
        format!("{} {}: {}", self.kind.setting(), self.path.display(), crate::describe(&error))
    }
}

#[cfg(test)]
mod tests;
