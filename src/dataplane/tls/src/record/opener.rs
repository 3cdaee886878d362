//! The receiving half of a TLS 1.3 connection.

use margay_model::Side;
use ring::aead::Aad;
use ring::error::Unspecified;
use zeroize::Zeroizing;

use super::keys::{ExportedKeys, Suite, TrafficKeys};
use super::{
    ALERT, APPLICATION_DATA, Content, HANDSHAKE, HEADER, KEY_UPDATE, MAX_PLAINTEXT, NEW_SESSION_TICKET, RecordError,
};
use crate::Alert;

pub struct Opener {
    /// None once the kernel has them.
    keys: Option<TrafficKeys>,
    peer: Side,
    message: Message,
    update_requested: bool,
}

/// How far a handshake message has come. One may span records, but none needs buffering.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Message {
    Header { bytes: [u8; 4], filled: u8 },
    Ticket { left: u32 },
    KeyUpdate,
}

const BETWEEN_MESSAGES: Message = Message::Header { bytes: [0; 4], filled: 0 };

impl Opener {
    pub fn new(suite: Suite, secret: Zeroizing<Vec<u8>>, peer: Side) -> Result<Opener, Unspecified> {
        let keys = Some(TrafficKeys::new(suite, secret)?);
        Ok(Opener { keys, peer, message: BETWEEN_MESSAGES, update_requested: false })
    }

    #[cfg(test)]
    pub(super) fn at_sequence(mut self, sequence: u64) -> Opener {
        self.keys.as_mut().unwrap().sequence = sequence;
        self
    }

    /// Opens the record that fills `buffer[start..]`, moving its plaintext to `buffer[HEADER..]` as it goes.
    pub fn open(&mut self, buffer: &mut [u8], start: usize) -> Result<Content, RecordError> {
        let Some(&header @ [APPLICATION_DATA, ..]) = buffer.get(start..).and_then(<[u8]>::first_chunk::<HEADER>) else {
            return Err(unexpected("an unprotected record"));
        };
        let inner = (self.keys.as_mut().ok_or(Unspecified).and_then(TrafficKeys::next_record))
            .and_then(|(key, nonce)| key.open_within(nonce, Aad::from(header), &mut buffer[HEADER..], start..))
            .map_err(|_| RecordError::Bad(Alert::BAD_RECORD_MAC, "a record that does not decrypt"))?;
        if inner.len() > MAX_PLAINTEXT + 1 {
            return Err(RecordError::Bad(Alert::RECORD_OVERFLOW, "plaintext over the size limit"));
        }
        let length = inner.iter().rposition(|&byte| byte != 0).ok_or(unexpected("a record without a type"))?;
        self.interpret(inner[length], &inner[..length])
    }

    /// What an opened record means.
    pub fn interpret(&mut self, content_type: u8, content: &[u8]) -> Result<Content, RecordError> {
        match (content_type, content) {
            (HANDSHAKE, [_, ..]) => self.read_messages(content),
            _ if self.message != BETWEEN_MESSAGES => Err(unexpected("a record inside a handshake message")),
            (APPLICATION_DATA, []) => Ok(Content::Nothing),
            (APPLICATION_DATA, _) => Ok(Content::Data(content.len())),
            (ALERT, &[_, code]) => Ok(match Alert(code) {
                Alert::CLOSE_NOTIFY => Content::CloseNotify,
                Alert::USER_CANCELED => Content::Nothing,
                alert => Content::Fatal(alert),
            }),
            (ALERT, _) => Err(RecordError::Bad(Alert::DECODE_ERROR, "a malformed alert")),
            _ => Err(unexpected("a record of an unexpected type")),
        }
    }

    pub fn export(&self) -> Option<ExportedKeys> {
        self.keys.as_ref()?.export()
    }

    /// From here on it only interprets.
    pub fn forget_keys(&mut self) {
        self.keys = None;
    }

    /// Whether the peer has asked for a KeyUpdate since the last call.
    pub fn take_update_request(&mut self) -> bool {
        std::mem::take(&mut self.update_requested)
    }

    fn read_messages(&mut self, mut content: &[u8]) -> Result<Content, RecordError> {
        while let Some((&byte, rest)) = content.split_first() {
            match self.message {
                Message::Header { mut bytes, filled } => {
                    bytes[usize::from(filled)] = byte;
                    content = rest;
                    self.message =
                        if filled < 3 { Message::Header { bytes, filled: filled + 1 } } else { self.body_of(bytes)? };
                }
                Message::Ticket { left } => {
                    let skipped = content.len().min(left as usize);
                    content = &content[skipped..];
                    let left = left - skipped as u32;
                    self.message = if left == 0 { BETWEEN_MESSAGES } else { Message::Ticket { left } };
                }
                Message::KeyUpdate if !rest.is_empty() => return Err(unexpected("a message behind a KeyUpdate")),
                Message::KeyUpdate if byte > 1 => {
                    return Err(RecordError::Bad(Alert::ILLEGAL_PARAMETER, "a malformed KeyUpdate"));
                }
                Message::KeyUpdate => {
                    let keys = self.keys.as_mut().ok_or(RecordError::KeyUpdate("the peer changed its key"))?;
                    keys.update().map_err(|_| RecordError::Bad(Alert::INTERNAL_ERROR, "no next key"))?;
                    self.update_requested |= byte == 1;
                    self.message = BETWEEN_MESSAGES;
                    return Ok(Content::Nothing);
                }
            }
        }
        Ok(Content::Ticket)
    }

    fn body_of(&self, [message_type, high, middle, low]: [u8; 4]) -> Result<Message, RecordError> {
        match (message_type, u32::from_be_bytes([0, high, middle, low]), self.peer) {
            (KEY_UPDATE, 1, _) => Ok(Message::KeyUpdate),
            (NEW_SESSION_TICKET, left @ 1.., Side::Origin) => Ok(Message::Ticket { left }),
            _ => Err(unexpected("an unexpected handshake message")),
        }
    }
}

fn unexpected(what: &'static str) -> RecordError {
    RecordError::Bad(Alert::UNEXPECTED_MESSAGE, what)
}
