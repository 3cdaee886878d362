//! Pools, health checks and direct server return. Nothing here does I/O or reads a clock.

pub mod dsr;
pub mod health;
pub mod maglev;
mod pools;
pub mod proxy_header;

pub use health::{Probe, Verdicts};
pub use maglev::Maglev;
pub use pools::{Lease, Pools};
