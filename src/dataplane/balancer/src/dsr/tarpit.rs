//! Accepts a connection and never opens its window. Nothing is stored: our sequence number is the client's plus a
//! secret of the connection, so every later segment says where the client began.

use margay_port::hook::{Answer, Replies};
use margay_wire::frame::Layout;
use margay_wire::tcp::{Header, flag};

use super::table::Key;

/// Whether the frame was answered.
pub fn answer(frame: &[u8], layout: &Layout, connection: Key, replies: &mut Replies) -> bool {
    let Some(((header, payload), path)) = layout.tcp(frame).zip(layout.path().and_then(|path| path.for_reply())) else {
        return false;
    };
    let secret = connection.0 as u32;
    let (flags, sequence, acknowledgement) = match header.flags & (flag::SYN | flag::ACK | flag::RST) {
        flag::SYN => (flag::SYN | flag::ACK, header.sequence.wrapping_add(secret), header.sequence.wrapping_add(1)),
        flag::ACK => {
            let first_byte = header.acknowledgement.wrapping_sub(secret);
            // Linux probes a closed window with an old sequence number, and others with a byte.
            let is_probe = header.sequence == first_byte.wrapping_sub(1)
                || header.sequence == first_byte && (!payload.is_empty() || header.has(flag::FIN));
            if !is_probe {
                return false;
            }
            (flag::ACK, header.acknowledgement, first_byte)
        }
        _ => return false,
    };
    let (source_port, destination_port) = (header.destination_port, header.source_port);
    let reply = Header { source_port, destination_port, sequence, acknowledgement, flags, ..Header::default() };
    replies.push_tcp(&path, &reply, &[]) == Answer::Respond
}
