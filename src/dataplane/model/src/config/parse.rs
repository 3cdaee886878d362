//! From a file's bytes to a valid configuration.

use serde_json::{Map, Value, json};

use super::document::Document;
use super::{
    Config, ConfigError, Inbound, List, Loop, MAX_BYTES, Output, Pool, PortMap, Rule, Test, VirtualServer, validate,
};

/// Two names less alike than this are not offered for each other.
const LEAST_LIKENESS: f64 = 0.75;
/// Far longer than any setting's name; comparing a longer one would only cost time.
const LONGEST_COMPARED: usize = 64;
/// The settings that are one of a few words and have no default, each with an example.
const UNSET_WORDS: [(&str, &str); 5] =
    [("action", "bypass"), ("expect", "bypass"), ("min_tls", "1.3"), ("bad_origin", "warn"), ("revocation", "strict")];
/// The one key of the map as which the TOML parser hands over a date.
const TOML_DATE: &str = "$__toml_private_datetime";

impl Config {
    /// Reads TOML or JSON in any encoding that [`crate::text::decode`] takes, and validates it.
    pub fn parse(bytes: &[u8]) -> Result<Config, ConfigError> {
        if bytes.len() > MAX_BYTES {
            return Err(ConfigError::new(&[], format!("a configuration may be at most {} MiB", MAX_BYTES >> 20)));
        }
        let text = crate::text::decode(bytes).map_err(|error| ConfigError::new(&[], error))?;
        let document = Document::new(&text);
        read(document).map_err(|mut error| {
            // A setting that was left at its default has no line, but its section may.
            let mut lengths = (1..=error.setting.len()).rev();
            error.line = error.line.or_else(|| lengths.find_map(|n| document.line_of(&error.setting[..n])));
            error
        })
    }

    /// A document that [`Config::parse`] accepts, as JSON: what was written, and no defaults.
    pub fn as_written(bytes: &[u8]) -> Result<Value, ConfigError> {
        let text = crate::text::decode(bytes).map_err(|error| ConfigError::new(&[], error))?;
        Document::new(&text).read().map(plain_json)
    }

    /// The line of a setting, such as `["rules", "3", "names"]`, with positions from 0. Each call reads the document.
    pub fn line_of(bytes: &[u8], setting: &[&str]) -> Option<usize> {
        let setting: Vec<String> = setting.iter().map(ToString::to_string).collect();
        Document::new(&crate::text::decode(bytes).ok()?).line_of(&setting)
    }
}

fn read(document: Document) -> Result<Config, ConfigError> {
    let given: Value = document.read()?;
    // Before names are checked, so that a newer document is refused for what it is.
    validate::numbers(&given)?;
    let shape = shape()?;
    check_names(&[], &given, &shape, &shape)?;
    let config: Config = document.read()?;
    config.validate()?;
    Ok(config)
}

/// Leaves out nulls, which mean the same as no setting, and turns TOML's own dates into text.
pub fn plain_json(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(plain_json).collect(),
        Value::Object(mut section) => section.remove(TOML_DATE).unwrap_or_else(|| {
            let given = section.into_iter().filter(|(_, value)| !value.is_null());
            given.map(|(name, value)| (name, plain_json(value))).collect()
        }),
        value => value,
    }
}

/// The defaults, with one default table in each array of tables.
pub(super) fn shape() -> Result<Value, ConfigError> {
    let (rules, lists) = (vec![Rule::default()], vec![List::default()]);
    let (tests, inbound) = (vec![Test::default()], vec![Inbound::default()]);
    let mut shape = Config { rules, lists, tests, inbound, ..Config::default() }.to_tree()?;
    shape["lists"][0]["entries"] = json!([{"pattern": "", "note": null, "expires": null}]);
    shape["bridge"]["pairs"] = json!([{"inside": "", "outside": ""}]);
    shape["stacks"] = json!([super::Stack { ports: vec![Default::default()], ..Default::default() }]);
    shape["stacks"][0]["routes"] = json!([{"to": "", "via": ""}]);
    let port_map = vec![PortMap::default()];
    shape["mirror"]["port_map"] = json!(port_map);
    shape["outputs"] = json!([Output { port_map: port_map.clone(), ..Output::default() }]);
    shape["loops"] = json!([Loop { port_map, ..Loop::default() }]);
    shape["virtual_servers"] = json!([VirtualServer { certificates: vec![Default::default()], ..Default::default() }]);
    shape["virtual_servers"][0]["listen"] = "".into();
    shape["pools"] = json!([Pool { backends: vec![Default::default()], ..Pool::default() }]);
    shape["pools"][0]["backends"][0]["address"] = "".into();
    Ok(shape)
}

