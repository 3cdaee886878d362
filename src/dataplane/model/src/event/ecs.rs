//! A flow record in the Elastic Common Schema. `docs/events.md` describes each field.
//!
//! These types borrow from the record and serialise straight into the output.

use std::fmt::{self, Display};
use std::net::{IpAddr, SocketAddr};

use margay_wire::community_id::CommunityId;
use serde::{Serialize, Serializer};

use super::{
    Action, CertificateSummary, FlowId, FlowRecord, Ingress, LegSummary, ListLine, Note, OutputUse, RevocationStatus,
    TlsVersion,
};
use crate::{Party, Reason};

/// `margay.format`. Fields may be added without raising it.
pub const FORMAT: u32 = 1;
const ECS_VERSION: &str = "8.11.0";
/// Text that a remote party chose is cut to this many bytes, and its list of protocols to this many names.
const MAX_TEXT: usize = 2048;
const MAX_PROTOCOLS: usize = 16;
/// What every line starts with.
pub const LINE_START: &[u8] = br#"{"@timestamp":"#;

/// Declares a JSON object. Fields after the `;` are optional, and are left out when they have no value.
macro_rules! object {
    ($(#[$meta:meta])* $vis:vis $name:ident $(<$life:lifetime>)? {
        $($(#[$field_meta:meta])* $field:ident: $kind:ty),*; $($optional:ident: $optional_kind:ty),*
    }) => {
        $(#[$meta])*
        #[derive(Serialize)]
        $vis struct $name $(<$life>)? {
            $($(#[$field_meta])* $field: $kind,)*
            $(#[serde(skip_serializing_if = "Option::is_none")] $optional: Option<$optional_kind>,)*
        }
    };
}

object!(
    /// One event, or one row in the table of open flows.
    pub Event<'a> {
        #[serde(rename = "@timestamp")] timestamp: Time, ecs: Ecs, event: Summary, observer: Observer<'a>,
        source: Endpoint<'a>, destination: Endpoint<'a>, network: Network, margay: Margay<'a>;
        tls: Tls<'a>, rule: Rule<'a>, error: Error<'a>
    }
);
object!(Ecs { version: &'static str; });
object!(Summary {
    kind: &'static str, category: [&'static str; 1], r#type: [&'static str; 2], action: Action, outcome: &'static str,
    reason: Reason, id: Text<EventId>, start: Time, duration: u64;
    sequence: u64
});
object!(Observer<'a> { name: &'a str, product: &'static str, r#type: &'static str; });
object!(Endpoint<'a> { bytes: u64; ip: IpAddr, port: u16, domain: &'a str });
object!(Network { transport: &'static str; community_id: Text<CommunityId>, vlan: Vlan });
object!(Vlan { id: Text<u16>; });
object!(Rule<'a> { name: &'a str; });
object!(Error<'a> { message: &'a str; });
object!(Tls<'a> {
    ; established: bool, version: TlsVersion, version_protocol: &'static str, cipher: &'a str, curve: &'a str,
    resumed: bool, next_protocol: &'a str, client: Client<'a>, server: Certificate<'a>
});
object!(Client<'a> { ja3: Hex<32>, ja4: &'a str; server_name: &'a str });
object!(Certificate<'a> {
    subject: &'a str, issuer: &'a str, not_before: Time, not_after: Time, hash: Hash, x509: X509<'a>;
});
object!(Hash { sha256: Hex<64>; });
object!(X509<'a> { serial_number: &'a str; });
object!(Margay<'a> {
    format: u32, flow_id: Text<FlowId>, worker: u16, ingress: Ingress, advice: &'static str, notes: &'a [Note],
    mirror: Mirrored<'a>;
    closed_by: Party, fault: Party, bypassed_for: Reason, requested_host: &'a str, offered_protocols: &'a [String],
    origin_leg: Leg<'a>, forged: Certificate<'a>, list: &'a ListLine, observed: Observed,
    revocation: RevocationStatus, stack: &'a str, loops: &'a [String], virtual_server: &'a str, backend: SocketAddr
});
object!(Observed { action: Action; breaks: Reason });
object!(Mirrored<'a> { bytes: u64, lost_bytes: u64; outputs: Vec<Output<'a>> });
object!(Output<'a> { name: &'a str, bytes: u64, lost_bytes: u64, capped_bytes: u64; });
object!(Leg<'a> { version: TlsVersion, cipher: &'a str, resumed: bool; curve: &'a str });

impl<'a> Event<'a> {
    /// `sequence` is the event's number in the spool, if it is there.
    pub fn new(record: &'a FlowRecord, node: &'a str, sequence: Option<u64>) -> Event<'a> {
        let elapsed = i64::try_from(record.duration_micros).unwrap_or(i64::MAX);
        Event {
            timestamp: Time(record.started_unix_micros.saturating_add(elapsed)),
            ecs: Ecs { version: ECS_VERSION },
            event: summary(record, sequence),
            observer: Observer { name: node, product: "Margay", r#type: "proxy" },
            source: Endpoint {
                bytes: record.bytes.client,
                ip: Some(record.client.ip().to_canonical()),
                port: Some(record.client.port()),
                domain: None,
            },
            destination: destination(record),
            network: Network {
                transport: "tcp",
                community_id: record.destination.map(|origin| Text(CommunityId::of_tcp(record.client, origin))),
                vlan: record.vlan.map(|id| Vlan { id: Text(id) }),
            },
            margay: margay(record),
            tls: tls(record),
            rule: record.rule.as_deref().map(|name| Rule { name }),
            error: record.outcome.detail.as_deref().map(|message| Error { message: clip(message) }),
        }
    }

    /// Appends the event and a line feed.
    pub fn write_line(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self).expect("these types always serialise, and a Vec takes every write");
        out.push(b'\n');
    }
}

