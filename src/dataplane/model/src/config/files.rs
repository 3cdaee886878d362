//! The files that a configuration names, and the references that stand in for paths.

use std::path::{Path, PathBuf};

use super::{Config, ConfigError, ServerCertificate};

/// Comes before the SHA-256 of an uploaded file.
pub const STORED: &str = "stored:";
const OUTPUT: &str = "output:";
const MAX_OUTPUT_NAME_BYTES: usize = 100;
/// Rotated files end in a dot and at least this many digits.
const ROTATION_DIGITS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileUse {
    Input,
    Output,
    Module,
}

pub struct NamedFile<'a> {
    /// With a dot, if it lies within another.
    pub section: &'static str,
    /// Of the table, if the section is an array.
    pub position: Option<usize>,
    /// The array within that table which holds the setting, and the position there.
    pub inner: Option<(&'static str, usize)>,
    pub key: &'static str,
    pub usage: FileUse,
    pub path: &'a Path,
}

impl Config {
    /// Every file that is named. A setting that is missing here would escape the check on documents from the socket.
    pub fn files(&self) -> Vec<NamedFile<'_>> {
        use FileUse::{Input, Module, Output};
        let Config { trust, ca, .. } = self;
        let mut settings: Vec<(_, _, _, _, &[PathBuf])> = vec![
            ("trust", None, "roots", Input, trust.roots.as_slice()),
            ("trust", None, "extra_roots", Input, &trust.extra_roots),
            ("trust", None, "distrusted", Input, &trust.distrusted),
            ("trust", None, "intermediates", Input, &trust.intermediates),
            ("ca", None, "passphrase_file", Input, ca.passphrase_file.as_slice()),
            ("ca", None, "pin_file", Input, ca.pin_file.as_slice()),
            ("ca", None, "pkcs11_module", Module, ca.pkcs11_module.as_slice()),
            ("mirror", None, "pcap", Output, self.mirror.pcap.as_slice()),
            ("events", None, "file", Output, self.events.file.as_slice()),
            ("bridge.tap", None, "file", Output, self.bridge.tap.file.as_slice()),
            ("policy", None, "bypass_files", Input, &self.policy.bypass_files),
            ("parent", None, "password_file", Input, self.parent.password_file.as_slice()),
        ];
        for (at, list) in self.lists.iter().enumerate() {
            settings.push(("lists", Some(at), "file", Input, list.file.as_slice()));
        }
        for (at, server) in self.inbound.iter().enumerate() {
            settings.push(("inbound", Some(at), "certificate", Input, std::slice::from_ref(&server.certificate)));
            settings.push(("inbound", Some(at), "key", Input, server.key.as_slice()));
            settings.push(("inbound", Some(at), "passphrase_file", Input, server.passphrase_file.as_slice()));
        }
        for (at, output) in self.outputs.iter().enumerate() {
            settings.push(("outputs", Some(at), "tls_ca", Input, output.tls_ca.as_slice()));
            settings.push(("outputs", Some(at), "tls_certificate", Input, output.tls_certificate.as_slice()));
            settings.push(("outputs", Some(at), "tls_key", Input, output.tls_key.as_slice()));
        }
        for (at, server) in self.virtual_servers.iter().enumerate() {
            settings.push(("virtual_servers", Some(at), "client_ca", Input, server.client_ca.as_slice()));
        }
        for (at, pool) in self.pools.iter().enumerate() {
            settings.push(("pools", Some(at), "tls_ca", Input, pool.tls_ca.as_slice()));
        }
        let files = settings.into_iter().flat_map(|(section, position, key, usage, paths)| {
            paths.iter().map(move |path| NamedFile { section, position, inner: None, key, usage, path })
        });
        files.chain(self.server_certificates()).collect()
    }

    fn server_certificates(&self) -> Vec<NamedFile<'_>> {
        let (section, usage, mut files) = ("virtual_servers", FileUse::Input, Vec::new());
        for (at, server) in self.virtual_servers.iter().enumerate() {
            for (inner_at, ServerCertificate { certificate, key, passphrase_file }) in
                server.certificates.iter().enumerate()
            {
                let (position, inner) = (Some(at), Some(("certificates", inner_at)));
                let paths = [Some(certificate), key.as_ref(), passphrase_file.as_ref()];
                for (key, path) in ["certificate", "key", "passphrase_file"].into_iter().zip(paths) {
                    files.extend(path.map(|path| NamedFile { section, position, inner, key, usage, path }));
                }
            }
        }
        files
    }

    pub(super) fn check_references(&self) -> Result<(), ConfigError> {
        let looks_like_one = |file: &NamedFile| {
            file.path.to_str().is_some_and(|text| text.starts_with(STORED) || text.starts_with(OUTPUT))
        };
        match self.files().into_iter().find(|file| looks_like_one(file) && !file.is_reference()) {
            Some(file) if file.usage == FileUse::Output => Err(file.error(format!(
                "expected output:NAME, with up to {MAX_OUTPUT_NAME_BYTES} letters, digits and - _ . in the name, \
                 a letter or digit first, and no rotation number last"
            ))),
            Some(file) => Err(file.error("expected stored: and the 64 lower-case hex digits of an uploaded file")),
            None => Ok(()),
        }
    }
}

