//! The two handshakes of an inspected or terminated flow.

mod client;
mod contexts;
mod origin;
mod service;

use margay_model::event::TlsVersion;
use margay_model::{Failure, Reason};
use margay_wire::hello::ClientHello;
use openssl::error::ErrorStack;

pub use client::{CertificateHolder, ClientHandshake, ClientTerms};
pub use contexts::Contexts;
pub use origin::{OriginHandshake, OriginTerms, Warrant};
pub use service::{Service, ServiceSettings, ServiceTerms};

use crate::Alert;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Waiting,
    Complete,
}

/// A failure, and the alert that tells the client of it.
#[derive(Debug)]
pub struct Refusal {
    pub failure: Failure,
    pub alert: Alert,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Refusal {
        Refusal { alert: Alert::for_reason(failure.reason), failure }
    }
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Refusal {
        Failure::from(reason).into()
    }
}

fn check_floor(hello: &ClientHello, floor: TlsVersion) -> Result<(), Failure> {
    match floor == TlsVersion::Tls13 && !hello.offers_tls13 {
        true => Err(Reason::BelowTlsFloor.because("the client does not offer TLS 1.3")),
        false => Ok(()),
    }
}

fn internal(errors: ErrorStack) -> Failure {
    Reason::Internal.because(crate::describe(&errors))
}

fn keys_missing() -> Failure {
    Reason::Internal.because("OpenSSL gave no traffic secrets")
}
