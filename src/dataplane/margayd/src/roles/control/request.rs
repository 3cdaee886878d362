//! What may be asked on the control socket, and the shape of a reply.

use std::fmt::Display;
use std::net::IpAddr;

use clap::Subcommand;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::authority::CaRequest;
use super::list_views::Search;
use super::managed::{Apply, Check, GetFile, PutFile};
use crate::explain;

const DEFAULT_FLOWS: u32 = 1000;
/// Bounds the size of a reply, and how long a worker is kept from its traffic.
pub const MAX_FLOWS: u32 = 10_000;

/// The empty braces make serde refuse unknown fields, which it lets through for a bare variant.
#[derive(Debug, Serialize, Deserialize, Subcommand)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
#[command(rename_all = "snake_case")]
pub enum Request {
    /// The roles, the listeners and the revision in force
    Status {},
    /// Totals, and ended flows by reason
    Counters {},
    /// The alarms that are up
    Alarms {},
    /// Every network interface, with its link, its totals and its place in the bridge
    Ports {},
    /// Each output and loop, with its state and its totals
    Outputs {},
    /// Each virtual server and pool, with the health and the load of its backends
    Balancer {},
    /// Send a made-up HTTP flow to an output, or through a loop
    TestOutput { name: String },
    /// The latest on-demand capture
    CaptureStatus {},
    /// End the on-demand capture, and wait until its file is complete
    CaptureStop {},
    #[command(skip)]
    CaptureStart(super::capture::Start),
    /// Open flows, oldest first
    Flows {
        /// The most flows to list
        #[arg(long, default_value_t = DEFAULT_FLOWS, value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_FLOWS)))]
        #[serde(default = "default_flows")]
        limit: u32,
    },
    /// End one open flow
    EndFlow {
        /// Its margay.flow_id
        id: String,
    },
    /// Read the configuration again, as SIGHUP does, and wait for the result
    Reload {},
    /// Run the self-test through every worker
    SelfTest {},
    /// Bypass all that would be inspected, and end open inspected flows; this outlasts a restart
    StopDecrypting {},
    /// Undo stop_decrypting
    ResumeDecrypting {},
    /// Each list's size, unusable lines and age
    Lists {},
    /// Download a list now, and wait for the result
    RefreshList { name: String },
    /// What would happen to a flow now, and why
    Explain(explain::Question),
    /// Names and clients that keep failing, with advice
    Suggestions {},
    /// The automatic bypasses for clients that pin
    Exemptions {},
    /// End one automatic bypass
    EndExemption { client: IpAddr, name: String },
    /// Every reason code, with who is at fault and advice
    Reasons {},
    /// A reader of the spool holds the events up to this one.
    #[command(skip)]
    Acknowledge { spool_id: String, sequence: u64 },
    /// The document in force, its serial, and whether it awaits a confirmation
    Config {},
    /// Keep a change that would otherwise be reverted
    Confirm { serial: u64 },
    /// Undo a change that awaits its confirmation
    Revert { serial: u64 },
    /// The uploaded files
    Files {},
    /// Remove an uploaded file that is not in use
    DropFile { reference: String },
    #[command(skip)]
    Check(Check),
    #[command(skip)]
    Apply(Box<Apply>),
    #[command(skip)]
    PutFile(PutFile),
    #[command(skip)]
    GetFile(GetFile),
    /// The entries of a list in force that contain a text
    SearchList(Search),
    #[command(skip)]
    PreviewList { list: serde_json::Map<String, Value> },
    /// The line as it came.
    #[command(skip)]
    #[serde(skip)]
    Replay(Vec<u8>),
    /// `margay-ca` is its client.
    #[command(skip)]
    #[serde(skip)]
    Ca(CaRequest),
}

impl Request {
    pub fn parse(line: &[u8]) -> Result<Request, String> {
        let request = serde_json::from_slice::<Value>(line).map_err(|error| format!("not JSON: {error}"))?;
        if !request["op"].is_string() {
            return Err(r#"expected an object such as {"op": "status"}"#.into());
        }
        if request["op"] == "ca" {
            return Ok(Request::Ca(CaRequest::new(request)));
        }
        match serde_json::from_value(request).map_err(|error| format!("bad request: {error}"))? {
            Request::Flows { limit } if limit > MAX_FLOWS => Err(format!("limit may be at most {MAX_FLOWS}")),
            request => Ok(request),
        }
    }
}

pub fn success(mut fields: Value) -> Value {
    fields["ok"] = true.into();
    fields
}

pub fn refusal(why: impl Display) -> Value {
    json!({"ok": false, "error": why.to_string()})
}

fn default_flows() -> u32 {
    DEFAULT_FLOWS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_optional() {
        assert!(matches!(Request::parse(b"{\"op\": \"flows\"}\r\n"), Ok(Request::Flows { limit: DEFAULT_FLOWS })));
    }

    #[test]
    fn a_bad_request_is_told_its_fault() {
        for (line, fault) in [
            ("status", "not JSON"),
            (r#"["status"]"#, "expected an object"),
            (r#"{"op": "halt"}"#, "halt"),
            (r#"{"op": "status", "verbose": true}"#, "verbose"),
            (r#"{"op": "end_flow"}"#, "`id`"),
            (r#"{"op": "flows", "limit": 10001}"#, "at most"),
        ] {
            assert!(Request::parse(line.as_bytes()).unwrap_err().contains(fault), "{line}");
        }
    }
}
