//! OpenSSL's settings for each leg.

use margay_wire::hello::ClientHello;
use openssl::error::ErrorStack;
use openssl::ssl::{
    AlpnError, SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslSessionCacheMode, SslVersion,
};

use crate::ffi;
use crate::library::Notes;

const TLS13_SUITES: &str = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
const MODERN_SUITES: &str = "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20:DHE+aRSA+AESGCM";
/// CBC and RSA key exchange, which browsers still offer.
const DATED_SUITES: &str = "ECDHE-ECDSA-AES128-SHA:ECDHE-RSA-AES128-SHA:ECDHE-ECDSA-AES256-SHA:ECDHE-RSA-AES256-SHA:\
    ECDHE-ECDSA-AES128-SHA256:ECDHE-RSA-AES128-SHA256:ECDHE-ECDSA-AES256-SHA384:ECDHE-RSA-AES256-SHA384:\
    AES128-GCM-SHA256:AES256-GCM-SHA384:AES128-SHA:AES256-SHA";
const DATED_SUITE_IDS: [u16; 12] =
    [0xc009, 0xc013, 0xc00a, 0xc014, 0xc023, 0xc027, 0xc024, 0xc028, 0x009c, 0x009d, 0x002f, 0x0035];

/// A `*` sends a key share. A group before the `/` is worth a HelloRetryRequest.
const CLASSIC_GROUPS: &str = "*X25519:P-256:P-384:P-521:X448";
const HYBRID_GROUPS: &str = "*X25519MLKEM768:SecP256r1MLKEM768:SecP384r1MLKEM1024";
const HYBRID_GROUP_IDS: [u16; 3] = [0x11ec, 0x11eb, 0x11ed];

pub struct Contexts {
    client: SslContext,
    /// By whether the client offers post-quantum groups, then dated suites: the origin is offered either only if
    /// the client does.
    origin: [[SslContext; 2]; 2],
}

impl Contexts {
    pub fn new() -> Result<Contexts, ErrorStack> {
        let pair = |hybrid| Ok::<_, ErrorStack>([for_origins(hybrid, false)?, for_origins(hybrid, true)?]);
        Ok(Contexts { client: for_clients(true)?.build(), origin: [pair(false)?, pair(true)?] })
    }

    pub(super) fn client(&self) -> &SslContext {
        &self.client
    }

    pub(super) fn origin(&self, hello: &ClientHello) -> &SslContext {
        let hybrid = hello.groups.iter().any(|group| HYBRID_GROUP_IDS.contains(group));
        let dated = hello.cipher_suites.iter().any(|suite| DATED_SUITE_IDS.contains(suite));
        &self.origin[usize::from(hybrid)][usize::from(dated)]
    }
}

fn common(method: SslMethod, hybrid: bool, dated: bool) -> Result<SslContextBuilder, ErrorStack> {
    let mut context = SslContextBuilder::new(method)?;
    context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    context.set_ciphersuites(TLS13_SUITES)?;
    context.set_cipher_list(&[MODERN_SUITES, DATED_SUITES][..1 + usize::from(dated)].join(":"))?;
    context.set_groups_list(&[HYBRID_GROUPS, CLASSIC_GROUPS][usize::from(!hybrid)..].join("/"))?;
    context.set_options(SslOptions::NO_RENEGOTIATION | SslOptions::NO_COMPRESSION);
    context.set_mode(SslMode::RELEASE_BUFFERS | SslMode::NO_AUTO_CHAIN);
    context.set_session_cache_mode(SslSessionCacheMode::OFF);
    context.set_keylog_callback(Notes::keep_secret);
    ffi::watch_messages(&mut context);
    Ok(context)
}

fn for_origins(hybrid: bool, dated: bool) -> Result<SslContext, ErrorStack> {
    let mut context = common(SslMethod::tls_client(), hybrid, dated)?;
    // Lets the handshake finish, so that the flow can name the fault or allow it. Renegotiation stays refused.
    context.set_options(SslOptions::from_bits_retain(openssl_sys::SSL_OP_LEGACY_SERVER_CONNECT));
    ffi::defer_verification(&mut context);
    Ok(context.build())
}

pub(super) fn for_clients(dated: bool) -> Result<SslContextBuilder, ErrorStack> {
    let mut context = common(SslMethod::tls_server(), true, dated)?;
    context.set_num_tickets(1)?;
    ffi::use_own_ticket_keys(&mut context)?;
    context.set_servername_callback(|_, _| Ok(()));
    context.set_alpn_select_callback(|ssl, mut offered| {
        let chosen = Notes::with(ssl, |notes| notes.protocol.clone()).flatten().ok_or(AlpnError::NOACK)?;
        while let Some((&length, rest)) = offered.split_first()
            && let Some((protocol, rest)) = rest.split_at_checked(length.into())
        {
            if protocol == chosen {
                return Ok(protocol);
            }
            offered = rest;
        }
        Err(AlpnError::ALERT_FATAL)
    });
    Ok(context)
}
