//! The interception state machine. It does no I/O and reads no clock: an engine brings bytes and the time, and
//! carries out what the flow asks through a [`Driver`].

mod authorities;
mod closure;
mod deciding;
mod driver;
mod flow;
mod held;
mod lessons;
mod phase;
mod plan;
mod published;
mod settings;
mod shared;
mod slots;
mod turn;

pub use authorities::Authorities;
pub use driver::{Closing, Driver, Handover, Hop, LeafKey, Plaintext, Subject};
pub use flow::{Context, Flow, HEADROOM, Input};
pub use settings::Settings;
pub use shared::Shared;
