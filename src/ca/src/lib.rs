//! The certificate authority, and the signer that forges leaves under it.

mod authority;
mod cache;
mod certificate;
pub mod estate;
mod forge;
pub mod import;
mod key;
pub mod keystore;
mod lane;
pub mod ledger;
mod press;
mod profile;
pub mod publish;
pub mod request;
mod roster;
mod signer;
mod subordinate;
mod token_thread;

pub use authority::{Authority, Lineage};
pub use forge::Forge;
pub use key::{LeafKeys, SignatureAlgorithm, SigningKey, SoftwareKey};
pub use roster::{Assignment, Roster};
pub use signer::{Answer, Signer};
pub use token_thread::Wake;

use openssl::error::ErrorStack;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The certificate or the key cannot serve as a CA.
    #[error("{0}")]
    Unusable(&'static str),
    #[error("{file} in the signer's folder {problem}")]
    State { file: &'static str, problem: String },
    #[error(transparent)]
    Key(#[from] keystore::KeyError),
    #[error("OpenSSL failed: {0}")]
    OpenSsl(#[from] ErrorStack),
}
