//! Handshakes, origin verification and the TLS 1.3 record layer. Nothing here does I/O or reads a clock for a verdict.

mod alert;
mod cache;
mod certificate;
mod channel;
mod der;
mod ffi;
mod handshake;
mod identity;
mod library;
pub mod lookup;
pub mod record;
mod resumption;
mod staples;
mod verify;

pub use alert::Alert;
pub use cache::Cache;
pub use certificate::summarise;
pub use channel::Channel;
pub use handshake::{
    CertificateHolder, ClientHandshake, ClientTerms, Contexts, OriginHandshake, OriginTerms, Progress, Refusal,
    Service, ServiceSettings, ServiceTerms, Warrant,
};
pub use identity::{Identity, LeafKeys};
pub use openssl::error::ErrorStack;
pub use resumption::{OriginSession, OriginSessions, SessionScope, TicketKeys, TicketName};
pub use staples::Staples;
pub use verify::{Case, Chain, Findings, Judgement, Trust, VerifiedOrigin, Verifier};

/// The innermost cause in an OpenSSL error, without its source positions.
pub fn describe(errors: &ErrorStack) -> &'static str {
    errors.errors().iter().find_map(|error| error.reason()).unwrap_or("an unnamed OpenSSL error")
}

fn sha256<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> margay_model::Sha256 {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    parts.into_iter().for_each(|part| context.update(part));
    let mut digest = [0; 32];
    digest.copy_from_slice(context.finish().as_ref());
    digest
}