fn summary(record: &FlowRecord, sequence: Option<u64>) -> Summary {
    let reason = record.outcome.reason;
    let phase = if reason == Reason::Open { "start" } else { "end" };
    Summary {
        kind: "event",
        category: ["network"],
        r#type: ["connection", phase],
        action: record.action,
        outcome: match (reason, reason.fault()) {
            (Reason::Open, _) => "unknown",
            (_, None) => "success",
            (_, Some(_)) => "failure",
        },
        reason,
        start: Time(record.started_unix_micros),
        duration: record.duration_micros.saturating_mul(1000),
        sequence,
        id: Text(EventId(record.id, phase)),
    }
}

fn destination(record: &FlowRecord) -> Endpoint<'_> {
    let server_name = record.hello.as_ref().and_then(|hello| hello.server_name.as_deref());
    let requested = record.requested.as_ref();
    Endpoint {
        bytes: record.bytes.origin,
        ip: record.destination.map(|origin| origin.ip().to_canonical()),
        port: record.destination.map(|origin| origin.port()).or(requested.map(|(_, port)| *port)),
        domain: server_name.or(requested.map(|(host, _)| host.as_str())).map(clip),
    }
}

fn tls(record: &FlowRecord) -> Option<Tls<'_>> {
    let leg = record.legs.client.as_ref();
    (record.hello.is_some() || leg.is_some()).then(|| Tls {
        // How a bypassed handshake ended is not known.
        established: (record.action != Action::Bypass).then_some(leg.is_some()),
        version: leg.map(|leg| leg.version),
        version_protocol: leg.map(|_| "tls"),
        cipher: leg.map(|leg| leg.cipher.as_str()),
        curve: leg.and_then(|leg| leg.group.as_deref()),
        resumed: leg.map(|leg| leg.resumed),
        next_protocol: record.protocol.as_deref(),
        client: record.hello.as_ref().map(|hello| Client {
            ja3: Hex::lower(&hello.ja3),
            ja4: &hello.ja4,
            server_name: hello.server_name.as_deref().map(clip),
        }),
        server: record.origin_certificate.as_deref().map(certificate),
    })
}

fn margay(record: &FlowRecord) -> Margay<'_> {
    Margay {
        format: FORMAT,
        flow_id: Text(record.id),
        worker: record.worker,
        stack: record.stack.as_deref(),
        ingress: record.ingress,
        virtual_server: record.virtual_server.as_deref(),
        backend: record.backend,
        advice: record.outcome.reason.advice(),
        notes: &record.notes,
        mirror: Mirrored {
            bytes: record.mirrored_bytes,
            lost_bytes: record.mirror_lost_bytes,
            outputs: (!record.outputs.is_empty()).then(|| record.outputs.iter().map(output).collect()),
        },
        loops: (!record.loops.is_empty()).then_some(&record.loops),
        closed_by: record.closed_by,
        fault: record.outcome.reason.fault(),
        bypassed_for: record.bypassed_for,
        requested_host: record.requested.as_ref().map(|(host, _)| clip(host)),
        offered_protocols: record
            .hello
            .as_ref()
            .map(|hello| &hello.protocols[..hello.protocols.len().min(MAX_PROTOCOLS)]),
        origin_leg: record.legs.origin.as_ref().map(leg),
        forged: record.forged_certificate.as_deref().map(certificate),
        list: record.list.as_ref(),
        observed: record.observed.map(|observed| Observed { action: observed.action, breaks: observed.breaks }),
        revocation: record.revocation,
    }
}

fn output(used: &OutputUse) -> Output<'_> {
    Output { name: &used.name, bytes: used.mirrored, lost_bytes: used.lost, capped_bytes: used.capped }
}

fn leg(leg: &LegSummary) -> Leg<'_> {
    Leg { version: leg.version, cipher: &leg.cipher, resumed: leg.resumed, curve: leg.group.as_deref() }
}

fn certificate(certificate: &CertificateSummary) -> Certificate<'_> {
    Certificate {
        subject: clip(&certificate.subject),
        issuer: clip(&certificate.issuer),
        not_before: Time(certificate.not_before.saturating_mul(1_000_000)),
        not_after: Time(certificate.not_after.saturating_mul(1_000_000)),
        hash: Hash { sha256: Hex::upper(&certificate.sha256) },
        x509: X509 { serial_number: clip(&certificate.serial) },
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}

/// Serialises as the string that it displays.
struct Text<T>(T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

struct EventId(FlowId, &'static str);

impl Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// Microseconds since 1970.
struct Time(i64);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A civil time, because a `Timestamp` stops a day short of 9999-12-31, which certificates use for "never".
        const EPOCH: jiff::civil::DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
        let time = EPOCH.saturating_add(jiff::SignedDuration::from_micros(self.0));
        serializer.collect_str(&format_args!("{time}Z"))
    }
}

struct Hex<const DIGITS: usize>([u8; DIGITS]);

impl<const DIGITS: usize> Hex<DIGITS> {
    fn lower(bytes: &[u8]) -> Self {
        let mut digits = [b'0'; DIGITS];
        hex::encode_to_slice(bytes, &mut digits).expect("each caller's digest has half as many bytes");
        Hex(digits)
    }

    fn upper(bytes: &[u8]) -> Self {
        Hex(Self::lower(bytes).0.map(|digit| digit.to_ascii_uppercase()))
    }
}

impl<const DIGITS: usize> Serialize for Hex<DIGITS> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(str::from_utf8(&self.0).unwrap_or_default())
    }
}
