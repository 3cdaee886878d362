//! Why a configuration was refused, in one line.

use std::fmt::{self, Write};

/// A setting or a problem may quote the file, which can hold anything.
const MAX_SHOWN_CHARACTERS: usize = 240;
const ARRAYS: &[&str] = &[
    "rules",
    "lists",
    "entries",
    "tests",
    "inbound",
    "pairs",
    "stacks",
    "ports",
    "routes",
    "outputs",
    "loops",
    "port_map",
    "virtual_servers",
    "certificates",
    "pools",
    "backends",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// Counted from 1; unknown for a configuration that did not come from a file.
    pub line: Option<usize>,
    /// The keys and array positions (from 0) that lead to the setting; none if the problem is the whole document's.
    pub setting: Vec<String>,
    pub problem: String,
}

impl ConfigError {
    pub fn new(setting: &[&str], problem: impl ToString) -> ConfigError {
        let setting = setting.iter().map(ToString::to_string).collect();
        ConfigError { line: None, setting, problem: problem.to_string() }
    }

    /// People count tables from 1: `rules #4: ports`.
    fn setting_name(&self) -> String {
        let mut name = String::new();
        let (mut separator, mut in_array) = ("", false);
        for key in &self.setting {
            match key.parse::<u32>().ok().filter(|_| in_array) {
                Some(position) => {
                    name += &format!(" #{}", u64::from(position) + 1);
                    separator = ": ";
                }
                None => {
                    name.extend([separator, key]);
                    separator = ".";
                }
            }
            in_array = ARRAYS.contains(&key.as_str());
        }
        name
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(line) = self.line {
            write!(out, "line {line}: ")?;
        }
        if !self.setting.is_empty() {
            write_short(out, &self.setting_name())?;
            out.write_str(": ")?;
        }
        write_short(out, &self.problem)
    }
}

impl std::error::Error for ConfigError {}

fn write_short(out: &mut fmt::Formatter, text: &str) -> fmt::Result {
    let mut characters = text.chars();
    for character in characters.by_ref().take(MAX_SHOWN_CHARACTERS) {
        match character {
            '"' | '\'' | '\\' => out.write_char(character)?,
            _ => write!(out, "{}", character.escape_debug())?,
        }
    }
    if characters.next().is_some() { out.write_str("...") } else { Ok(()) }
}
