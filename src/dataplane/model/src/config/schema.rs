//! The document's JSON Schema, from which the API's models and the console's forms are generated.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::validate::RANGES;
use super::values::Written;
use super::{Config, Entry, Moment, Span};

/// Their types have defaults only so that validation can name what is missing.
const REQUIRED: &[(&str, &[&str])] = &[
    ("PortPair", &["inside", "outside"]),
    ("Stack", &["name", "ports"]),
    ("StackPort", &["name", "addresses"]),
    ("Rule", &["action"]),
    ("Output", &["name"]),
    ("Loop", &["name", "inside", "outside"]),
    ("List", &["name"]),
    ("Test", &["expect"]),
    ("Inbound", &["destinations", "certificate"]),
    ("VirtualServer", &["name", "listen"]),
    ("ServerCertificate", &["certificate"]),
    ("Pool", &["name"]),
    ("Backend", &["address"]),
];

impl Config {
    pub fn schema() -> Value {
        let mut schema = schemars::schema_for!(Config).to_value();
        schema["description"] = "Margay's configuration. A setting that is left out has its default.".into();
        for &(setting, least, most) in RANGES {
            let Some((key, sections)) = setting.split_last() else { continue };
            let table = sections.iter().fold("", |table, name| {
                let section = schema.pointer(table).map_or(&Value::Null, |table| &table["properties"][name]);
                let reference = section["$ref"].as_str().or(section["items"]["$ref"].as_str());
                reference.unwrap_or_default().trim_start_matches('#')
            });
            let pointer = format!("{table}/properties/{key}");
            if let Some(number) = schema.pointer_mut(&pointer) {
                (number["minimum"], number["maximum"]) = (least.into(), most.into());
                // `uint32` and its like are no formats of JSON Schema.
                remove(number, "format");
            }
        }
        for &(table, keys) in REQUIRED {
            schema["$defs"][table]["required"] = json!(keys);
            for &key in keys {
                let setting = &mut schema["$defs"][table]["properties"][key];
                remove(setting, "default");
                if let Some(choices) = remove(setting, "anyOf") {
                    setting["$ref"] = choices[0]["$ref"].clone();
                }
            }
        }
        // A section's defaults stand beside its settings.
        let properties = schema["properties"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
        for section in properties.filter(|property| property["default"].is_object()) {
            remove(section, "default");
        }
        remove(&mut schema["$defs"]["Bridge"]["properties"]["tap"], "default");
        remove(&mut schema["$defs"]["Pool"]["properties"]["health"], "default");
        for key in ["from", "to"] {
            let port = &mut schema["$defs"]["PortMap"]["properties"][key];
            port["minimum"] = 1.into();
            remove(port, "format");
        }
        schema
    }
}

fn remove(schema: &mut Value, keyword: &str) -> Option<Value> {
    schema.as_object_mut()?.remove(keyword)
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": Span::EXPECTED,
            "anyOf": [{"type": "integer", "minimum": 0, "maximum": u16::MAX}, {"type": "string"}],
        })
    }
}

impl JsonSchema for Moment {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Moment".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": ["2027-03-31", "2027-03-31T18:00:00+02:00"]})
    }
}

/// A pattern with a note or an expiry.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "it only describes the table form of an entry")]
struct EntryTable {
    /// What matches.
    pattern: String,
    /// For people.
    note: Option<String>,
    /// From then on the entry does not match.
    expires: Option<Moment>,
}

impl JsonSchema for Entry {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Entry".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<EntryTable>()]})
    }
}
