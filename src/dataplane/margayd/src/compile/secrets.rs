//! The keys of inbound servers and the parent proxy's password, as people save them.

use std::path::Path;

use margay_ca::import::{Contents, Wanted};
use margay_model::config::Inbound;
use margay_model::message::supervisor::Input;
use margay_model::snapshot::InboundKey;
use margay_model::{Config, text};
use openssl::base64;
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::x509::{X509, X509VerifyResult};
use zeroize::Zeroizing;

use super::{Open, read};

const MAX_BYTES: usize = 1 << 20;
const MAX_CHAIN: usize = 16;

/// In the order of `config.inbound`.
pub fn inbound(config: &Config, open: Open) -> Result<Vec<InboundKey>, String> {
    let servers = config.inbound.iter().zip(1..);
    servers.map(|(server, number)| load(server, open).map_err(|why| format!("inbound #{number}: {why}"))).collect()
}

/// The value of `Proxy-Authorization`.
pub fn parent_authorization(config: &Config, open: Open) -> Result<Option<Zeroizing<String>>, String> {
    let Some(user) = &config.parent.user else { return Ok(None) };
    let password = match &config.parent.password_file {
        Some(path) => with_file(open, "parent.password_file", path, text::secret)?,
        None => Zeroizing::default(),
    };
    let pair = Zeroizing::new([user, ":", &password].concat());
    let encoded = Zeroizing::new(base64::encode_block(pair.as_bytes()));
    Ok(Some(Zeroizing::new(["Basic ", &encoded].concat())))
}

fn load(server: &Inbound, open: Open) -> Result<InboundKey, String> {
    unlock(&server.certificate, server.key.as_deref(), server.passphrase_file.as_deref(), open)
}

/// What the settings `certificate`, `key` and `passphrase_file` name.
pub(super) fn unlock(
    certificate: &Path,
    key: Option<&Path>,
    passphrase_file: Option<&Path>,
    open: Open,
) -> Result<InboundKey, String> {
    let passphrase = passphrase_file.map(|path| with_file(open, "passphrase_file", path, text::secret));
    let passphrase = passphrase.transpose()?.unwrap_or_default();
    identity(["certificate", "key"], certificate, key, &passphrase, open)
}

/// A chain and its key, which is in the certificate's file unless `key` names another. `settings` name the two.
pub(super) fn identity(
    settings: [&str; 2],
    certificate: &Path,
    key: Option<&Path>,
    passphrase: &str,
    open: Open,
) -> Result<InboundKey, String> {
    let certificates = with_file(open, settings[0], certificate, |bytes| certificates(bytes, passphrase))?;
    let (setting, path) = key.map_or((settings[0], certificate), |path| (settings[1], path));
    with_file(open, setting, path, |bytes| {
        let key = private_key(bytes, passphrase, settings[1])?;
        let mismatch = || format!("the key does not match the certificate in {}", certificate.display());
        let chain = chain_for(&key, certificates).ok_or_else(mismatch)?;
        encode(&chain, &key).map_err(|error| error.to_string())
    })
}

pub(super) fn with_file<T>(
    open: Open,
    setting: &str,
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, String> {
    read(open, Input::Named(path.into()), MAX_BYTES)
        .and_then(|bytes| parse(&Zeroizing::new(bytes)))
        .map_err(|why| format!("{setting}: {}: {why}", path.display()))
}

fn certificates(bytes: &[u8], passphrase: &str) -> Result<Vec<X509>, String> {
    let mut found = contents(bytes, Wanted::Certificates, passphrase)?.certificates;
    found.sort();
    found.dedup();
    match found.len() {
        0 => Err("no certificate found; expected PEM, DER, PKCS#7 or PKCS#12".into()),
        1..=MAX_CHAIN => Ok(found),
        count => Err(format!("found {count} certificates, expected a chain of 1 to {MAX_CHAIN}")),
    }
}

fn private_key(bytes: &[u8], passphrase: &str, setting: &str) -> Result<PKey<Private>, String> {
    let none =
        format!("no private key found; expected PEM, DER or PKCS#12, here or in the file that `{setting}` names");
    contents(bytes, Wanted::Keys, passphrase)?.keys.into_iter().next().ok_or(none)
}

fn contents<'a>(bytes: &[u8], wanted: Wanted, passphrase: &'a str) -> Result<Contents<'a>, String> {
    let mut contents = Contents::new(wanted, Some(passphrase));
    match contents.add(bytes) {
        Ok(()) => Ok(contents),
        Err(defect) if defect.code == "passphrase_required" => Err("the key is encrypted; set passphrase_file".into()),
        Err(defect) => Err(defect.text),
    }
}

/// The key's certificate, then each issuer in turn, then any others, such as cross-signed ones.
fn chain_for(key: &PKey<Private>, mut others: Vec<X509>) -> Option<Vec<X509>> {
    let has_key = |certificate: &X509| certificate.public_key().is_ok_and(|public| public.public_eq(key));
    // After a renewal under the same key, a file may hold both.
    let leaves = others.extract_if(.., |certificate| has_key(certificate));
    let mut chain = vec![leaves.reduce(|best, next| if next.not_after() > best.not_after() { next } else { best })?];
    while let Some(at) =
        chain.last().and_then(|last| others.iter().position(|ca| ca.issued(last) == X509VerifyResult::OK))
    {
        chain.push(others.remove(at));
    }
    chain.extend(others);
    Some(chain)
}

