//! The PROXY protocol's header, which tells a backend who the client is.

use std::net::{IpAddr, SocketAddr};

use margay_model::config::ProxyProtocol;

const SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const VERSION_2_PROXY: u8 = 0x21;
const TCP_OVER_IPV4: u8 = 0x11;
const TCP_OVER_IPV6: u8 = 0x21;

const ALPN: u8 = 0x01;
const AUTHORITY: u8 = 0x02;
const SSL: u8 = 0x20;
const SSL_VERSION: u8 = 0x21;
const SSL_COMMON_NAME: u8 = 0x22;
const SSL_CIPHER: u8 = 0x23;

const CLIENT_SSL: u8 = 0x01;
const CERTIFICATE_ON_CONNECTION: u8 = 0x02;
const CERTIFICATE_IN_SESSION: u8 = 0x04;
/// A longer value is left out: cut short, it could name somebody else.
const MAX_VALUE_BYTES: usize = 255;

/// What version 2 says of the client's handshake.
#[derive(Clone, Copy, Default)]
pub struct TlsDetails<'a> {
    pub server_name: Option<&'a str>,
    pub protocol: Option<&'a [u8]>,
    /// Such as `TLSv1.3`.
    pub version: &'a str,
    pub cipher: &'a str,
    pub resumed: bool,
    /// The client showed a certificate, and it verified.
    pub verified: bool,
    pub common_name: Option<&'a str>,
}

/// Empty if the protocol is off.
pub fn emit(version: ProxyProtocol, client: SocketAddr, server: SocketAddr, tls: Option<&TlsDetails<'_>>) -> Vec<u8> {
    let (from, to) = in_one_family(client.ip(), server.ip());
    match version {
        ProxyProtocol::Off => Vec::new(),
        ProxyProtocol::V1 => {
            let family = if from.is_ipv4() { 4 } else { 6 };
            format!("PROXY TCP{family} {from} {to} {} {}\r\n", client.port(), server.port()).into_bytes()
        }
        ProxyProtocol::V2 => {
            let mut body = [octets(from), octets(to)].concat();
            body.extend([client.port(), server.port()].into_iter().flat_map(u16::to_be_bytes));
            body.extend(tls.map(TlsDetails::fields).unwrap_or_default());
            let family = if from.is_ipv4() { TCP_OVER_IPV4 } else { TCP_OVER_IPV6 };
            [SIGNATURE, &[VERSION_2_PROXY], &field(family, &body)].concat()
        }
    }
}

impl TlsDetails<'_> {
    fn fields(&self) -> Vec<u8> {
        let flags = match (self.verified, self.resumed) {
            (false, _) => CLIENT_SSL,
            (true, true) => CLIENT_SSL | CERTIFICATE_IN_SESSION,
            (true, false) => CLIENT_SSL | CERTIFICATE_IN_SESSION | CERTIFICATE_ON_CONNECTION,
        };
        let ssl = [
            &[flags][..],
            &u32::from(!self.verified).to_be_bytes(),
            &optional(SSL_VERSION, Some(self.version.as_bytes())),
            &optional(SSL_COMMON_NAME, self.common_name.map(str::as_bytes)),
            &optional(SSL_CIPHER, Some(self.cipher.as_bytes())),
        ]
        .concat();
        let authority = optional(AUTHORITY, self.server_name.map(str::as_bytes));
        [optional(ALPN, self.protocol), authority, field(SSL, &ssl)].concat()
    }
}

/// An IPv4 client of a dual-stack socket appears as IPv4.
fn in_one_family(client: IpAddr, server: IpAddr) -> (IpAddr, IpAddr) {
    match (client.to_canonical(), server.to_canonical()) {
        (IpAddr::V4(client), server @ IpAddr::V6(_)) => (client.to_ipv6_mapped().into(), server),
        (client @ IpAddr::V6(_), IpAddr::V4(server)) => (client, server.to_ipv6_mapped().into()),
        alike => alike,
    }
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

fn optional(kind: u8, value: Option<&[u8]>) -> Vec<u8> {
    let value = value.filter(|value| (1..=MAX_VALUE_BYTES).contains(&value.len()));
    value.map(|value| field(kind, value)).unwrap_or_default()
}

fn field(kind: u8, value: &[u8]) -> Vec<u8> {
    [&[kind][..], &(value.len() as u16).to_be_bytes(), value].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(version: ProxyProtocol, client: &str, server: &str, tls: Option<&TlsDetails<'_>>) -> Vec<u8> {
        emit(version, client.parse().unwrap(), server.parse().unwrap(), tls)
    }

    #[test]
    fn version_1_shows_mapped_addresses_as_ipv4() {
        let line = |client, server| String::from_utf8(header(ProxyProtocol::V1, client, server, None)).unwrap();
        assert_eq!(line("[::ffff:192.0.2.1]:5", "[::ffff:192.0.2.2]:443"), "PROXY TCP4 192.0.2.1 192.0.2.2 5 443\r\n");
        assert_eq!(line("[2001:db8::1]:5", "192.0.2.2:443"), "PROXY TCP6 2001:db8::1 ::ffff:192.0.2.2 5 443\r\n");
    }

    #[test]
    fn version_2_carries_the_handshake() {
        let tls = TlsDetails {
            server_name: Some("a.b"),
            protocol: Some(b"h2"),
            version: "TLSv1.3",
            verified: true,
            common_name: Some("me"),
            ..TlsDetails::default()
        };
        let expected = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x2e\x01\x02\x03\x04\x05\x06\x07\x08\0\x09\x01\xbb\
            \x01\0\x02h2\x02\0\x03a.b\x20\0\x14\x07\0\0\0\0\x21\0\x07TLSv1.3\x22\0\x02me";
        assert_eq!(header(ProxyProtocol::V2, "1.2.3.4:9", "5.6.7.8:443", Some(&tls)), expected);
    }

    #[test]
    fn an_overlong_name_is_left_out() {
        let long = "x".repeat(70_000);
        let with = |common_name| {
            let tls = TlsDetails { common_name, ..TlsDetails::default() };
            header(ProxyProtocol::V2, "[::1]:9", "[::1]:443", Some(&tls))
        };
        assert_eq!(with(Some(&long)), with(None));
    }
}
