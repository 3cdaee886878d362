//! Where a configuration comes from: the file and the flags, or a JSON document.

use margay_model::config::{self, ConfigError, Loop, Output, PortPair};
use margay_model::message::supervisor::{Input, Seed};
use margay_model::{Config, text};
use serde_json::{Value, json};

use super::policy::Document;
use super::{Fault, Open, read};

/// A valid configuration, of which no named file has been read yet.
pub struct Parsed {
    pub config: Config,
    /// What was written, with the flags laid over it and without defaults.
    pub written: Value,
    pub(super) file: Document,
    /// For naming the culprit in an error.
    pub(super) has_trust_flag: bool,
}

impl Parsed {
    pub fn from_seed(seed: &Seed, is_reload: bool, open: Open) -> Result<Parsed, String> {
        let (mut config, mut written, mut file) = (Config::default(), json!({}), Document::default());
        if let Some(path) = &seed.file {
            let name_it = |why: String| format!("{}: {why}", path.display());
            let bytes = read(open, Input::Config, config::MAX_BYTES).map_err(name_it)?;
            // An editor empties a file before it writes it, and the defaults would decrypt what the rules keep private.
            if is_reload && is_blank(&bytes) {
                return Err(name_it(format!("the file {BLANK}")));
            }
            config = Config::parse(&bytes).map_err(|error| name_it(error.to_string()))?;
            written = Config::as_written(&bytes).map_err(|error| name_it(error.to_string()))?;
            file = Document { path: path.display().to_string(), bytes };
        }
        config.node.get_or_insert_with(|| seed.host_name.clone());
        let tree = |config: &Config| serde_json::to_value(config).map_err(|error| error.to_string());
        let unflagged = tree(&config)?;
        override_with_flags(&mut config, seed.clone());
        config.validate().map_err(|error| error.to_string())?;
        write_changes(&mut written, &unflagged, &tree(&config)?);
        Ok(Parsed { config, written, file, has_trust_flag: seed.trust.is_some() })
    }

    /// The seed's file as it was read.
    pub fn file_bytes(&self) -> &[u8] {
        &self.file.bytes
    }

    /// TOML or JSON.
    pub fn from_text(bytes: &[u8], host_name: &str) -> Result<Parsed, ConfigError> {
        if is_blank(bytes) {
            return Err(ConfigError::new(&[], format!("the text {BLANK}")));
        }
        let mut config = Config::parse(bytes)?;
        config.node.get_or_insert_with(|| host_name.to_owned());
        Ok(Parsed { config, written: Config::as_written(bytes)?, file: Document::default(), has_trust_flag: false })
    }

    pub fn from_document(document: &Value, host_name: &str) -> Result<Parsed, Fault> {
        if !document.is_object() {
            return Err("the document must be a JSON object".to_owned().into());
        }
        let parsed = Parsed::from_text(document.to_string().as_bytes(), host_name);
        Ok(parsed.map_err(|error| ConfigError { line: None, ..error })?)
    }
}

/// The names of what `--mirror-port` and `--inline-loop` make.
const FLAG_OUTPUT: &str = "mirror";
const FLAG_LOOP: &str = "loop";
const BLANK: &str = "is empty; to return to the defaults, write `format = 1` in it";

fn is_blank(bytes: &[u8]) -> bool {
    text::decode(bytes).is_ok_and(|text| text.trim().is_empty())
}

