//! A compiled configuration, with what it takes to compile it again around a new download.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use margay_model::config::stored_name;
use margay_model::message::supervisor::{Input, REVISION_FILES, Seed};
use margay_model::snapshot::Snapshot;
use margay_model::text::MAX_SECRET_BYTES;
use margay_model::{Config, Sha256};
use margay_os::shared::{Mapping, seal};
use margay_policy::list;
use openssl::hash::{Hasher, MessageDigest};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::Zeroizing;

use super::Fallible;
use super::managed::{Entry, Standing};
use super::store::Store;
use crate::compile::{Compiled, Credentials, Fault, Open, Parsed, Tests, compile};
use crate::describe;

pub struct Revision {
    pub number: u64,
    pub config: Config,
    pub notes: Notes,
    pub snapshot: OwnedFd,
    pub credentials: Credentials,
    /// The files as they were read, end to end. Empty unless a list has a URL.
    sources: OwnedFd,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notes {
    pub warnings: Vec<String>,
    pub lists: Value,
    pub entry: Arc<Entry>,
    /// What a revert returns to, if the entry was applied on trial.
    pub previous: Option<Arc<Entry>>,
    /// How the change that made this revision was sensitive.
    pub sensitive: Vec<String>,
    /// A stored test that fails, and was excused.
    pub failing_test: Option<String>,
    /// Why the entry could not be written.
    pub unstored: Option<String>,
    /// Where each file lies among the sources, or why it could not be opened.
    inputs: Vec<(Input, Result<Range<usize>, String>)>,
    /// The copy that was compiled in, by URL.
    copies: BTreeMap<String, Sha256>,
}

/// A list's body as the fetcher got it.
pub struct Download {
    pub url: String,
    pub body: OwnedFd,
}

impl Revision {
    /// Reads every file afresh.
    pub fn load(
        parsed: Parsed,
        standing: Standing,
        number: u64,
        tests: Tests,
        store: &Store,
        open: Open,
    ) -> Result<Revision, Fault> {
        let (mut notes, mut sources) = (Notes::default(), Zeroizing::new(Vec::new()));
        let has_urls = parsed.config.lists.iter().any(|list| list.url.is_some());
        if has_urls {
            sources.extend_from_slice(parsed.file_bytes());
            notes.inputs.push((Input::Config, Ok(0..sources.len())));
        }
        let mut compiled = compile(parsed, number, tests, &mut |input| match input {
            Input::Downloaded(url) => notes.note_copy(store.open_copy(&url)?, url),
            Input::Named(ref path) if let Some(digits) = stored_name(path) => store.open_stored(digits),
            input if has_urls => {
                let range = open(input.clone()).and_then(|file| append(file, &mut sources));
                notes.inputs.push((input, range.clone()));
                as_file(&sources[range?])
            }
            input => open(input),
        })?;
        notes.entry = Arc::new(Entry { standing, document: compiled.written.take() });
        Ok(Revision::new(number, compiled, notes, as_file(&sources)?.into())?)
    }

    pub fn mapping(&self) -> Result<Mapping, String> {
        Mapping::open(&self.snapshot).map_err(|error| describe(&error))
    }

    /// The next revision: this one's files as they were, around `download`, which is then stored as the last good
    /// copy. None if that would change nothing.
    pub fn refreshed(&self, seed: &Seed, store: &Store, download: &Download) -> Result<Option<Revision>, String> {
        let body = Mapping::open(&download.body).map_err(|error| describe(&error))?;
        let sum = Some(openssl::sha::sha256(&body));
        let stored = store.open_copy(&download.url).ok().and_then(|mut copy| digest(&mut copy).ok());
        if stored == sum && self.notes.copies.get(&download.url) == sum.as_ref() {
            return Ok(None);
        }
        self.vet(&download.url, &body)?;
        let sources = Mapping::open(&self.sources).map_err(|error| describe(&error))?;
        let mut notes = self.notes.clone();
        let open: Open = &mut |input| match input {
            Input::Named(ref path) if let Some(digits) = stored_name(path) => store.open_stored(digits),
            Input::Downloaded(url) if url == download.url => notes.note_copy(as_file(&body)?, url),
            Input::Downloaded(url) => notes.note_copy(store.open_copy(&url)?, url),
            input => {
                let found = self.notes.inputs.iter().find(|(read, _)| *read == input);
                let range = found.ok_or("the configuration in force did not read it")?.1.clone()?;
                as_file(sources.get(range).ok_or("the kept copy is damaged")?)
            }
        };
        let Entry { standing, document } = &*self.notes.entry;
        let parsed = match standing.is_managed() {
            true => Parsed::from_document(document, &seed.host_name).map_err(|fault| fault.text)?,
            false => Parsed::from_seed(seed, false, open)?,
        };
        let tests = match self.notes.failing_test {
            _ if !standing.is_managed() => Tests::Binding,
            Some(_) => Tests::PassedAt(standing.tested),
            None => Tests::PassedWithListsAt(standing.tested),
        };
        let compiled = compile(parsed, self.number + 1, tests, open).map_err(|fault| fault.text)?;
        let sources = self.sources.try_clone().map_err(|error| describe(&error))?;
        let next = Revision::new(self.number + 1, compiled, notes, sources)?;
        store.save_copy(&download.url, &body)?;
        Ok(Some(next))
    }

