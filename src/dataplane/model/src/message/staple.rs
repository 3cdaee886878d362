//! OCSP responses for the certificates of virtual servers.

use serde::{Deserialize, Serialize};

use crate::Sha256;

/// Both are DER.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StapleRequest {
    pub certificate: Vec<u8>,
    pub issuer: Vec<u8>,
}

/// A response that has been checked, and says that the certificate is good.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staple {
    pub leaf: Sha256,
    pub response: Vec<u8>,
    /// Seconds since 1970.
    pub until: i64,
}
