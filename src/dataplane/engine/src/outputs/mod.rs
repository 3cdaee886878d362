//! Where plaintext leaves a worker.

mod attachment;

pub use attachment::{LoopPorts, MonitorPorts};
