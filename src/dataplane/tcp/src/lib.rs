//! TCP in user space, without I/O or a clock. `docs/tcp.md` lists what it implements, and its bounds.

mod cookies;
mod pool;
mod reach;
mod receive;
mod send;
mod socket;
mod units;
mod wheel;

pub use cookies::{Cookie, Cookies};
pub use pool::{Chunk, HEADROOM, LARGEST_CHUNK, Pool};
pub use send::MOST_PARTS;
pub use socket::{Counts, Emit, Error, Read, Setup, Socket, State, reset_for};
pub use wheel::{Timer, Wheel};

/// For a peer that names none (RFC 9293).
const DEFAULT_MSS: u16 = 536;
/// Smaller segments would let a peer make us do much work for little data.
const LEAST_MSS: u16 = 216;
const LARGEST_WINDOW_SCALE: u8 = 14;
