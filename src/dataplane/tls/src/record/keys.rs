//! The traffic keys of one direction (RFC 8446, sections 7.2 and 7.3).

use ring::error::Unspecified;
use ring::{aead, hkdf};
use zeroize::Zeroizing;

use crate::ffi::WipedKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suite {
    Aes128Gcm,
    Aes256Gcm,
    Chacha20Poly1305,
}

pub struct TrafficKeys {
    suite: Suite,
    secret: Zeroizing<Vec<u8>>,
    key: WipedKey,
    iv: [u8; aead::NONCE_LEN],
    pub sequence: u64,
}

/// What another record layer needs to carry on.
pub struct ExportedKeys {
    pub suite: Suite,
    /// A shorter key is at the start.
    pub key: Zeroizing<[u8; 32]>,
    pub iv: [u8; aead::NONCE_LEN],
    pub sequence: u64,
}

impl Suite {
    pub fn from_id(id: [u8; 2]) -> Option<Suite> {
        match id {
            [0x13, 1] => Some(Suite::Aes128Gcm),
            [0x13, 2] => Some(Suite::Aes256Gcm),
            [0x13, 3] => Some(Suite::Chacha20Poly1305),
            _ => None,
        }
    }

    fn algorithms(self) -> (&'static aead::Algorithm, hkdf::Algorithm) {
        match self {
            Suite::Aes128Gcm => (&aead::AES_128_GCM, hkdf::HKDF_SHA256),
            Suite::Aes256Gcm => (&aead::AES_256_GCM, hkdf::HKDF_SHA384),
            Suite::Chacha20Poly1305 => (&aead::CHACHA20_POLY1305, hkdf::HKDF_SHA256),
        }
    }
}

impl TrafficKeys {
    pub fn new(suite: Suite, secret: Zeroizing<Vec<u8>>) -> Result<TrafficKeys, Unspecified> {
        let (cipher, hash) = suite.algorithms();
        if secret.len() != hkdf::KeyType::len(&hash) {
            return Err(Unspecified);
        }
        let source = hkdf::Prk::new_less_safe(hash, &secret);
        let (mut key, mut iv) = (Zeroizing::new([0; 32]), [0; aead::NONCE_LEN]);
        let key = &mut key[..cipher.key_len()];
        expand_label(&source, b"key", key)?;
        expand_label(&source, b"iv", &mut iv)?;
        let key = WipedKey::new(aead::LessSafeKey::new(aead::UnboundKey::new(cipher, key)?));
        Ok(TrafficKeys { suite, secret, key, iv, sequence: 0 })
    }

    pub fn update(&mut self) -> Result<(), Unspecified> {
        let mut next = Zeroizing::new(vec![0; self.secret.len()]);
        expand_label(&hkdf::Prk::new_less_safe(self.suite.algorithms().1, &self.secret), b"traffic upd", &mut next)?;
        *self = TrafficKeys::new(self.suite, next)?;
        Ok(())
    }

    pub fn export(&self) -> Option<ExportedKeys> {
        let (cipher, hash) = self.suite.algorithms();
        let mut key = Zeroizing::new([0; 32]);
        expand_label(&hkdf::Prk::new_less_safe(hash, &self.secret), b"key", &mut key[..cipher.key_len()]).ok()?;
        Some(ExportedKeys { suite: self.suite, key, iv: self.iv, sequence: self.sequence })
    }

    /// The key, and the nonce of the next record.
    pub fn next_record(&mut self) -> Result<(&aead::LessSafeKey, aead::Nonce), Unspecified> {
        let mut nonce = self.iv;
        nonce[4..].iter_mut().zip(self.sequence.to_be_bytes()).for_each(|(byte, count)| *byte ^= count);
        self.sequence = self.sequence.checked_add(1).ok_or(Unspecified)?;
        Ok((self.key.get(), aead::Nonce::assume_unique_for_key(nonce)))
    }
}

fn expand_label(source: &hkdf::Prk, label: &[u8], out: &mut [u8]) -> Result<(), Unspecified> {
    struct Length(usize);
    impl hkdf::KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    const PREFIX: &[u8] = b"tls13 ";
    let lengths = [0, out.len() as u8, (PREFIX.len() + label.len()) as u8];
    let no_context = [0];
    source.expand(&[&lengths, PREFIX, label, &no_context], Length(out.len()))?.fill(out)
}
