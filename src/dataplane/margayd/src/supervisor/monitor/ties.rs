//! Ties each mirror port to its hardware, so that plaintext never leaves by another socket that got its name.

use std::io;

use margay_model::config::Mac;
use margay_os::Folder;
use serde::{Deserialize, Serialize};

use crate::{describe, log};

const FILE: &str = "mirror-ports.json";
const FORMAT: u32 = 1;
/// Beyond this, the port that was longest out of use is forgotten.
const MAX_TIES: usize = 256;
const MAX_FILE_BYTES: usize = 64 << 10;

pub struct Ties {
    folder: Folder,
    /// Or why the file cannot be used. It is then left as it is, and nothing is learned.
    stored: Result<Stored, String>,
    is_saved: bool,
    has_complained: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    ports: Vec<Tie>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Tie {
    port: String,
    hardware_address: Mac,
    /// Another address has been seen. The old one's return does not undo that: who can change it can change it back.
    changed: bool,
}

impl Ties {
    pub fn load(folder: Folder) -> Ties {
        let stored = read(&folder).map_err(|why| format!("{FILE} in the state folder cannot be used: {why}"));
        Ties { folder, stored, is_saved: true, has_complained: false }
    }

    pub fn learned(&self, port: &str) -> Option<Mac> {
        self.find(port).map(|tie| tie.hardware_address)
    }

    /// Says why a port that has the address `found` must stay off.
    pub fn check(&mut self, port: &str, found: Mac, configured: Option<Mac>) -> Result<(), String> {
        let advice = format!("if that is the right port, set the output's hardware_address to {found}");
        let (tied, changed) = match (configured, &self.stored) {
            (Some(configured), _) => (configured, false),
            (None, Err(why)) => return Err(format!("{why}; {port} is {found}, and {advice}")),
            (None, Ok(_)) => self.find(port).map_or((found, false), |tie| (tie.hardware_address, tie.changed)),
        };
        if tied != found {
            self.note(Tie { port: port.into(), hardware_address: tied, changed: true });
            return Err(format!("the hardware address of {port} is {found} and should be {tied}; {advice}"));
        }
        if changed { Err(format!("{port} has had another hardware address; {advice}")) } else { Ok(()) }
    }

    /// For a port that passed its check, and is in use.
    pub fn learn(&mut self, port: &str, found: Mac) {
        self.note(Tie { port: port.into(), hardware_address: found, changed: false });
    }

    /// Writes what has changed. After a failure the ties hold in memory, and the next call tries again.
    pub fn save(&mut self) {
        let (false, Ok(stored)) = (self.is_saved, &self.stored) else { return };
        let bytes = serde_json::to_vec_pretty(stored).map_err(io::Error::from);
        match bytes.and_then(|bytes| self.folder.replace(FILE, &bytes, 0o600)) {
            Ok(()) => (self.is_saved, self.has_complained) = (true, false),
            Err(_) if self.has_complained => {}
            Err(error) => {
                self.has_complained = true;
                log(format_args!("cannot write {FILE} in the state folder: {}", describe(&error)));
            }
        }
    }

    fn find(&self, port: &str) -> Option<&Tie> {
        self.stored.as_ref().ok()?.ports.iter().find(|tie| tie.port == port)
    }

    /// Moves the tie to the end, so that those in use are the last to be forgotten.
    fn note(&mut self, tie: Tie) {
        self.is_saved &= self.find(&tie.port) == Some(&tie);
        let Ok(Stored { ports, .. }) = &mut self.stored else { return };
        ports.retain(|other| other.port != tie.port);
        ports.push(tie);
        ports.drain(..ports.len().saturating_sub(MAX_TIES));
    }
}

fn read(folder: &Folder) -> Result<Stored, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let bytes = match folder.read(FILE, MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(Stored { format: FORMAT, ports: Vec::new() });
        }
        outcome => outcome.map_err(|error| describe(&error))?,
    };
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    match serde_json::from_slice(bytes).map_err(|error| error.to_string())? {
        Version { format: FORMAT } => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
        Version { format } => Err(format!("it has format {format}, and this release reads {FORMAT}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Mac = Mac([2, 0, 0, 0, 0, 1]);
    const SECOND: Mac = Mac([2, 0, 0, 0, 0, 2]);

    #[test]
    fn a_change_outlasts_a_restart_and_the_old_address_until_one_is_configured() {
        let state = tempfile::tempdir().unwrap();
        let load = || Ties::load(Folder::open(state.path()).unwrap());
        let mut ties = load();
        assert_eq!(ties.check("eth2", FIRST, None), Ok(()));
        ties.learn("eth2", FIRST);
        assert!(ties.check("eth2", SECOND, None).unwrap_err().contains("should be 02:00:00:00:00:01"));
        ties.save();

        let mut ties = load();
        assert!(ties.check("eth2", FIRST, None).unwrap_err().contains("has had another"));
        assert_eq!(ties.check("eth2", SECOND, Some(SECOND)), Ok(()));
        ties.learn("eth2", SECOND);
        assert_eq!(ties.check("eth2", SECOND, None), Ok(()));
    }

    #[test]
    fn a_file_that_cannot_be_used_is_kept_and_admits_only_configured_addresses() {
        for (text, why) in [("{\"format\": 2}", "it has format 2"), ("{\"form", "EOF")] {
            let state = tempfile::tempdir().unwrap();
            std::fs::write(state.path().join(FILE), text).unwrap();
            let mut ties = Ties::load(Folder::open(state.path()).unwrap());
            assert!(ties.check("eth2", FIRST, None).unwrap_err().contains(why));
            assert_eq!(ties.check("eth2", FIRST, Some(FIRST)), Ok(()));
            ties.learn("eth2", FIRST);
            ties.save();
            assert_eq!(std::fs::read_to_string(state.path().join(FILE)).unwrap(), text);
        }
    }
}
