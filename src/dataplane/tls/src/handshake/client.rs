//! Our handshake with the client, on the origin's terms.

use std::net::IpAddr;
use std::sync::Arc;

use margay_model::event::{LegSummary, TlsVersion};
use margay_model::{Failure, Reason, Sha256, Side};
use margay_wire::hello::ClientHello;
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::ssl::{Ssl, SslVersion};
use openssl::x509::X509VerifyResult;

use super::{Contexts, Progress, check_floor, internal, keys_missing};
use crate::library::{Connection, Notes};
use crate::{Alert, Channel, Identity, TicketKeys, TicketName, certificate, ffi, sha256};

const NO_CERTIFICATE: &str = "peer did not return a certificate";

pub struct ClientTerms<'a> {
    pub hello: &'a ClientHello,
    pub client: IpAddr,
    pub identity: &'a Identity,
    /// The hash of the certificate that the origin proved.
    pub origin: &'a Sha256,
    /// The origin's choice of ALPN.
    pub protocol: Option<&'a [u8]>,
    pub floor: TlsVersion,
    /// Without them, nothing is resumed.
    pub ticket_keys: Option<&'a Arc<TicketKeys>>,
}

pub struct ClientHandshake {
    connection: Connection,
    limits_fragments: bool,
}

/// From a client's certificate that has verified.
pub struct CertificateHolder {
    pub common_name: Option<String>,
    /// Seconds since 1970.
    pub not_after: i64,
}

impl ClientHandshake {
    pub fn new(contexts: &Contexts, terms: ClientTerms<'_>) -> Result<ClientHandshake, Failure> {
        check_floor(terms.hello, terms.floor)?;
        let connection = connect(contexts, &terms).map_err(internal)?;
        Ok(ClientHandshake::over(connection, terms.hello))
    }

    pub(super) fn over(connection: Connection, hello: &ClientHello) -> ClientHandshake {
        ClientHandshake { connection, limits_fragments: hello.limits_fragments }
    }

    pub fn advance(&mut self, input: &[u8]) -> Result<Progress, Failure> {
        self.connection.feed(input);
        match self.connection.advance() {
            Ok(true) => Ok(Progress::Complete),
            Ok(false) => Ok(Progress::Waiting),
            Err(cause) => Err(self.failure(cause)),
        }
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        self.connection.take_output()
    }

    pub fn summary(&self) -> LegSummary {
        self.connection.summary()
    }

    pub fn protocol(&self) -> Option<&[u8]> {
        self.connection.ssl().selected_alpn_protocol()
    }

    /// After a resumption, this is from the session's first handshake.
    pub fn client_certificate(&self) -> Option<CertificateHolder> {
        let leaf = self.connection.ssl().peer_certificate()?;
        let name = leaf.subject_name().entries_by_nid(Nid::COMMONNAME).last();
        Some(CertificateHolder {
            common_name: name.and_then(|name| name.data().to_string().ok()),
            not_after: certificate::unix_seconds(leaf.not_after()),
        })
    }

    /// The name of the ticket that the client was given, if it takes tickets.
    pub fn ticket_issued(&self) -> Option<TicketName> {
        self.connection.notes(|notes| notes.tickets.as_ref().filter(|_| notes.tickets_sent > 0).map(|&(_, name)| name))
    }

    /// The channel, and what the client sent behind its handshake.
    pub fn finish(mut self) -> Result<(Channel, Vec<u8>), Failure> {
        let unread = self.connection.take_unread();
        let channel = match self.connection.is_tls13() && !self.limits_fragments {
            true => Channel::own(self.connection, Side::Client, false).ok_or_else(keys_missing)?,
            false => Channel::in_library(self.connection, false),
        };
        Ok((channel, unread))
    }

    fn failure(&self, cause: &'static str) -> Failure {
        let Some(alert) = self.connection.notes(|notes| notes.alert_received) else {
            return match self.connection.ssl().verify_result() {
                X509VerifyResult::OK if cause == NO_CERTIFICATE => {
                    Reason::ClientCertificateRefused.because("the client sent none")
                }
                X509VerifyResult::OK => Reason::ClientHandshakeFailed.because(cause),
                fault => Reason::ClientCertificateRefused.because(fault.error_string()),
            };
        };
        let reason = match alert {
            Alert::UNKNOWN_CA => Reason::ClientRejectedCa,
            Alert::BAD_CERTIFICATE
            | Alert::UNSUPPORTED_CERTIFICATE
            | Alert::CERTIFICATE_REVOKED
            | Alert::CERTIFICATE_EXPIRED
            | Alert::CERTIFICATE_UNKNOWN => Reason::ClientRejectedCertificate,
            _ => Reason::ClientHandshakeFailed,
        };
        reason.because(format!("the client sent {alert}"))
    }
}

fn connect(contexts: &Contexts, terms: &ClientTerms<'_>) -> Result<Connection, ErrorStack> {
    let mut ssl = Ssl::new(contexts.client())?;
    ssl.set_accept_state();
    if terms.floor == TlsVersion::Tls13 {
        ssl.set_min_proto_version(Some(SslVersion::TLS1_3))?;
    }
    terms.identity.present_on(&mut ssl)?;
    let tickets = terms.ticket_keys.and_then(|keys| Some((keys.clone(), keys.new_name()?)));
    match tickets {
        Some(_) => ffi::set_resumption_scope(&mut ssl, &resumption_scope(terms))?,
        None => ffi::disable_tickets(&mut ssl)?,
    }
    Connection::new(ssl, Notes { protocol: terms.protocol.map(<[u8]>::to_vec), tickets, ..Notes::default() })
}

/// A ticket stands for a certificate that the client saw, so it dies with any change to what that would be.
fn resumption_scope(terms: &ClientTerms<'_>) -> Sha256 {
    let client = match terms.client {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    let name = terms.hello.server_name.as_deref().unwrap_or_default();
    sha256([&terms.identity.claim[..], terms.origin, &client.octets(), name])
}
