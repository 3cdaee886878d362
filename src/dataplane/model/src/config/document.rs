//! The text of a configuration in either syntax, and where in it things are.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_path_to_error::Segment;

use super::ConfigError;

#[derive(Clone, Copy)]
pub(super) enum Document<'a> {
    Toml(&'a str),
    Json(&'a str),
}

impl<'a> Document<'a> {
    /// No TOML document starts with a brace, and every JSON configuration does, unless it has a comment.
    pub fn new(text: &'a str) -> Document<'a> {
        if text.trim_start().starts_with(['{', '/']) { Document::Json(text) } else { Document::Toml(text) }
    }

    pub fn read<T: DeserializeOwned>(self) -> Result<T, ConfigError> {
        match self {
            Document::Json(text) if text.trim_start().starts_with('/') => {
                let line = text.lines().position(|line| line.contains('/')).map(|index| index + 1);
                Err(ConfigError { line, ..ConfigError::new(&[], "JSON has no comments, and TOML's start with #") })
            }
            Document::Toml(text) => {
                let input = toml::Deserializer::parse(text).map_err(|error| toml_syntax_error(text, &error))?;
                serde_path_to_error::deserialize(input)
                    .map_err(|error| ConfigError { setting: keys(error.path()), ..toml_error(text, error.inner()) })
            }
            Document::Json(text) => {
                let mut input = serde_json::Deserializer::from_str(text);
                let value = serde_path_to_error::deserialize(&mut input)
                    .map_err(|error| ConfigError { setting: keys(error.path()), ..json_error(error.inner()) })?;
                input.end().map_err(|error| json_error(&error))?;
                Ok(value)
            }
        }
    }

    /// The line of a setting, if the document has it.
    pub fn line_of(self, setting: &[String]) -> Option<usize> {
        match self {
            Document::Toml(text) => {
                toml_error(text, &FailAt(setting).deserialize(toml::Deserializer::parse(text).ok()?).err()?).line
            }
            Document::Json(text) => {
                json_error(&FailAt(setting).deserialize(&mut serde_json::Deserializer::from_str(text)).err()?).line
            }
        }
    }
}

/// Walks a document and fails at one setting, because both parsers tell a position only in an error.
struct FailAt<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for FailAt<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FailAt<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a section")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut section: A) -> Result<(), A::Error> {
        let (wanted, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("found"))?;
        while let Some(key) = section.next_key::<String>()? {
            if key == *wanted {
                section.next_value_seed(FailAt(rest))?;
            } else {
                section.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (wanted, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("found"))?;
        let wanted = wanted.parse().unwrap_or(usize::MAX);
        for position in 0.. {
            let item = if position == wanted {
                items.next_element_seed(FailAt(rest))?
            } else {
                items.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}

/// Up to the last key: the line tells which of a setting's values is meant.
fn keys(path: &serde_path_to_error::Path) -> Vec<String> {
    let mut segments = Vec::from_iter(path);
    while segments.pop_if(|last| !matches!(last, Segment::Map { .. })).is_some() {}
    let name = |segment: &Segment| match segment {
        Segment::Seq { index } => index.to_string(),
        _ => segment.to_string(),
    };
    segments.into_iter().map(name).collect()
}

fn toml_error(text: &str, error: &toml::de::Error) -> ConfigError {
    let line = error.span().map(|span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1);
    ConfigError { line, ..ConfigError::new(&[], plain_words(error.message())) }
}

/// There is no setting to name yet, so the line is quoted.
fn toml_syntax_error(text: &str, error: &toml::de::Error) -> ConfigError {
    let mut error = toml_error(text, error);
    let line = error.line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default().trim_matches([' ', '\t']);
    error.problem = match line {
        "" => format!("not valid TOML: {}", error.problem),
        _ => format!("not valid TOML: {}, in: {line}", error.problem),
    };
    error
}

fn json_error(error: &serde_json::Error) -> ConfigError {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    let problem = if error.is_data() { plain_words(message) } else { format!("not valid JSON: {message}") };
    ConfigError { line: Some(error.line()).filter(|&line| line > 0), ..ConfigError::new(&[], problem) }
}

/// Serde speaks of Rust's types, which mean nothing to an operator.
fn plain_words(message: &str) -> String {
    const WORDS: [(&str, &str); 12] = [
        ("expected u64", "expected a whole number"),
        ("expected u8", "expected a whole number"),
        ("expected u16", "expected a whole number"),
        ("expected u32", "expected a whole number"),
        ("invalid type: ", "found "),
        ("invalid value: ", "found "),
        ("unknown variant", "found"),
        ("found sequence", "found a list"),
        ("found map", "found a section"),
        ("expected a sequence", "expected a list in [brackets]"),
        ("expected a boolean", "expected true or false"),
        ("expected path string", "expected a file name"),
    ];
    WORDS.iter().fold(message.to_owned(), |message, (rust, plain)| message.replacen(rust, plain, 1))
}
