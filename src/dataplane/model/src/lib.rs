//! Configuration, reasons, events, alarms and the messages between roles.

pub mod account;
pub mod alarm;
pub mod config;
pub mod counters;
pub mod event;
pub mod fair_queue;
pub mod message;
pub mod mixing;
pub mod reason;
pub mod snapshot;
pub mod text;
pub mod time;

pub use alarm::{Alarm, AlarmKind};
pub use config::{Config, ConfigError};
pub use reason::{Failure, Party, Reason};
pub use time::Now;

use serde::{Deserialize, Serialize};

/// A SHA-256 digest.
pub type Sha256 = [u8; 32];

/// One of the two ends of a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Client,
    Origin,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Client, Side::Origin];

    pub fn other(self) -> Side {
        match self {
            Side::Client => Side::Origin,
            Side::Origin => Side::Client,
        }
    }
}

/// A value for each side of a flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sides<T> {
    pub client: T,
    pub origin: T,
}

impl<T> Sides<T> {
    /// The value of `side`, then that of the other side.
    pub fn split(&mut self, side: Side) -> (&mut T, &mut T) {
        match side {
            Side::Client => (&mut self.client, &mut self.origin),
            Side::Origin => (&mut self.origin, &mut self.client),
        }
    }
}

impl<T> std::ops::Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Client => &self.client,
            Side::Origin => &self.origin,
        }
    }
}

impl<T> std::ops::IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        self.split(side).0
    }
}
