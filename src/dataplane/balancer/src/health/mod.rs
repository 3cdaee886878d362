//! Health checks: what one says and expects, and what a run of them amounts to.

mod probe;
mod tls;
mod verdicts;

use std::net::SocketAddr;

use margay_model::config::{BackendState, HealthKind, Pool};

pub use probe::Probe;
pub use verdicts::Verdicts;

/// The result of one check. An error says why it failed.
pub type Outcome = Result<(), String>;

pub fn checked_backends(pool: &Pool) -> impl Iterator<Item = SocketAddr> {
    let checked =
        pool.backends.iter().filter(|it| pool.health.kind != HealthKind::None && it.state != BackendState::Disabled);
    checked.map(|backend| backend.address)
}
