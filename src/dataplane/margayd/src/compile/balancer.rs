//! The certificates, keys and roots of virtual servers and pools. What is switched off needs no files.

use std::path::Path;

use margay_model::Config;
use margay_model::config::{Pool, ServerCertificate, VirtualServer};
use margay_model::snapshot::ServerKeys;
use margay_tls::Identity;

use super::secrets::{unlock, with_file};
use super::{Open, roots};

/// In the order of `config.virtual_servers`.
pub fn server_keys(config: &Config, open: Open) -> Result<Vec<ServerKeys>, String> {
    let load =
        |server: &VirtualServer| keys(server, open).map_err(|why| format!("virtual server {}: {why}", server.name));
    config.virtual_servers.iter().map(load).collect()
}

/// In the order of `config.pools`.
pub fn pool_roots(config: &Config, open: Open) -> Result<Vec<Vec<Vec<u8>>>, String> {
    let load = |pool: &Pool| {
        anchors("tls_ca", pool.tls_ca.as_deref(), open).map_err(|why| format!("pool {}: {why}", pool.name))
    };
    config.pools.iter().map(load).collect()
}

fn keys(server: &VirtualServer, open: Open) -> Result<ServerKeys, String> {
    if !server.enabled {
        return Ok(ServerKeys::default());
    }
    let certificates = server.certificates.iter().map(|ServerCertificate { certificate, key, passphrase_file }| {
        let real = unlock(certificate, key.as_deref(), passphrase_file.as_deref(), open)?;
        match Identity::real(&real.chain, &real.key).and_then(|identity| identity.check_strength()) {
            Ok(()) => Ok(real),
            Err(errors) => Err(format!(
                "certificate: {}: TLS refuses it: {}",
                certificate.display(),
                margay_tls::describe(&errors)
            )),
        }
    });
    let certificates = certificates.collect::<Result<_, _>>()?;
    Ok(ServerKeys { certificates, client_roots: anchors("client_ca", server.client_ca.as_deref(), open)? })
}

fn anchors(setting: &str, path: Option<&Path>, open: Open) -> Result<Vec<Vec<u8>>, String> {
    path.map_or(Ok(Vec::new()), |path| with_file(open, setting, path, roots::parse))
}
