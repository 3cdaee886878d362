//! The files that unlock the CA's keys. What they hold is for the signer, and stays out of the snapshot.

use std::path::PathBuf;

use margay_model::config::Ca;
use margay_model::message::recorder::StreamKeys;
use margay_model::text;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::Open;
use super::secrets::with_file;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub passphrase: Option<Zeroizing<String>>,
    pub pin: Option<Zeroizing<String>>,
    /// For the recorder, by the name of the output.
    pub streams: Vec<(String, StreamKeys)>,
}

pub fn load(ca: &Ca, open: Open) -> Result<Credentials, String> {
    let mut load = |setting: &str, path: &Option<PathBuf>| {
        path.as_deref().map(|path| with_file(open, setting, path, text::secret)).transpose()
    };
    let passphrase = load("ca.passphrase_file", &ca.passphrase_file)?;
    Ok(Credentials { passphrase, pin: load("ca.pin_file", &ca.pin_file)?, streams: Vec::new() })
}

#[cfg(test)]
mod tests {
    use super::super::trust::tests::folder;
    use super::*;

    #[test]
    fn a_secret_is_the_same_however_it_was_saved() {
        let ca = Ca { pin_file: Some("p".into()), ..Ca::default() };
        let with = |bytes: &[u8]| load(&ca, &mut folder(&[("p", bytes)])).map(|found| found.pin.unwrap().to_string());
        for bytes in [&b"1 2"[..], b"1 2\n", b"\xef\xbb\xbf1 2\r\n\r\n", b"\xff\xfe1\0 \x002\0\r\0\n\0"] {
            assert_eq!(with(bytes).unwrap(), "1 2");
        }
        assert_eq!(with(b"\r\n").unwrap_err(), "ca.pin_file: p: the file is empty");
        assert!(with(b"1\n2").unwrap_err().contains("one line"));
    }
}
