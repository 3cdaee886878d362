//! Where plaintext leaves a worker.

mod attachment;
pub mod feed;

pub use attachment::{LoopPorts, MonitorPorts};