fn override_with_flags(config: &mut Config, seed: Seed) {
    config.workers = seed.workers.or(config.workers);
    if !seed.proxy.is_empty() {
        config.proxy.listen = seed.proxy;
    }
    if !seed.transparent.is_empty() {
        config.transparent.listen = seed.transparent;
    }
    if !seed.ca_listen.is_empty() {
        config.ca.listen = seed.ca_listen;
    }
    if !seed.bridge.is_empty() {
        config.bridge.pairs = seed.bridge;
    }
    for path in seed.bypass_lists {
        if !config.policy.bypass_files.contains(&path) {
            config.policy.bypass_files.push(path);
        }
    }
    config.trust.roots = seed.trust.or(config.trust.roots.take());
    config.tls.on_client_cert = seed.on_client_cert.unwrap_or(config.tls.on_client_cert);
    config.mirror.pcap = seed.mirror_pcap.or(config.mirror.pcap.take());
    config.events.file = seed.events.or(config.events.file.take());
    if let Some(port) = seed.mirror_port {
        let unset = Output { name: FLAG_OUTPUT.into(), ..Output::default() };
        let output = found_or_added(&mut config.outputs, |output| output.name == FLAG_OUTPUT, unset);
        (output.port, output.enabled) = (Some(port), true);
    }
    if let Some(PortPair { inside, outside }) = seed.inline_loop {
        let unset = Loop { name: FLAG_LOOP.into(), ..Loop::default() };
        let ips = found_or_added(&mut config.loops, |ips| ips.name == FLAG_LOOP, unset);
        (ips.inside, ips.outside, ips.enabled) = (inside, outside, true);
    }
}

fn found_or_added<T>(tables: &mut Vec<T>, is_it: impl Fn(&T) -> bool, unset: T) -> &mut T {
    let position = tables.iter().position(is_it).unwrap_or_else(|| {
        tables.push(unset);
        tables.len() - 1
    });
    &mut tables[position]
}

/// Writes the settings in which `after` differs from `before`.
fn write_changes(written: &mut Value, before: &Value, after: &Value) {
    let Some(section) = after.as_object() else { return *written = config::plain_json(after.clone()) };
    for (name, value) in section.iter().filter(|&(name, value)| before[name] != *value) {
        write_changes(&mut written[name], &before[name], value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_file(text: &str, seed: Seed) -> Result<Config, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let seed = Seed { file: Some("margay.toml".into()), host_name: "box".into(), ..seed };
        let parsed = Parsed::from_seed(&seed, true, &mut |_| Ok(file.reopen().unwrap()))?;
        assert_eq!(Parsed::from_document(&parsed.written, "box").unwrap().config, parsed.config);
        Ok(parsed.config)
    }

    #[test]
    fn a_flag_overrides_its_own_setting_only() {
        let text = "workers = 3\n[proxy]\nlisten = ['127.0.0.1:1']\n[events]\nfile = 'a'";
        let proxy = vec!["127.0.0.1:2".parse().unwrap()];
        let config = with_file(text, Seed { proxy: proxy.clone(), ..Seed::default() }).unwrap();
        assert_eq!((config.proxy.listen, config.workers, config.events.file), (proxy, Some(3), Some("a".into())));
        assert_eq!(config.node.as_deref(), Some("box"));
    }

    #[test]
    fn the_monitor_flags_keep_the_other_settings_of_their_tables() {
        let inline_loop = Some("eth4,eth5".parse().unwrap());
        let seed = Seed { mirror_port: Some("eth3".into()), inline_loop, ..Seed::default() };
        let config = with_file("[[outputs]]\nname = 'mirror'\nport = 'eth9'\nvlan = 7", seed).unwrap();
        let ([output], [ips]) = (&config.outputs[..], &config.loops[..]) else { panic!("{config:?}") };
        assert_eq!((output.port.as_deref(), output.vlan), (Some("eth3"), Some(7)));
        assert_eq!((ips.name.as_str(), ips.ports()), ("loop", ["eth4", "eth5"]));
    }

    #[test]
    fn flags_are_validated_together_with_the_file() {
        let seed = Seed { mirror_pcap: Some("a".into()), ..Seed::default() };
        assert!(with_file("[events]\nfile = 'a'", seed).unwrap_err().contains("the same file"));
    }

    #[test]
    fn a_blank_file_is_refused_on_reload() {
        for text in ["", " \r\n\n", "\u{feff}"] {
            assert!(with_file(text, Seed::default()).unwrap_err().contains("is empty"), "{text:?}");
        }
    }

    #[test]
    fn an_error_names_the_file_and_the_line() {
        assert!(with_file("\nworkers = 0", Seed::default()).unwrap_err().starts_with("margay.toml: line 2: workers"));
    }
}
