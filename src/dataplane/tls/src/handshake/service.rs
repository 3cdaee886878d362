//! Handshakes under a published service's own certificates.

use std::collections::HashMap;
use std::sync::Arc;

use margay_model::config::{ClientCertificates, Profile};
use margay_model::{Now, Reason, Sha256};
use margay_wire::hello::ClientHello;
use margay_wire::name::Host;
use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslOptions, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::verify::X509VerifyFlags;

use super::{ClientHandshake, Refusal, contexts, internal};
use crate::library::{Connection, Notes};
use crate::{Alert, Identity, Staples, TicketKeys, ffi, sha256};

pub struct Service {
    context: SslContext,
    /// The first serves the names that none covers.
    identities: Vec<Identity>,
    /// Places in `identities`, by each DNS name or wildcard that they hold.
    by_name: HashMap<String, Vec<usize>>,
    protocols: Vec<String>,
    /// The hash of all that decides who is let in.
    admission: Sha256,
}

pub struct ServiceSettings<'a> {
    pub name: &'a str,
    pub identities: Vec<Identity>,
    pub profile: Profile,
    pub client_certificates: ClientCertificates,
    /// DER.
    pub client_authorities: &'a [Vec<u8>],
    /// ALPN, the most wanted first.
    pub protocols: &'a [String],
}

pub struct ServiceTerms<'a> {
    pub hello: &'a ClientHello,
    pub name: Option<&'a Host>,
    pub ticket_keys: &'a Arc<TicketKeys>,
    pub staples: Option<&'a Staples>,
    pub now: Now,
}

impl Service {
    pub fn new(settings: ServiceSettings<'_>) -> Result<Service, ErrorStack> {
        let ServiceSettings { name, identities, profile, client_certificates, client_authorities, protocols } =
            settings;
        let mut context = contexts::for_clients(profile == Profile::Compatible)?;
        context.set_options(SslOptions::CIPHER_SERVER_PREFERENCE | SslOptions::PRIORITIZE_CHACHA);
        context.set_status_callback(|ssl| match Notes::with(ssl, |notes| notes.staple.clone()).flatten() {
            Some(staple) => ssl.set_ocsp_status(&staple).map(|()| true),
            None => Ok(false),
        })?;
        let mode = match client_certificates {
            ClientCertificates::Off => SslVerifyMode::NONE,
            ClientCertificates::Optional => SslVerifyMode::PEER,
            ClientCertificates::Required => SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
        };
        context.set_verify(mode);
        trust_for_clients(&mut context, client_authorities)?;
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (place, identity) in identities.iter().enumerate() {
            identity.dns_names().into_iter().for_each(|name| by_name.entry(name).or_default().push(place));
        }
        let authorities = sha256(client_authorities.iter().map(Vec::as_slice));
        let admission = sha256([&authorities[..], &mode.bits().to_be_bytes(), name.as_bytes()]);
        Ok(Service { context: context.build(), identities, by_name, protocols: protocols.to_vec(), admission })
    }

    pub fn accept(&self, terms: ServiceTerms<'_>) -> Result<ClientHandshake, Refusal> {
        let ServiceTerms { hello, name, ticket_keys, staples, now } = terms;
        let identity = self.identity_for(name, hello).ok_or(Reason::Internal.because("no certificate is set"))?;
        let notes = Notes {
            protocol: self.protocol_for(hello)?,
            tickets: ticket_keys.new_name().map(|name| (ticket_keys.clone(), name)),
            staple: staples.and_then(|staples| staples.fresh(&identity.summary.sha256, now)),
            ..Notes::default()
        };
        let connection = self.connect(identity, hello, notes).map_err(internal)?;
        Ok(ClientHandshake::over(connection, hello))
    }

    fn connect(&self, identity: &Identity, hello: &ClientHello, notes: Notes) -> Result<Connection, ErrorStack> {
        let mut ssl = Ssl::new(&self.context)?;
        ssl.set_accept_state();
        identity.present_on(&mut ssl)?;
        // A ticket must not open another service, nor outlive the CA that let its client in.
        let name = hello.server_name.as_deref().unwrap_or_default();
        ffi::set_resumption_scope(&mut ssl, &sha256([&self.admission[..], &identity.claim, name]))?;
        if notes.tickets.is_none() {
            ffi::disable_tickets(&mut ssl)?;
        }
        Connection::new(ssl, notes)
    }

    /// An exact name goes before a wildcard, and a key that the client can check before one that it cannot.
    fn identity_for(&self, name: Option<&Host>, hello: &ClientHello) -> Option<&Identity> {
        let (exact, wildcard) = match name {
            Some(Host::Name(name)) if self.identities.len() > 1 => {
                let wildcard = name.split_once('.').and_then(|(_, parent)| self.by_name.get(&format!("*.{parent}")));
                (self.by_name.get(name), wildcard)
            }
            _ => (None, None),
        };
        let mut covering = exact.into_iter().chain(wildcard).flatten().map(|&place| &self.identities[place]);
        let suits = |identity: &&Identity| identity.suits(hello);
        match covering.clone().next() {
            Some(first) => covering.find(suits).or(Some(first)),
            None => self.identities.iter().find(suits).or(self.identities.first()),
        }
    }

    fn protocol_for(&self, hello: &ClientHello) -> Result<Option<Vec<u8>>, Refusal> {
        if self.protocols.is_empty() || hello.protocols.is_empty() {
            return Ok(None);
        }
        let mut ours = self.protocols.iter().map(String::as_bytes);
        match ours.find(|ours| hello.protocols.iter().any(|offered| offered == ours)) {
            Some(protocol) => Ok(Some(protocol.to_vec())),
            None => Err(Refusal {
                failure: Reason::ClientHandshakeFailed.because("the client offers none of the protocols in alpn"),
                alert: Alert::NO_APPLICATION_PROTOCOL,
            }),
        }
    }
}

fn trust_for_clients(context: &mut SslContextBuilder, authorities: &[Vec<u8>]) -> Result<(), ErrorStack> {
    // An issuing CA may be named without its root.
    context.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    for der in authorities {
        let authority = X509::from_der(der)?;
        context.add_client_ca(&authority)?;
        context.cert_store_mut().add_cert(authority)?;
    }
    Ok(())
}
