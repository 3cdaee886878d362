//! An operator's request, and its reply.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use margay_model::Now;
use openssl::error::ErrorStack;
use serde::Deserialize;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::Estate;
use super::acquire::Order;
use super::report::Format;
use crate::Error;
use crate::import::Defect;
use crate::keystore::KeyError;

pub(super) type Secret = Zeroizing<String>;
pub(super) type Reply = Result<Value, Refusal>;

pub(super) struct Refusal {
    pub code: &'static str,
    pub text: String,
    defects: Vec<Defect>,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
enum Action {
    Status {},
    Generate(Order),
    Csr(Order),
    Import {
        files: Vec<Secret>,
        file_passphrase: Option<Secret>,
        store: Option<Value>,
    },
    Canary {
        id: String,
        networks: Vec<String>,
    },
    Activate {
        id: String,
    },
    Retire {
        id: String,
        force: Option<bool>,
    },
    Discard {
        id: String,
    },
    Rollback {
        id: Option<String>,
    },
    Export {
        id: Option<String>,
        format: Format,
    },
    Unlock {
        passphrase: Secret,
    },
    SetPassphrase {
        passphrase: Option<Secret>,
        /// Must be given, if only as null, so that an omission never removes the passphrase.
        #[serde(deserialize_with = "Option::deserialize")]
        new_passphrase: Option<Secret>,
    },
    Backup {
        passphrase: Secret,
    },
    Restore {
        data: String,
        passphrase: Secret,
        pin: Option<Secret>,
    },
    FleetStatus {},
    FleetGenerate(Order),
    FleetSign {
        id: String,
        node: String,
        csr: String,
    },
    FleetRevoke {
        id: String,
        serial: String,
    },
    FleetRetire {
        id: String,
    },
    FleetPublish {
        certificate: String,
        crl: String,
    },
}

impl Estate {
    /// Carries out one action. May block on a token, a key derivation or the disk.
    pub fn serve(&mut self, request: &Value, now: Now) -> Value {
        match parse(request).and_then(|action| self.carry_out(action, now)) {
            Ok(mut reply) => {
                reply["ok"] = true.into();
                reply
            }
            Err(Refusal { code, text, defects }) => {
                let mut reply = json!({"ok": false, "code": code, "error": text});
                if request["action"] == "import" {
                    let own = defects.is_empty().then_some(Defect { code, text });
                    let all = defects.iter().chain(&own);
                    reply["defects"] = all.map(|defect| json!({"code": defect.code, "text": defect.text})).collect();
                }
                reply
            }
        }
    }

    fn carry_out(&mut self, action: Action, now: Now) -> Reply {
        match action {
            Action::Status {} => Ok(self.status(now)),
            Action::Generate(order) => self.generate(order, now),
            Action::Csr(order) => self.csr(order, now),
            Action::Import { files, file_passphrase, store } => self.import(&files, file_passphrase, store, now),
            Action::Canary { id, networks } => self.canary(&id, &networks, now),
            Action::Activate { id } => self.activate(&id, now),
            Action::Retire { id, force } => self.retire(&id, force.unwrap_or(false), now),
            Action::Discard { id } => self.discard(&id),
            Action::Rollback { id } => self.rollback(id.as_deref(), now),
            Action::Export { id, format } => self.export(id.as_deref(), format, now),
            Action::Unlock { passphrase } => self.unlock(&passphrase, now),
            Action::SetPassphrase { passphrase, new_passphrase } => self.set_passphrase(passphrase, new_passphrase),
            Action::Backup { passphrase } => self.backup(&passphrase),
            Action::Restore { data, passphrase, pin } => self.restore(&data, &passphrase, pin, now),
            Action::FleetStatus {} => Ok(self.fleet_status(now)),
            Action::FleetGenerate(order) => self.fleet_generate(order, now),
            Action::FleetSign { id, node, csr } => self.fleet_sign(&id, &node, &csr, now),
            Action::FleetRevoke { id, serial } => self.fleet_revoke(&id, &serial, now),
            Action::FleetRetire { id } => self.fleet_retire(&id, now),
            Action::FleetPublish { certificate, crl } => self.fleet_publish(&certificate, &crl),
        }
    }
}

fn parse(request: &Value) -> Result<Action, Refusal> {
    let mut fields = request.as_object().cloned().ok_or_else(|| Refusal::bad("the request is not a JSON object"))?;
    fields.remove("op");
    // Serde would quote a PIN that came as a number.
    let store = &request["store"];
    for name in ["passphrase", "new_passphrase", "file_passphrase", "pin"] {
        if [&request[name], &store[name]].iter().any(|secret| !secret.is_null() && !secret.is_string()) {
            return Err(Refusal::bad(format!("{name} must be a string")));
        }
    }
    serde_json::from_value(fields.into()).map_err(Refusal::bad)
}

/// Takes base64 that is broken into lines too.
pub(super) fn decode(field: &str, text: &str) -> Result<Vec<u8>, Refusal> {
    let mut digits = Zeroizing::new(text.as_bytes().to_vec());
    digits.retain(|byte| !byte.is_ascii_whitespace());
    BASE64_STANDARD.decode(&*digits).map_err(|_| Refusal::bad(format!("{field} is not base64")))
}

impl Refusal {
    pub fn new(code: &'static str, text: impl ToString) -> Refusal {
        Refusal { code, text: text.to_string(), defects: Vec::new() }
    }

    pub fn bad(text: impl ToString) -> Refusal {
        Refusal::new("bad_request", text)
    }
}

impl From<Vec<Defect>> for Refusal {
    fn from(defects: Vec<Defect>) -> Refusal {
        let text = defects.iter().map(|defect| defect.text.as_str()).collect::<Vec<_>>().join("; ");
        Refusal { code: defects.first().map_or("unusable", |defect| defect.code), text, defects }
    }
}

impl From<KeyError> for Refusal {
    fn from(error: KeyError) -> Refusal {
        Refusal::new(error.code(), error)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::new(if matches!(error, Error::State { .. }) { "not_saved" } else { "unusable" }, error)
    }
}

impl From<ErrorStack> for Refusal {
    fn from(error: ErrorStack) -> Refusal {
        Error::from(error).into()
    }
}
