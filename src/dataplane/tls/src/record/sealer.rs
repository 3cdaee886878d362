//! The sending half of a TLS 1.3 connection.

use ring::aead::Aad;
use ring::error::Unspecified;
use zeroize::Zeroizing;

use super::keys::{ExportedKeys, Suite, TrafficKeys};
use super::{ALERT, APPLICATION_DATA, HANDSHAKE, HEADER, KEY_UPDATE, MAX_PLAINTEXT, OVERHEAD};
use crate::Alert;

/// RFC 8446 allows AES-GCM 2^24.5 full records under one key.
pub(super) const RECORDS_PER_KEY: u64 = 1 << 23;
/// A record also costs a block for its tag, and at most one for its type.
const BYTES_BESIDE_DATA: usize = 32;

pub struct Sealer {
    keys: TrafficKeys,
    update_requested: bool,
}

/// Stands in for a sealer whose key the kernel has, and keeps to that key's limit.
pub struct KernelSealer {
    /// The limit is one on cipher blocks, so small records are not counted as full ones.
    bytes_left: u64,
    update_requested: bool,
}

impl Sealer {
    /// `sequence` records were sent under `secret` already.
    pub fn new(suite: Suite, secret: Zeroizing<Vec<u8>>, sequence: u64) -> Result<Sealer, Unspecified> {
        let mut keys = TrafficKeys::new(suite, secret)?;
        keys.sequence = sequence;
        Ok(Sealer { keys, update_requested: false })
    }

    /// One KeyUpdate goes before the next data, however many were asked for, so that asking cannot fill a queue.
    pub fn request_update(&mut self) {
        self.update_requested = true;
    }

    pub fn owes_update(&self) -> bool {
        self.update_requested || self.keys.sequence >= RECORDS_PER_KEY
    }

    /// None while an update is owed, which the kernel could not make.
    pub fn export(&self) -> Option<ExportedKeys> {
        if self.owes_update() { None } else { self.keys.export() }
    }

    pub fn successor(&self) -> KernelSealer {
        let bytes_left = RECORDS_PER_KEY.saturating_sub(self.keys.sequence) * MAX_PLAINTEXT as u64;
        KernelSealer { bytes_left, update_requested: false }
    }

    /// Turns `record`, which is plaintext with room for the header before it and the type and tag behind it, into
    /// a record. No update may be owed.
    pub fn seal_in_place(&mut self, record: &mut [u8]) -> Result<(), Unspecified> {
        self.protect(APPLICATION_DATA, record)
    }

    pub fn seal(&mut self, plaintext: &[u8], out: &mut Vec<u8>) -> Result<(), Unspecified> {
        for fragment in plaintext.chunks(MAX_PLAINTEXT) {
            if self.owes_update() {
                self.append(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, 0], out)?;
                self.keys.update()?;
                self.update_requested = false;
            }
            self.append(APPLICATION_DATA, fragment, out)?;
        }
        Ok(())
    }

    pub fn seal_alert(&mut self, alert: Alert, out: &mut Vec<u8>) -> Result<(), Unspecified> {
        self.append(ALERT, &alert.message(), out)
    }

    pub(super) fn append(&mut self, content_type: u8, content: &[u8], out: &mut Vec<u8>) -> Result<(), Unspecified> {
        let start = out.len();
        out.extend_from_slice(&[0; HEADER]);
        out.extend_from_slice(content);
        out.resize(start + content.len() + OVERHEAD, 0);
        // Plaintext must not be left where it would be sent.
        self.protect(content_type, &mut out[start..]).inspect_err(|_| out.truncate(start))
    }

    fn protect(&mut self, content_type: u8, record: &mut [u8]) -> Result<(), Unspecified> {
        let (header, body) = record.split_first_chunk_mut::<HEADER>().ok_or(Unspecified)?;
        let [high, low] = u16::try_from(body.len()).map_err(|_| Unspecified)?.to_be_bytes();
        *header = [APPLICATION_DATA, 3, 3, high, low];
        let (inner, tag) = body.split_last_chunk_mut::<{ super::TAG }>().ok_or(Unspecified)?;
        *inner.last_mut().ok_or(Unspecified)? = content_type;
        let (key, nonce) = self.keys.next_record()?;
        tag.copy_from_slice(key.seal_in_place_separate_tag(nonce, Aad::from(*header), inner)?.as_ref());
        Ok(())
    }
}

impl KernelSealer {
    pub fn request_update(&mut self) {
        self.update_requested = true;
    }

    /// Counts `plaintext`, and passes it on as it is.
    pub fn seal(&mut self, plaintext: &[u8], out: &mut Vec<u8>) {
        self.bytes_left = self.bytes_left.saturating_sub((plaintext.len() + BYTES_BESIDE_DATA) as u64);
        out.extend_from_slice(plaintext);
    }

    pub fn why_spent(&self) -> Option<&'static str> {
        match self {
            KernelSealer { update_requested: true, .. } => Some("the peer asked for a new key"),
            KernelSealer { bytes_left: 0, .. } => Some("the key has sealed as much as is safe"),
            _ => None,
        }
    }
}
