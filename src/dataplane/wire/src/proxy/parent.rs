//! What we say to a parent proxy, and its reply to CONNECT.

use std::net::{IpAddr, SocketAddr};

use super::MAX_HEAD;
use crate::name::Host;

const NOT_HTTP: &str = "the parent's reply is not HTTP/1.0 or HTTP/1.1";

/// `authorization` is the value of `Proxy-Authorization`.
pub fn connect_request(host: &Host, port: u16, authorization: Option<&str>) -> Vec<u8> {
    let (target, credentials) = (authority(host, port), credentials(authorization));
    format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{credentials}\r\n").into_bytes()
}

/// Turns a head for the origin, as in [`super::Request::http`], into one for the parent.
pub fn absolute_request(head: &[u8], host: &Host, port: u16, authorization: Option<&str>) -> Vec<u8> {
    let (method, rest) = split_after(head, b' ');
    // `OPTIONS *` has an empty path in absolute form.
    let (path_and_version, headers) = split_after(rest.strip_prefix(b"*").unwrap_or(rest), b'\n');
    let authority = authority(host, port);
    let authority = authority.strip_suffix(":80").unwrap_or(&authority);
    [method, b"http://", authority.as_bytes(), path_and_version, credentials(authorization).as_bytes(), headers]
        .concat()
}

/// Whether a response that starts so has the status 407. None until enough of it has come.
pub fn wants_credentials(start: &[u8]) -> Option<bool> {
    let lines = [b"HTTP/1.1 407", b"HTTP/1.0 407"];
    let is_undecided = lines.iter().any(|line| line.len() > start.len() && line.starts_with(start));
    (!is_undecided).then(|| lines.iter().any(|line| start.starts_with(*line)))
}

/// Reads the head of a reply, skipping interim ones. All of them together may be [`MAX_HEAD`] bytes long.
#[derive(Debug, Default)]
pub struct Reply {
    seen: usize,
    line: Vec<u8>,
    status: Option<u16>,
}

impl Reply {
    /// Takes each byte once. Gives the status and the bytes behind the head, once that is whole.
    pub fn read(&mut self, bytes: &[u8]) -> Result<Option<(u16, Vec<u8>)>, &'static str> {
        for (at, &byte) in bytes.iter().enumerate() {
            if let Some(status) = self.take(byte)? {
                return Ok(Some((status, bytes[at + 1..].to_vec())));
            }
        }
        Ok(None)
    }

    fn take(&mut self, byte: u8) -> Result<Option<u16>, &'static str> {
        self.seen += 1;
        if self.seen > MAX_HEAD {
            return Err("the head of the parent's reply is longer than 64 KiB");
        }
        self.line.push(byte);
        // Another protocol might never end its line.
        if self.status.is_none() && !self.line.iter().zip(b"HTTP/1.").all(|(found, expected)| found == expected) {
            return Err(NOT_HTTP);
        }
        if byte != b'\n' {
            return Ok(None);
        }
        let line = std::mem::take(&mut self.line);
        if self.status.is_none() {
            let mut reply = httparse::Response::new(&mut []);
            reply.parse(&line).map_err(|_| NOT_HTTP)?;
            self.status = Some(reply.code.ok_or(NOT_HTTP)?);
        }
        Ok(self.status.take_if(|_| line.trim_ascii().is_empty()).filter(|status| !matches!(status, 100 | 102..200)))
    }
}

fn authority(host: &Host, port: u16) -> String {
    match host {
        Host::Address(address @ IpAddr::V6(_)) => SocketAddr::new(*address, port).to_string(),
        _ => format!("{host}:{port}"),
    }
}

fn credentials(authorization: Option<&str>) -> String {
    authorization.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default()
}

fn split_after(bytes: &[u8], mark: u8) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().position(|&byte| byte == mark).map_or(bytes.len(), |at| at + 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{edits, seeded};

    const REPLY: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 Fine\r\nVia: a\n\r\n220 mail\r\n";

    fn host(text: &str) -> Host {
        Host::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn a_demand_for_credentials_is_known_by_its_first_bytes() {
        let starts =
            ["", "HTTP/1.", "HTTP/1.1 40", "HTTP/1.1 407", "HTTP/1.0 407 No\r\n", "HTTP/1.1 403", "HTTP/1.1 2", "x"];
        let (yes, no) = (Some(true), Some(false));
        assert_eq!(starts.map(|start| wants_credentials(start.as_bytes())), [None, None, None, yes, yes, no, no, no]);
    }

    fn read(bytes: &[u8], piece: usize) -> Result<Option<(u16, Vec<u8>)>, &'static str> {
        let (mut reply, mut pieces) = (Reply::default(), bytes.chunks(piece));
        while let Some(piece) = pieces.next() {
            if let Some((status, mut behind)) = reply.read(piece)? {
                behind.extend(pieces.flatten());
                return Ok(Some((status, behind)));
            }
        }
        Ok(None)
    }

    #[test]
    fn requests_name_the_target_and_carry_the_credentials() {
        assert_eq!(
            connect_request(&host("::1"), 443, Some("Basic eA==")),
            b"CONNECT [::1]:443 HTTP/1.1\r\nHost: [::1]:443\r\nProxy-Authorization: Basic eA==\r\n\r\n"
        );
        assert_eq!(
            absolute_request(b"GET /p?q HTTP/1.1\r\nHost: a\r\n\r\n", &host("a"), 80, Some("Basic eA==")),
            b"GET http://a/p?q HTTP/1.1\r\nProxy-Authorization: Basic eA==\r\nHost: a\r\n\r\n"
        );
        assert_eq!(
            absolute_request(b"OPTIONS * HTTP/1.0\r\n\r\n", &host("a"), 8080, None),
            b"OPTIONS http://a:8080 HTTP/1.0\r\n\r\n"
        );
    }

    #[test]
    fn a_reply_gives_its_status_or_its_fault() {
        assert_eq!(read(b"HTTP/1.1 407\r\n\r\n", 99), Ok(Some((407, Vec::new()))));
        assert_eq!(read(b"HTTP/1.1 200 OK\r\n", 99), Ok(None));
        assert_eq!([read(b"\x05", 99), read(b"HTTP/1.1 2x0 OK\r\n", 99)], [Err(NOT_HTTP), Err(NOT_HTTP)]);
        assert!(read(&b"HTTP/1.1 100 Continue\r\n\r\n".repeat(3000), 99).unwrap_err().contains("64 KiB"));
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn no_split_changes_a_reply(piece in 1..70usize, edits in edits()) {
            prop_assert_eq!(read(REPLY, piece), Ok(Some((200, b"220 mail\r\n".to_vec()))));
            let damaged = edits.apply(REPLY);
            prop_assert_eq!(read(&damaged, piece), read(&damaged, usize::MAX));
        }
    }
}
