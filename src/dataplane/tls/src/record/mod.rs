//! Record framing, and TLS 1.3 records (RFC 8446, section 5) opened and sealed in place.

mod keys;
mod opener;
mod sealer;

pub use keys::{ExportedKeys, Suite};
pub use opener::Opener;
pub use sealer::{KernelSealer, Sealer};

use crate::Alert;

pub const HEADER: usize = 5;
pub const MAX_PLAINTEXT: usize = 16 * 1024;
/// The longest record of any version: TLS 1.2 lets protection add 2 KiB.
pub const MAX_RECORD: usize = HEADER + MAX_PLAINTEXT + 2048;
/// What sealing adds to plaintext: the header, the content type and the tag.
pub const OVERHEAD: usize = HEADER + 1 + TAG;
const TAG: usize = 16;

pub(crate) const ALERT: u8 = 21;
pub(crate) const HANDSHAKE: u8 = 22;
pub(crate) const APPLICATION_DATA: u8 = 23;
pub(crate) const NEW_SESSION_TICKET: u8 = 4;
const KEY_UPDATE: u8 = 24;

/// One direction of a leg.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Sealing,
    Opening,
}

/// What a record held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// This many bytes of plaintext, now behind a header's room at the start of the buffer.
    Data(usize),
    /// Part or all of a session ticket.
    Ticket,
    Nothing,
    CloseNotify,
    Fatal(Alert),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordError {
    /// The alert to answer with, and what was wrong.
    Bad(Alert, &'static str),
    Renegotiation,
    /// A key that the kernel has would have to be replaced, and why.
    KeyUpdate(&'static str),
}

/// The length of the record that `bytes` start with, header included, if all of it is there.
pub fn whole(bytes: &[u8]) -> Result<Option<usize>, RecordError> {
    let Some(&[content_type, _, _, high, low]) = bytes.first_chunk() else { return Ok(None) };
    let length = HEADER + usize::from(u16::from_be_bytes([high, low]));
    if !(20..=APPLICATION_DATA).contains(&content_type) {
        return Err(RecordError::Bad(Alert::UNEXPECTED_MESSAGE, "bytes that are no record"));
    }
    if length > MAX_RECORD {
        return Err(RecordError::Bad(Alert::RECORD_OVERFLOW, "a record over the size limit"));
    }
    Ok((length <= bytes.len()).then_some(length))
}

#[cfg(test)]
mod tests;
