//! Release numbers, and their order.

use std::fmt::{self, Display};
use std::str::FromStr;

use semver::{BuildMetadata, Prerelease};
use serde::{Deserialize, Serialize};

const MAX_LENGTH: usize = 64;

/// A semantic version, but with one to four numbers, and perhaps a `v` before them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version {
    text: String,
    numbers: [u64; 4],
    prerelease: Prerelease,
}

impl Version {
    pub fn is_before(&self, other: &Self) -> bool {
        (self.numbers, &self.prerelease) < (other.numbers, &other.prerelease)
    }

    fn parse(text: &str) -> Option<Self> {
        let (rest, build) = split_suffix(text.strip_prefix(['v', 'V']).unwrap_or(text), '+')?;
        let (dotted, prerelease) = split_suffix(rest, '-')?;
        BuildMetadata::new(build).ok()?;
        let mut numbers = [0; 4];
        for (index, number) in dotted.split('.').enumerate() {
            *numbers.get_mut(index)? = number.parse().ok()?;
        }
        Some(Self { text: text.into(), numbers, prerelease: Prerelease::new(prerelease).ok()? })
    }
}

fn split_suffix(text: &str, sign: char) -> Option<(&str, &str)> {
    text.split_once(sign).map_or(Some((text, "")), |parts| (!parts.1.is_empty()).then_some(parts))
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let version = Self::parse(text.trim()).filter(|version| version.text.len() <= MAX_LENGTH);
        version.ok_or("a version looks like 1.4.0 or 1.4.0-rc.1")
    }
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.text
    }
}

impl Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_by_number_not_by_text() {
        let rising = ["0.9.0", "0.10.0-rc.2", "0.10.0-rc.10", "0.10", "0.10.0.1", "v1", "2026.01.5"];
        let rising = rising.map(|text| text.parse::<Version>().unwrap());
        for (i, left) in rising.iter().enumerate() {
            for (j, right) in rising.iter().enumerate() {
                assert_eq!(left.is_before(right), i < j, "{left} and {right}");
            }
        }
    }

    #[test]
    fn a_build_label_has_no_order() {
        let [one, two] = ["1.0.0+1", "1.0+2"].map(|text| text.parse::<Version>().unwrap());
        assert!(!one.is_before(&two) && !two.is_before(&one));
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "latest", "1..2", "1.2.3.4.5", "1.0-", "1.0+", "1.0\n2", "1.0-<b>", "-1"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