    /// What the supervisor keeps for a restarted `control`.
    pub fn files(&self) -> io::Result<Vec<OwnedFd>> {
        // Room for the secrets with every byte escaped, since growing would leave copies behind.
        let keys: usize = self.credentials.streams.iter().map(|(_, keys)| 5 * keys.size() + 256).sum();
        let mut credentials = Zeroizing::new(Vec::with_capacity(16 * MAX_SECRET_BYTES + keys));
        serde_json::to_writer(&mut *credentials, &self.credentials)?;
        let notes = seal(&serde_json::to_vec(&self.notes)?)?;
        Ok(vec![self.snapshot.try_clone()?, self.sources.try_clone()?, notes, seal(&credentials)?])
    }

    pub fn from_files(files: Vec<OwnedFd>) -> Fallible<Revision> {
        let [snapshot, sources, notes, credentials] =
            <[OwnedFd; REVISION_FILES]>::try_from(files).map_err(|_| "out of descriptors")?;
        let mapping = Mapping::open(&snapshot)?;
        let Snapshot { revision: number, config, .. } = Snapshot::parse(&mapping)?;
        let credentials = serde_json::from_slice(&Mapping::open(credentials)?)?;
        Ok(Revision {
            number,
            config,
            credentials,
            notes: serde_json::from_slice(&Mapping::open(notes)?)?,
            snapshot,
            sources,
        })
    }

    fn new(number: u64, compiled: Compiled, notes: Notes, sources: OwnedFd) -> Result<Revision, String> {
        let snapshot =
            seal(&compiled.snapshot).map_err(|error| format!("cannot store the snapshot: {}", describe(&error)))?;
        let notes =
            Notes { warnings: compiled.warnings, lists: compiled.lists, failing_test: compiled.failing_test, ..notes };
        Ok(Revision { number, config: compiled.config, credentials: compiled.credentials, notes, snapshot, sources })
    }

    /// Several lists may take their categories from one URL, and the body must suit them all.
    fn vet(&self, url: &str, body: &[u8]) -> Result<(), String> {
        self.config.lists.iter().filter(|list| list.url.as_deref() == Some(url)).try_for_each(|list| {
            let reading =
                list::Reading { format: list.format, subdomains: list.subdomains, categories: &list.categories };
            list::compile(body, &reading)?.1.is_plausible_download()
        })
    }
}

impl Notes {
    fn note_copy(&mut self, mut copy: File, url: String) -> Result<File, String> {
        self.copies.insert(url, digest(&mut copy).map_err(|error| describe(&error))?);
        Ok(copy)
    }
}

/// Lists are the largest files. One byte more lets the compiler refuse what is too large.
fn append(file: File, sources: &mut Vec<u8>) -> Result<Range<usize>, String> {
    let start = sources.len();
    file.take(list::MAX_BYTES as u64 + 1).read_to_end(sources).map_err(|error| describe(&error))?;
    Ok(start..sources.len())
}

fn as_file(bytes: &[u8]) -> Result<File, String> {
    let rewound = seal(bytes).map(File::from).and_then(|mut file| file.rewind().map(|()| file));
    rewound.map_err(|error| format!("cannot keep a copy in memory: {}", describe(&error)))
}

/// Leaves the file at its start.
fn digest(file: &mut File) -> io::Result<Sha256> {
    let mut hasher = Hasher::new(MessageDigest::sha256())?;
    io::copy(file, &mut hasher)?;
    file.rewind()?;
    Sha256::try_from(&*hasher.finish()?).map_err(io::Error::other)
}
