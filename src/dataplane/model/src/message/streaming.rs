//! What `control` and the supervisor say to each other about stream servers.

use std::net::SocketAddr;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::config::{Pool, VirtualServer};

/// All that one nginx serves by. It comes with a sealed file, in which each range marks a file for nginx to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub server: VirtualServer,
    pub pool: Option<Pool>,
    /// The backends that fail their checks.
    pub down: Vec<SocketAddr>,
    pub certificates: Vec<SiteCertificate>,
    /// PEM, like the next.
    pub client_roots: Option<Range<usize>>,
    pub origin_roots: Option<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteCertificate {
    /// The DNS names in the leaf.
    pub names: Vec<String>,
    /// The chain and the key.
    pub pem: Range<usize>,
    /// An OCSP answer, as DER.
    pub staple: Option<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteStatus {
    pub name: String,
    /// Of nginx's master process, while it runs.
    pub pid: Option<u32>,
    /// Why nginx does not run, or runs with earlier settings.
    pub fault: Option<String>,
}