impl NamedFile<'_> {
    /// Whether it stays within the state folder.
    pub fn is_reference(&self) -> bool {
        match self.usage {
            FileUse::Input => stored_name(self.path).is_some(),
            FileUse::Output => output_name(self.path).is_some(),
            FileUse::Module => false,
        }
    }

    pub fn may_be_secret(&self) -> bool {
        self.usage == FileUse::Input
            && ["ca", "parent", "inbound", "outputs", "virtual_servers"].contains(&self.section)
            && !["tls_ca", "client_ca"].contains(&self.key)
    }

    pub fn error(&self, problem: impl ToString) -> ConfigError {
        let mut setting = Vec::from_iter(self.section.split('.').map(str::to_owned));
        setting.extend(self.position.map(|position| position.to_string()));
        setting.extend(self.inner.into_iter().flat_map(|(array, position)| [array.to_owned(), position.to_string()]));
        setting.push(self.key.into());
        ConfigError { setting, ..ConfigError::new(&[], problem) }
    }
}

/// The digits of a well-formed `stored:SHA256`.
pub fn stored_name(path: &Path) -> Option<&str> {
    let digits = path.to_str()?.strip_prefix(STORED)?;
    (digits.len() == 64 && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))).then_some(digits)
}

/// The name in a well-formed `output:NAME`.
pub fn output_name(path: &Path) -> Option<&str> {
    let name = path.to_str()?.strip_prefix(OUTPUT)?;
    let is_plain = name.len() <= MAX_OUTPUT_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    (is_plain && without_rotation(name) == name).then_some(name)
}

/// The name that a file had before it was rotated.
pub fn without_rotation(name: &str) -> &str {
    let is_number = |end: &str| end.len() >= ROTATION_DIGITS && end.bytes().all(|it| it.is_ascii_digit());
    name.rsplit_once('.').filter(|(_, end)| is_number(end)).map_or(name, |(start, _)| start)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn every_file_setting_of_the_schema_is_listed() {
        let schema = Config::schema();
        let (mut document, mut expected) = (json!({}), Vec::new());
        for (section, property) in schema["properties"].as_object().unwrap() {
            let reference = property["$ref"].as_str().or(property["items"]["$ref"].as_str());
            let Some(definition) = reference.and_then(|to| schema.pointer(&to[1..])) else { continue };
            let mut table = json!({});
            for (key, setting) in definition["properties"].as_object().unwrap() {
                if setting["x-file"].is_string() {
                    table[key] = if setting["type"] == "array" { json!(["x"]) } else { json!("x") };
                    expected.push(format!("{section}.{key}"));
                }
            }
            document[section] = if property["type"] == "array" { Value::Array(vec![table]) } else { table };
        }
        assert!(schema["$defs"]["Tap"]["properties"]["file"]["x-file"].is_string());
        document["bridge"]["tap"] = json!({"file": "x"});
        expected.push("bridge.tap.file".into());
        for (key, setting) in schema["$defs"]["ServerCertificate"]["properties"].as_object().unwrap() {
            assert!(setting["x-file"].is_string());
            expected.push(format!("virtual_servers.{key}"));
        }
        document["virtual_servers"][0]["certificates"] =
            json!([{"certificate": "x", "key": "x", "passphrase_file": "x"}]);
        let config: Config = serde_json::from_value(document).unwrap();
        let mut listed: Vec<_> = config.files().iter().map(|file| format!("{}.{}", file.section, file.key)).collect();
        listed.sort();
        expected.sort();
        assert_eq!(listed, expected);
    }
}
