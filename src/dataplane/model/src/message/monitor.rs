//! What workers and `control` say to each other about outputs and loops.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// One output or loop in one worker. The counts are since the last report, and `down` holds until the next one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputReport {
    pub name: String,
    /// Why it carries nothing.
    pub down: Option<String>,
    pub flows: u64,
    pub bytes: u64,
    pub lost_bytes: u64,
    /// Flows that the IPS stopped.
    pub dropped_flows: u64,
    /// Of the latest heartbeat.
    pub round_trip_micros: Option<u64>,
}

/// Which flows an on-demand capture takes: those that match every field that is not empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CaptureFilter {
    #[serde(deserialize_with = "crate::config::values::list")]
    pub clients: Vec<IpNet>,
    #[serde(deserialize_with = "crate::config::values::list")]
    pub destinations: Vec<IpNet>,
    pub ports: Vec<u16>,
    /// Patterns, as in a list.
    pub names: Vec<String>,
}