fn encode(chain: &[X509], key: &PKey<Private>) -> Result<InboundKey, ErrorStack> {
    let chain = chain.iter().map(|certificate| certificate.to_der()).collect::<Result<_, _>>()?;
    Ok(InboundKey { chain, key: Zeroizing::new(key.private_key_to_pkcs8()?) })
}

#[cfg(test)]
mod tests {
    use openssl::pkcs12::Pkcs12;
    use openssl::stack::Stack;
    use openssl::symm::Cipher;

    use super::super::trust::tests::folder;
    use super::*;
    use crate::self_test::Identity;

    /// An empty `key` or `passphrase` leaves its setting out.
    fn load_from(certificate: &[u8], key: &[u8], passphrase: &[u8]) -> Result<InboundKey, String> {
        let server = Inbound {
            certificate: "c".into(),
            key: (!key.is_empty()).then(|| "k".into()),
            passphrase_file: (!passphrase.is_empty()).then(|| "p".into()),
            ..Inbound::default()
        };
        load(&server, &mut folder(&[("c", certificate), ("k", key), ("p", passphrase)]))
    }

    #[test]
    fn every_way_of_saving_gives_the_same_key_and_each_fault_is_named() {
        let root = Identity::root().unwrap();
        let Identity { certificate, key } = Identity::server("a.test", Some(&root), -1..1).unwrap();
        let expected = encode(&[certificate.clone(), root.certificate.clone()], &key).unwrap();
        let chain = [root.certificate.to_pem().unwrap(), certificate.to_pem().unwrap()].concat();
        let both = String::from_utf8([key.private_key_to_pem_pkcs8().unwrap(), chain.clone()].concat()).unwrap();
        let notepad = format!("\u{feff}{}", both.replace('\n', " \r\n\r\n  "));
        let notepad: Vec<u8> = notepad.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut issuers = Stack::new().unwrap();
        issuers.push(root.certificate.clone()).unwrap();
        let archive = Pkcs12::builder().pkey(&key).cert(&certificate).ca(issuers).build2("a word").unwrap();
        let archive = archive.to_der().unwrap();
        let (cipher, word) = (Cipher::aes_256_cbc(), b"a word");
        let encrypted = [
            key.private_key_to_pem_pkcs8_passphrase(cipher, word).unwrap(),
            key.private_key_to_pkcs8_passphrase(cipher, word).unwrap(),
            key.ec_key().unwrap().private_key_to_pem_passphrase(cipher, word).unwrap(),
        ];

        let mut loaded = vec![load_from(both.as_bytes(), b"", b""), load_from(&notepad, b"", b"")];
        loaded.push(load_from(&expected.chain.concat(), &key.private_key_to_der().unwrap(), b""));
        for (certificate, key) in encrypted.iter().map(|key| (&chain, &**key)).chain([(&archive, &b""[..])]) {
            loaded.push(load_from(certificate, key, b"\xef\xbb\xbfa word\r\n"));
            assert!(load_from(certificate, key, b"other").err().unwrap().ends_with("wrong passphrase"));
            assert!(load_from(certificate, key, b"").err().unwrap().ends_with("set passphrase_file"));
        }
        for (case, loaded) in loaded.into_iter().map(Result::unwrap).enumerate() {
            assert!(loaded.chain == expected.chain && loaded.key == expected.key, "case {case}");
        }

        let other = Identity::root().unwrap().key.private_key_to_der().unwrap();
        let mismatch = load_from(&chain, &other, b"").err().unwrap();
        assert_eq!(mismatch, "key: k: the key does not match the certificate in c");
        assert!(load_from(&chain, b"", b"").err().unwrap().starts_with("certificate: c: no private key found"));
    }

    #[test]
    fn the_longest_passphrase_opens_every_kind_of_key() {
        let Identity { certificate, key } = Identity::root().unwrap();
        let (cipher, word) = (Cipher::aes_256_cbc(), "x".repeat(text::MAX_SECRET_BYTES));
        for encrypted in [
            key.private_key_to_pem_pkcs8_passphrase(cipher, word.as_bytes()),
            key.ec_key().unwrap().private_key_to_pem_passphrase(cipher, word.as_bytes()),
            Pkcs12::builder().pkey(&key).cert(&certificate).build2(&word).unwrap().to_der(),
        ] {
            let with =
                |word: &str| load_from(&certificate.to_pem().unwrap(), encrypted.as_ref().unwrap(), word.as_bytes());
            assert_eq!(*with(&word).unwrap().key, key.private_key_to_pkcs8().unwrap());
            assert!(with(&format!("{word}x")).err().unwrap().ends_with("at most 1024 bytes"));
        }
    }

    #[test]
    fn a_password_file_holds_one_line_however_it_was_saved() {
        let config = Config::parse(b"[parent]\nproxy = 'a:1'\nuser = 'u'\npassword_file = 'p'").unwrap();
        let with = |bytes: &[u8]| parent_authorization(&config, &mut folder(&[("p", bytes)]));
        for bytes in [&b"p w"[..], b"\xef\xbb\xbfp w\r\n\r\n", b"\xff\xfep\0 \0w\0\r\0\n\0"] {
            assert_eq!(*with(bytes).unwrap().unwrap(), "Basic dTpwIHc=");
        }
        assert_eq!(with(b"\n").unwrap_err(), "parent.password_file: p: the file is empty");
        assert!(with(b"u\np\n").unwrap_err().contains("expected one line"));
    }
}
