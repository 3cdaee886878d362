//! What workers and `control` say to each other about backends. A backend is known by its pool and its address.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// A verdict, after `rise` and `fall`. A backend that has none yet counts as healthy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackendHealth {
    pub pool: String,
    pub backend: SocketAddr,
    pub healthy: bool,
    /// Why the last check failed.
    pub detail: Option<String>,
}

/// One backend in one worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackendLoad {
    pub pool: String,
    pub backend: SocketAddr,
    /// Open now. It holds until the next report on this backend.
    pub connections: u64,
    /// Begun since the last report.
    pub started: u64,
}
