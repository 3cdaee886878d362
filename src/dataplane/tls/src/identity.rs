//! What we present to a client.

use std::sync::Arc;

use margay_model::Sha256;
use margay_model::event::CertificateSummary;
use margay_model::message::signer::{Issuer, KeyKind, Leaf};
use margay_wire::hello::ClientHello;
use margay_wire::name::Host;
use openssl::error::ErrorStack;
use openssl::pkey::{Id, PKey, Private};
use openssl::ssl::{Ssl, SslContext, SslMethod, SslRef};
use openssl::x509::X509;

use crate::der::Certificate;
use crate::{certificate, sha256};

const SUBJECT_ALTERNATIVE_NAME: &[u8] = &[0x55, 29, 17];

/// The keys and chain that all of one issuer's leaves share.
pub struct LeafKeys {
    issuer: Sha256,
    chain: Vec<X509>,
    ecdsa: PKey<Private>,
    rsa: PKey<Private>,
}

pub struct Identity {
    leaf: X509,
    chain: Vec<X509>,
    pub(crate) key: PKey<Private>,
    /// The hash of who vouches for the leaf, and for which names.
    pub(crate) claim: Sha256,
    pub summary: Arc<CertificateSummary>,
}

impl LeafKeys {
    pub fn new(issuer: &Issuer) -> Result<LeafKeys, ErrorStack> {
        Ok(LeafKeys {
            issuer: issuer.id,
            chain: parse_all(&issuer.chain)?,
            ecdsa: PKey::private_key_from_pkcs8(&issuer.ecdsa_key)?,
            rsa: PKey::private_key_from_pkcs8(&issuer.rsa_key)?,
        })
    }

    pub fn issuer(&self) -> Sha256 {
        self.issuer
    }

    pub fn identity(&self, leaf: &Leaf, kind: KeyKind) -> Result<Identity, ErrorStack> {
        let key = match kind {
            KeyKind::EcdsaP256 => &self.ecdsa,
            KeyKind::Rsa2048 => &self.rsa,
        };
        let (chain, issuer) = match &leaf.untrusted_issuer {
            Some(der) => (vec![X509::from_der(der)?], sha256([der.as_slice()])),
            None => (self.chain.clone(), self.issuer),
        };
        Identity::new(&leaf.der, chain, key.clone(), issuer)
    }
}

impl Identity {
    /// A server's own certificates, leaf first, and its key.
    pub fn real(chain: &[Vec<u8>], pkcs8: &[u8]) -> Result<Identity, ErrorStack> {
        let (leaf, others) = chain.split_first().map_or((&[][..], chain), |(leaf, others)| (leaf, others));
        Identity::new(leaf, parse_all(others)?, PKey::private_key_from_pkcs8(pkcs8)?, sha256([leaf]))
    }

    pub fn covers(&self, host: &Host) -> bool {
        certificate::covers(&certificate::template(&self.leaf, &self.summary), host)
    }

    pub(crate) fn dns_names(&self) -> Vec<String> {
        certificate::template(&self.leaf, &self.summary).dns_names
    }

    /// Whether the client takes signatures by this kind of key.
    pub fn suits(&self, hello: &ClientHello) -> bool {
        let schemes: &[u16] = match (self.key.id(), self.key.bits()) {
            (Id::EC, 256) => return hello.accepts_ecdsa_p256(),
            (Id::EC, 384) => &[0x0503],
            (Id::EC, 521) => &[0x0603],
            (Id::ED25519, _) => &[0x0807],
            (Id::ED448, _) => &[0x0808],
            (Id::RSA, _) => &[0x0804, 0x0805, 0x0806, 0x0401, 0x0501, 0x0601],
            // OpenSSL decides in the handshake.
            _ => return true,
        };
        hello.signature_algorithms.iter().any(|scheme| schemes.contains(scheme))
    }

    /// Fails as every handshake would, such as for a short key or a SHA-1 signature.
    pub fn check_strength(&self) -> Result<(), ErrorStack> {
        let mut ssl = Ssl::new(&SslContext::builder(SslMethod::tls_server())?.build())?;
        self.present_on(&mut ssl)
    }

    pub(crate) fn present_on(&self, ssl: &mut SslRef) -> Result<(), ErrorStack> {
        ssl.set_certificate(&self.leaf)?;
        ssl.set_private_key(&self.key)?;
        self.chain.iter().try_for_each(|certificate| ssl.add_chain_cert(certificate.clone()))
    }

    fn new(der: &[u8], chain: Vec<X509>, key: PKey<Private>, issuer: Sha256) -> Result<Identity, ErrorStack> {
        let leaf = X509::from_der(der)?;
        let names = Certificate::read(der).map_or(der, |fields| fields.items(SUBJECT_ALTERNATIVE_NAME).0);
        let summary = Arc::new(crate::summarise(&leaf, der));
        Ok(Identity { leaf, chain, key, claim: sha256([&issuer, names]), summary })
    }
}

fn parse_all(certificates: &[Vec<u8>]) -> Result<Vec<X509>, ErrorStack> {
    certificates.iter().map(|der| X509::from_der(der)).collect()
}
