//! TLS around a stream. The side that connects always verifies; the side that listens does if it was given roots.

use std::net::IpAddr;

use margay_model::config::Output;
use margay_model::message::recorder::StreamKeys;
use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslMode, SslOptions, SslSessionCacheMode, SslVerifyMode, SslVersion};
use openssl::x509::X509;
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};

/// For TLS 1.2: forward secrecy and AEAD only.
const CIPHERS: &str = "ECDHE+AESGCM:ECDHE+CHACHA20";

pub fn context(output: &Output, keys: &StreamKeys) -> Result<SslContext, ErrorStack> {
    let mut context = SslContext::builder(SslMethod::tls())?;
    context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
    context.set_cipher_list(CIPHERS)?;
    context.set_mode(SslMode::ENABLE_PARTIAL_WRITE | SslMode::ACCEPT_MOVING_WRITE_BUFFER);
    // Every connection shows its certificate anew.
    context.set_options(SslOptions::NO_TICKET | SslOptions::NO_RENEGOTIATION);
    context.set_session_cache_mode(SslSessionCacheMode::OFF);
    context.set_num_tickets(0)?;
    if output.address.is_some() || output.tls_ca.is_some() {
        context.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        context.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    }
    for root in &keys.roots {
        context.cert_store_mut().add_cert(X509::from_der(root)?)?;
    }
    if let Some((identity, (leaf, issuers))) = keys.identity.as_ref().and_then(|it| Some((it, it.chain.split_first()?)))
    {
        context.set_certificate(&*X509::from_der(leaf)?)?;
        for issuer in issuers {
            context.add_extra_chain_cert(X509::from_der(issuer)?)?;
        }
        context.set_private_key(&*PKey::private_key_from_pkcs8(&identity.key)?)?;
    }
    Ok(context.build())
}

pub fn session(context: &SslContext, output: &Output) -> Result<Ssl, ErrorStack> {
    let mut session = Ssl::new(context)?;
    let Some(address) = output.address else {
        session.set_accept_state();
        return Ok(session);
    };
    session.set_connect_state();
    session.param_mut().set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS | X509CheckFlags::NEVER_CHECK_SUBJECT);
    match output.tls_name.as_deref().map(|name| name.trim().trim_end_matches('.')).filter(|name| !name.is_empty()) {
        None => session.param_mut().set_ip(address.ip().to_canonical())?,
        Some(name) if let Ok(address) = name.parse::<IpAddr>() => session.param_mut().set_ip(address)?,
        Some(name) => {
            session.set_hostname(name)?;
            session.param_mut().set_host(name)?;
        }
    }
    Ok(session)
}
