//! One check, over a TCP connection that the caller has made and times.

use std::net::SocketAddr;

use margay_model::config::{HealthKind, Pool};
use openssl::x509::X509;

use super::Outcome;
use super::tls::Session;
use crate::proxy_header;

/// For the status line, and any interim responses before it.
const MAX_ANSWER_BYTES: usize = 8192;
const MAX_INTERIM_HEADERS: usize = 64;

pub struct Probe {
    output: Vec<u8>,
    tls: Option<Session>,
    /// Until it is sent.
    request: Option<String>,
    /// None if no request is made.
    answer: Option<Vec<u8>>,
}

impl Probe {
    /// `from` and `to` are the ends of the connection.
    pub fn new(pool: &Pool, from: SocketAddr, to: SocketAddr) -> Result<Probe, String> {
        let (kind, name) = (pool.health.kind, pool.checked_name());
        let tls = matches!(kind, HealthKind::Tls | HealthKind::Https).then(|| Session::new(name)).transpose()?;
        let request = matches!(kind, HealthKind::Http | HealthKind::Https).then(|| {
            let (path, host) = (&pool.health.path, name.map_or_else(|| to.to_string(), str::to_owned));
            format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: margay-health\r\nConnection: close\r\n\r\n")
        });
        let output = proxy_header::emit(pool.proxy_protocol, from, to, None);
        Ok(Probe { output, tls, answer: request.is_some().then(Vec::new), request })
    }

    /// To be called with nothing once connected, then with what arrives. Each call may leave output, the last too.
    pub fn advance(&mut self, input: &[u8]) -> Option<Outcome> {
        let outcome = self.converse(input).map(|passed| passed.then_some(())).transpose();
        if let Some(tls) = &mut self.tls {
            if outcome.is_some() {
                tls.close();
            }
            self.output.append(tls.output());
        }
        outcome
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// Why the check has failed, if the backend closes before there is an outcome.
    pub fn closed(&self) -> String {
        let awaited = if self.request.is_none() && self.answer.is_some() { "an answer" } else { "the TLS handshake" };
        format!("closed the connection before {awaited}")
    }

    /// The backend's certificates, which a probe does not judge.
    pub fn certificates(&self) -> Option<Vec<X509>> {
        self.tls.as_ref().map(Session::certificates)
    }

    fn converse(&mut self, input: &[u8]) -> Result<bool, String> {
        if let Some(tls) = &mut self.tls
            && !tls.shake(input)?
        {
            return Ok(false);
        }
        let Some(answer) = &mut self.answer else { return Ok(true) };
        let request = self.request.take().unwrap_or_default();
        match &mut self.tls {
            Some(tls) => tls.exchange(request.as_bytes(), answer)?,
            None => {
                self.output.extend_from_slice(request.as_bytes());
                answer.extend_from_slice(input);
            }
        }
        match final_status(answer)? {
            Some(200..400) => Ok(true),
            Some(status) => Err(format!("answered with status {status}")),
            None if answer.len() > MAX_ANSWER_BYTES => Err("the answer has no status".into()),
            None => Ok(false),
        }
    }
}

fn final_status(mut answer: &[u8]) -> Result<Option<u16>, &'static str> {
    loop {
        let mut headers = [httparse::EMPTY_HEADER; MAX_INTERIM_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        match (response.parse(answer), response.code) {
            (_, Some(status @ 200..)) => return Ok(Some(status)),
            (Ok(httparse::Status::Complete(length)), _) => answer = &answer[length..],
            (Ok(httparse::Status::Partial), _) => return Ok(None),
            (Err(_), _) => return Err("the answer is not HTTP"),
        }
    }
}

#[cfg(test)]
mod tests {
    use margay_model::config::{Health, ProxyProtocol};

    use super::*;

    fn probe(kind: HealthKind, proxy_protocol: ProxyProtocol) -> Probe {
        let pool = Pool { proxy_protocol, health: Health { kind, ..Health::default() }, ..Pool::default() };
        Probe::new(&pool, "[::1]:9".parse().unwrap(), "[::2]:80".parse().unwrap()).unwrap()
    }

    fn outcome(kind: HealthKind, answer: &[u8]) -> Option<Outcome> {
        let mut probe = probe(kind, ProxyProtocol::Off);
        assert_eq!(probe.advance(&[]), None);
        answer.chunks(1 + answer.len() / 100).find_map(|piece| probe.advance(piece))
    }

    #[test]
    fn a_connection_is_enough_and_still_gets_its_header() {
        let mut probe = probe(HealthKind::Tcp, ProxyProtocol::V1);
        assert_eq!(probe.advance(&[]), Some(Ok(())));
        assert_eq!(probe.take_output(), b"PROXY TCP6 ::1 ::2 9 80\r\n");
    }

    #[test]
    fn the_final_status_decides() {
        let http = |answer: &str| outcome(HealthKind::Http, answer.as_bytes());
        assert_eq!(http("HTTP/1.0 302 Found\r\n"), Some(Ok(())));
        assert_eq!(http("HTTP/1.1 20"), None);
        let hinted = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 503 Busy\r\n";
        assert_eq!(http(hinted), Some(Err("answered with status 503".into())));
        assert_eq!(http("SSH-2.0-OpenSSH\r\n"), Some(Err("the answer is not HTTP".into())));
        assert_eq!(http(&"HTTP/1.1 100 Continue\r\n\r\n".repeat(400)), Some(Err("the answer has no status".into())));
    }

    #[test]
    fn plaintext_fails_a_tls_check() {
        let failure = outcome(HealthKind::Tls, b"HTTP/1.1 400 Bad Request\r\n").unwrap().unwrap_err();
        assert!(failure.starts_with("TLS failed: "), "{failure}");
    }
}
