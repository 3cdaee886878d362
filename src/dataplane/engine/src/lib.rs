//! Engines carry flows over a network. What a flow needs from another role, an engine leaves in its [`Services`].

mod checks;
pub mod direct;
mod leaves;
mod looping;
mod moderation;
mod names;
pub mod outputs;
pub mod packet;
mod reports;
mod services;
pub mod socket;
mod waiting;

pub use services::Services;

/// Stands for one flow. Places in the table are used again; serials, not for a long time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle {
    pub place: usize,
    pub serial: u32,
}