/// Compares the document with the shape of the defaults. Serde would take a list for a section, and suggests nothing.
fn check_names(path: &[&str], given: &Value, default: &Value, defaults: &Value) -> Result<(), ConfigError> {
    check_quotes(path, given, default)?;
    if section(&default[0]).is_some() {
        return check_tables(path, given, &default[0], defaults);
    }
    let Some(known) = section(default) else { return Ok(()) };
    let given = given.as_object().ok_or_else(|| ConfigError::new(path, "expected a section of settings"))?;
    for (name, value) in given {
        let path = [path, &[name.as_str()]].concat();
        if !known.contains_key(name) {
            let problem = match nearest(name, known, defaults) {
                Some(nearest) => format!("unknown setting; did you mean {nearest}?"),
                None => {
                    format!("unknown setting; known here: {}", known.keys().cloned().collect::<Vec<_>>().join(", "))
                }
            };
            return Err(ConfigError::new(&path, problem));
        }
        check_names(&path, value, &default[name], defaults)?;
    }
    Ok(())
}

fn check_tables(path: &[&str], given: &Value, default: &Value, defaults: &Value) -> Result<(), ConfigError> {
    let may_be_text = path.ends_with(&["entries"]);
    let Some(tables) = given.as_array() else {
        let form = if may_be_text {
            "in [brackets]".into()
        } else {
            let keys = Vec::from_iter(path.iter().copied().filter(|key| key.parse::<usize>().is_err()));
            format!("of sections, each under [[{}]]", keys.join("."))
        };
        return Err(ConfigError::new(path, format!("expected a list {form}")));
    };
    for (position, table) in tables.iter().enumerate().filter(|(_, table)| table.is_object() || !may_be_text) {
        check_names(&[path, &[&position.to_string()]].concat(), table, default, defaults)?;
    }
    Ok(())
}

fn check_quotes(path: &[&str], given: &Value, default: &Value) -> Result<(), ConfigError> {
    let unset_word = UNSET_WORDS.iter().find(|(key, _)| path.last() == Some(key) && !given.is_null());
    let expected = match default.as_str().or(unset_word.map(|(_, example)| *example)) {
        Some("") if !given.is_string() => "text in quotes".to_owned(),
        Some(example) if !given.is_string() => format!("a word in quotes, like {example:?}"),
        _ => return Ok(()),
    };
    Err(ConfigError::new(path, format!("expected {expected}, found {given}")))
}

/// A table that is empty by default, like `dns.hosts`, has keys of the operator's choosing.
fn section(default: &Value) -> Option<&Map<String, Value>> {
    default.as_object().filter(|settings| !settings.is_empty())
}

/// Looks beside the name first, and then in other sections, for a setting that was put in the wrong one.
fn nearest(name: &str, siblings: &Map<String, Value>, defaults: &Value) -> Option<String> {
    let name = name.chars().take(LONGEST_COMPARED).collect::<String>().to_lowercase();
    let beside = siblings.keys().cloned();
    let likeness = |setting: &str| strsim::jaro_winkler(&name, setting.rsplit('.').next().unwrap_or(setting));
    // These sections repeat names that more often mean another setting.
    let mut elsewhere = setting_names(defaults);
    elsewhere.sort_by_key(|setting| {
        ["stacks.", "outputs.", "loops.", "virtual_servers.", "pools."].iter().any(|it| setting.starts_with(it))
    });
    let (likeness, best) = beside
        .chain(elsewhere)
        .map(|setting| (likeness(&setting), setting))
        .reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    let at_top = !siblings.contains_key(&best) && !best.contains('.');
    (likeness >= LEAST_LIKENESS).then(|| if at_top { format!("{best}, above the first section") } else { best })
}

/// The full name of every setting.
pub(super) fn setting_names(defaults: &Value) -> Vec<String> {
    let names_under = |(name, value): (&String, &Value)| {
        let own = section(value).is_none().then(|| name.clone());
        let below = setting_names(value.get(0).unwrap_or(value));
        own.into_iter().chain(below.iter().map(|setting| format!("{name}.{setting}"))).collect::<Vec<_>>()
    };
    section(defaults).into_iter().flatten().flat_map(names_under).collect()
}
