//! A `ca` request. The signer judges its fields, which may hold secrets.

use std::fmt;

use serde_json::{Value, json};
use zeroize::{Zeroize, Zeroizing};

/// The object without its `op`. Wiped when dropped.
pub struct CaRequest(Value);

impl CaRequest {
    pub fn new(mut fields: Value) -> CaRequest {
        fields.as_object_mut().map(|fields| fields.remove("op"));
        CaRequest(fields)
    }

    pub(super) fn bare(action: &str) -> CaRequest {
        CaRequest(json!({"action": action}))
    }

    pub(super) fn fields(&self) -> &Value {
        &self.0
    }

    pub(super) fn action(&self) -> &str {
        self.0["action"].as_str().unwrap_or_default()
    }

    /// An action that is not known here counts as a change.
    pub(super) fn is_change(&self) -> bool {
        let questions = ["status", "fleet_status", "export", "backup", "ledger_verify", "ledger_find", "ledger_export"];
        !questions.contains(&self.action())
    }

    /// Sized first, because a buffer that grows leaves copies behind.
    pub(super) fn text(&self) -> Zeroizing<String> {
        struct Length(usize);
        impl fmt::Write for Length {
            fn write_str(&mut self, piece: &str) -> fmt::Result {
                self.0 += piece.len();
                Ok(())
            }
        }
        let mut length = Length(0);
        let _ = fmt::write(&mut length, format_args!("{}", self.0));
        let mut text = Zeroizing::new(String::with_capacity(length.0));
        let _ = fmt::write(&mut *text, format_args!("{}", self.0));
        text
    }
}

impl fmt::Debug for CaRequest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("CaRequest").finish_non_exhaustive()
    }
}

impl Drop for CaRequest {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

fn wipe(value: &mut Value) {
    match value {
        Value::String(text) => text.zeroize(),
        Value::Array(items) => items.iter_mut().for_each(wipe),
        Value::Object(fields) => fields.values_mut().for_each(wipe),
        _ => {}
    }
}

pub(super) fn failure(code: &str, why: impl fmt::Display) -> Value {
    json!({"ok": false, "code": code, "error": why.to_string()})
}
