//! From the command line and the files that it names to a snapshot.

mod balancer;
mod credentials;
mod policy;
mod roots;
mod secrets;
mod source;
mod streams;
mod trust;

use std::fs::File;
use std::io::Read;

use margay_model::config::ConfigError;
use margay_model::message::supervisor::{Input, Seed};
use margay_model::snapshot::Snapshot;
use margay_model::{Config, Now};
use margay_policy::list::Report;
use margay_policy::{Policy, Remark};

use crate::{Error, describe, supervisor};
pub use credentials::Credentials;
use policy::SnapshotBytes;
pub use policy::Tests;
pub use source::Parsed;

/// Opens a file, or says why not. In the daemon this is a request to the supervisor.
pub type Open<'a> = &'a mut dyn FnMut(Input) -> Result<File, String>;

pub struct Compiled {
    pub config: Config,
    /// As in [`Parsed`].
    pub written: serde_json::Value,
    /// A stored test that fails, and was excused.
    pub failing_test: Option<String>,
    pub snapshot: SnapshotBytes,
    pub credentials: Credentials,
    pub warnings: Vec<String>,
    /// An array, with an object for each list: `name`, `format`, `entries`, `unusable`, `problems` and `warnings`.
    pub lists: serde_json::Value,
    reports: Vec<(String, Report)>,
}

/// Why a configuration cannot be used.
#[derive(Debug)]
pub struct Fault {
    /// One line that names the file or the setting.
    pub text: String,
    /// As in [`ConfigError`].
    pub setting: Vec<String>,
}

impl From<String> for Fault {
    fn from(text: String) -> Fault {
        Fault { text, setting: Vec::new() }
    }
}

impl From<ConfigError> for Fault {
    fn from(error: ConfigError) -> Fault {
        Fault { text: error.to_string(), setting: error.setting }
    }
}

pub fn compile(parsed: Parsed, revision: u64, tests: Tests, open: Open) -> Result<Compiled, Fault> {
    let Parsed { config, written, file: document, has_trust_flag } = parsed;
    let located = |remark: Remark| Fault { text: document.locate(&remark), setting: remark.setting };
    let trust = blaming_files(&config, open, |open| trust::load(has_trust_flag, &config, open))?;
    let mut credentials = blaming_files(&config, open, |open| credentials::load(&config.ca, open))?;
    credentials.streams = blaming_files(&config, open, |open| streams::load(&config, open))?;
    let inbound = blaming_files(&config, open, |open| secrets::inbound(&config, open))?;
    let virtual_servers = blaming_files(&config, open, |open| balancer::server_keys(&config, open))?;
    let pool_roots = blaming_files(&config, open, |open| balancer::pool_roots(&config, open))?;
    let parent_authorization = blaming_files(&config, open, |open| secrets::parent_authorization(&config, open))?;
    let catalog = policy::catalog(&config, open).map_err(located)?;
    let (lists, statuses) = policy::reports(&catalog)?;
    let snapshot = Snapshot {
        revision,
        roots: trust.roots.iter().map(Vec::as_slice).collect(),
        distrusted: trust.distrusted.iter().map(Vec::as_slice).collect(),
        intermediates: trust.intermediates.iter().map(Vec::as_slice).collect(),
        inbound,
        virtual_servers,
        pool_roots,
        parent_authorization,
        lists: statuses,
        ..catalog.snapshot(config)
    };
    let (file, config) = (emit(&snapshot)?, snapshot.config);

    let rules = file.policy()?;
    let failing_test = policy::run_tests(&rules, &config, &catalog.awaited, tests).map_err(located)?;
    let remarks = [catalog.warnings, rules.warnings(&config, Now::read().unix_seconds())].concat();
    let warnings = policy::warnings(&document, &remarks, &catalog.reports);
    let (lists, reports) = (lists.into(), catalog.reports);
    Ok(Compiled { config, written, failing_test, snapshot: file, credentials, warnings, lists, reports })
}

/// Lays a failure of `load` on the setting that names the file which it opened last.
fn blaming_files<T>(config: &Config, open: Open, load: impl FnOnce(Open) -> Result<T, String>) -> Result<T, Fault> {
    let mut last = None;
    let result = load(&mut |input| open(last.insert(input).clone()));
    result.map_err(|text| {
        let culprit = config.files().into_iter().find(|file| last == Some(Input::Named(file.path.into())));
        Fault { text, setting: culprit.map(|file| file.error("").setting).unwrap_or_default() }
    })
}

/// `margayd check`: all that a reload does before it touches a listener or an output.
pub fn check(seed: &Seed) -> Result<(), Error> {
    let open: Open = &mut |input| supervisor::open_input(seed, &input);
    let parsed = Parsed::from_seed(seed, false, open).map_err(Error::Input)?;
    let compiled = compile(parsed, 1, Tests::Binding, open).map_err(|fault| Error::Input(fault.text))?;
    for warning in compiled.warnings.into_iter().chain(policy::line_remarks(&compiled.reports)) {
        crate::print(format_args!("warning: {}", crate::printable(&warning)))?;
    }
    Ok(seed.file.iter().try_for_each(|file| crate::print(format_args!("{}: ok", file.display())))?)
}

/// The rules and lists alone, for which no key or root has to be readable.
pub fn untested_policy(seed: &Seed) -> Result<(Config, Policy), String> {
    let open: Open = &mut |input| supervisor::open_input(seed, &input);
    let Parsed { config, file: document, .. } = Parsed::from_seed(seed, false, open)?;
    let catalog = policy::catalog(&config, open).map_err(|remark| document.locate(&remark))?;
    let snapshot = catalog.snapshot(config);
    let policy = emit(&snapshot)?.policy()?;
    Ok((snapshot.config, policy))
}

fn emit(snapshot: &Snapshot) -> Result<SnapshotBytes, String> {
    snapshot.emit().map(SnapshotBytes::new).map_err(|error| error.to_string())
}

pub fn read(open: Open, input: Input, most: usize) -> Result<Vec<u8>, String> {
    read_file(open(input)?, most)
}

fn read_file(file: File, most: usize) -> Result<Vec<u8>, String> {
    let too_large = || format!("the file is larger than {} MiB", most >> 20);
    let size = file.metadata().map_err(|error| describe(&error))?.len();
    let size = usize::try_from(size).ok().filter(|&size| size <= most).ok_or_else(too_large)?;
    // One allocation: growing would leave copies of a key behind, and double a list's peak.
    let mut bytes = Vec::with_capacity(size);
    file.take(most as u64 + 1).read_to_end(&mut bytes).map_err(|error| describe(&error))?;
    if bytes.len() > most { Err(too_large()) } else { Ok(bytes) }
}
