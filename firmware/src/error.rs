//! Why a command was refused or failed.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use serde::Serialize;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{code}: {detail}")]
pub struct Error {
    pub code: Code,
    pub detail: String,
}

/// The API passes these on by name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    NotABundle,
    Unsigned,
    WrongKey,
    Altered,
    Truncated,
    ForeignPlatform,
    TooLarge,
    Downgrade,
    NewerFormat,
    Busy,
    OnTrial,
    NoPrevious,
    GivenUp,
    Invalid,
    Io,
}

impl Code {
    pub fn because(self, detail: impl Display) -> Error {
        Error { code: self, detail: detail.to_string() }
    }
}

impl Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

pub trait Context<T> {
    /// Names the action and the file in an error: "cannot VERB PATH: cause".
    fn cannot(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Code::Io.because(format!("cannot {verb} {}: {cause}", path.display())))
    }
}
