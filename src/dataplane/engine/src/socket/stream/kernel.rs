//! A stream whose records the kernel seals or opens.

use std::io::ErrorKind;
use std::net::Shutdown;
use std::time::{Duration, Instant};

use margay_flow::Handover;
use margay_os::ktls::{self, Direction, Key, Keys, Opened};
use margay_tls::record::{ExportedKeys, Half, Suite};

use super::{Received, Stream};

/// Linux passes a record that it has held back to TCP from a work queue, which `shutdown` does not wait for.
const WORK_QUEUE_GRACE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct KernelTls {
    pub opens: bool,
    pub sealing: Option<Sealing>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sealing {
    Data,
    /// It waits behind the data.
    AlertDue([u8; 2]),
    /// It has pushed all earlier records ahead of it.
    AlertSent,
    /// The stream ends without an alert, at this time.
    EndDue(Instant),
}

impl Stream {
    pub fn hand_over(&mut self, half: Half, keys: &ExportedKeys) -> Handover {
        if half == Half::Sealing {
            // The kernel would seal what waits a second time.
            self.flush();
            if !self.unwritten.is_empty() {
                return Handover::Later;
            }
        }
        let direction = if half == Half::Sealing { Direction::Send } else { Direction::Receive };
        if kernel_keys(keys).is_none_or(|keys| ktls::start(&self.socket, direction, &keys).is_err()) {
            return Handover::Refused;
        }
        match half {
            Half::Sealing => self.kernel.sealing = Some(Sealing::Data),
            Half::Opening => self.kernel.opens = true,
        }
        Handover::Taken
    }

    /// Nothing may be sent behind it.
    pub fn send_alert(&mut self, alert: [u8; 2]) {
        if self.kernel.sealing == Some(Sealing::Data) {
            self.kernel.sealing = Some(Sealing::AlertDue(alert));
        }
    }

    /// Ends a stream that was shut without an alert, or says when to ask again.
    pub fn end_when_due(&mut self, now: Instant) -> Option<Instant> {
        if !self.shut_wanted || !self.unwritten.is_empty() {
            return None;
        }
        let due = match self.kernel.sealing? {
            Sealing::Data if ktls::has_room(&self.socket) => now + WORK_QUEUE_GRACE,
            Sealing::EndDue(due) => due,
            _ => return None,
        };
        self.kernel.sealing = Some(Sealing::EndDue(due));
        if now < due {
            return Some(due);
        }
        self.shut_wanted = false;
        // A failure here shows up as a failed read.
        let _ = self.socket.shutdown(Shutdown::Write);
        None
    }

    /// A read stops at each record that holds no data, so a short one proves nothing.
    pub(super) fn read_opened(&mut self, buffer: &mut [u8]) -> Received {
        match ktls::receive(&self.socket, buffer) {
            Ok(Opened::Record { content_type, length }) => Received::Opened(content_type, length),
            Ok(Opened::Bad) => {
                // The error that the socket announced was this one, and it can still be written to.
                (self.ended, self.broken) = (true, self.has_failed_write);
                Received::NotOpened
            }
            Ok(Opened::End) => self.note_no_data(Ok(())),
            Err(error) => self.note_no_data(Err(error)),
        }
    }

    /// Call it once all data are written. True if the stream may be shut at once.
    pub(super) fn flush_alert(&mut self) -> bool {
        while let Some(Sealing::AlertDue(alert)) = self.kernel.sealing
            && !self.broken
            && ktls::has_room(&self.socket)
        {
            match ktls::send_alert(&self.socket, alert) {
                Ok(()) => (self.kernel.sealing, self.progressed) = (Some(Sealing::AlertSent), true),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => self.fail_write(),
            }
        }
        matches!(self.kernel.sealing, None | Some(Sealing::AlertSent))
    }

    /// Whether closing the socket would lose an alert, or a record that the kernel holds back.
    pub(super) fn holds_records(&self) -> bool {
        match self.kernel.sealing {
            Some(Sealing::AlertDue(_)) => true,
            Some(Sealing::Data) => !ktls::has_room(&self.socket),
            None | Some(Sealing::AlertSent | Sealing::EndDue(_)) => false,
        }
    }

    pub(super) fn discard_opened(&self, mut scratch: &mut [u8]) {
        while let Ok(Opened::Record { length, .. }) = ktls::receive(&self.socket, scratch) {
            // Counting a little for each record bounds the work for small ones too.
            scratch = scratch.get_mut(length.max(ktls::SMALLEST_BUFFER / 4)..).unwrap_or_default();
        }
    }
}

fn kernel_keys(keys: &ExportedKeys) -> Option<Keys<'_>> {
    let key = match keys.suite {
        Suite::Aes128Gcm => Key::Aes128Gcm(keys.key.first_chunk()?),
        Suite::Aes256Gcm => Key::Aes256Gcm(&keys.key),
        Suite::Chacha20Poly1305 => Key::Chacha20Poly1305(&keys.key),
    };
    Some(Keys { key, iv: &keys.iv, sequence: keys.sequence })
}
