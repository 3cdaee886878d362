//! The TLS roots and keys of PCAP-over-IP outputs. They are for the recorder, and stay out of the snapshot.

use margay_model::Config;
use margay_model::config::Output;
use margay_model::message::recorder::{Endpoint, StreamKeys};
use margay_model::message::supervisor::Input;

use super::secrets::{self, with_file};
use super::{Open, read, roots};

/// So that those of all outputs fit one message.
const MAX_BYTES: usize = 240 << 10;

/// By the output's name. One that is switched off needs no files.
pub fn load(config: &Config, open: Open) -> Result<Vec<(String, StreamKeys)>, String> {
    let secured = config.outputs.iter().filter(|output| output.tls && Endpoint::of(output).is_some());
    let named = secured.map(|output| match keys(output, open) {
        Ok(keys) => Ok((output.name.clone(), keys)),
        Err(why) => Err(format!("output {}: {why}", output.name)),
    });
    named.collect()
}

fn keys(output: &Output, open: Open) -> Result<StreamKeys, String> {
    let roots = match (&output.tls_ca, output.address) {
        (Some(path), _) => with_file(open, "tls_ca", path, roots::parse)?,
        (None, Some(_)) => read(open, Input::SystemRoots, roots::MAX_BYTES)
            .and_then(|bytes| roots::parse(&bytes))
            .map_err(|why| format!("set tls_ca, since the system's roots cannot be used: {why}"))?,
        (None, None) => Vec::new(),
    };
    let identity = output.tls_certificate.as_deref().map(|certificate| {
        secrets::identity(["tls_certificate", "tls_key"], certificate, output.tls_key.as_deref(), "", open)
            .map_err(|why| why.replace("set passphrase_file", "an output takes only a key without a passphrase"))
    });
    let keys = StreamKeys { roots, identity: identity.transpose()? };
    if keys.identity.is_none() && output.listen.is_some() {
        return Err("listening with tls needs tls_certificate".into());
    }
    if keys.size() > MAX_BYTES {
        return Err(format!("its certificates exceed {} KiB; name only the reader's CA in tls_ca", MAX_BYTES >> 10));
    }
    Ok(keys)
}
