//! Plaintext as packets for monitoring tools.

mod flow;
pub mod inline;
mod port_map;
mod sharing;

pub use flow::{Framing, MARKER_MACS, MirrorFlow};
pub use port_map::{PortMapper, Shown};
pub use sharing::{flow_hash, rendezvous};
