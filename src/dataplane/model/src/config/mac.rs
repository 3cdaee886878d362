//! Ethernet addresses as people write them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::values::{self, Written};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    /// Whether it can be one station's address, and so a frame's source.
    pub fn is_unicast(self) -> bool {
        self.0[0] & 1 == 0 && self.0 != [0; 6]
    }
}

impl Written for Mac {
    const EXPECTED: &str = "a hardware address, like \"02:00:5e:10:00:01\"";

    /// Unix writes `02:00:5e:10:00:01`, at times without leading zeros, and Windows has dashes. Switches write
    /// `0200.5e10.0001`, `0200-5e10-0001` or `02005e-100001`, and labels have no separator.
    fn read(text: &str) -> Option<Mac> {
        let groups: Vec<&str> = text.split([':', '-', '.', ' ']).collect();
        let digits: String = match groups.len() {
            6 if groups.iter().all(|group| matches!(group.len(), 1 | 2)) => {
                groups.iter().map(|group| format!("{group:0>2}")).collect()
            }
            count @ 1..=3 if groups.iter().all(|group| group.len() == 12 / count) => groups.concat(),
            _ => return None,
        };
        let mut mac = [0; 6];
        hex::decode_to_slice(digits, &mut mac).ok().map(|()| Mac(mac))
    }
}

impl FromStr for Mac {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Mac, Self::Err> {
        Mac::read(text.trim()).ok_or("not a hardware address")
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl Serialize for Mac {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() { out.collect_str(self) } else { self.0.serialize(out) }
    }
}

impl<'de> Deserialize<'de> for Mac {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Mac, D::Error> {
        if input.is_human_readable() { values::one(input) } else { Deserialize::deserialize(input).map(Mac) }
    }
}

impl JsonSchema for Mac {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Mac".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": ["02:00:5e:10:00:01"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_form_gives_the_same_address() {
        let forms = "02:00:5e:10:00:a1,02-00-5E-10-00-A1,2:0:5e:10:0:a1,0200.5e10.00a1,0200-5e10-00a1,\
                     02005e-1000a1,02005E1000A1, 02 00 5e 10 00 a1\r\n";
        for form in forms.split(',') {
            assert_eq!(form.parse::<Mac>().unwrap().to_string(), "02:00:5e:10:00:a1", "{form}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let forms = ",02:00:5e:10:00,02:00:5e:10:00:a1:ff,02:00:5e:10::a1,+2:00:5e:10:00:a1,02:00:5g:10:00:a1,\
                     200.5e10.a1,192.168.1.1,é:00:5e:10:00:a1";
        forms.split(',').for_each(|form| assert!(form.parse::<Mac>().is_err(), "{form}"));
    }
}
