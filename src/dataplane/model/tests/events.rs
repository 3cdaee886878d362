//! The form of events, and their manual.
#![cfg(test)]

use std::sync::Arc;

use margay_model::event::ecs::{Event, LINE_START};
use margay_model::event::{
    Action, CertificateSummary, FlowId, FlowRecord, HelloSummary, Ingress, LegSummary, ListLine, Note, Observed,
    OutputUse, RevocationStatus, TlsVersion,
};
use margay_model::message::recorder::ToRecorder;
use margay_model::{Party, Reason, Sides};
use serde_json::{Value, json};

const MANUAL: &str = include_str!("../../../../docs/events.md");

fn bare() -> FlowRecord {
    let client = "[::ffff:128.232.110.120]:34855".parse().unwrap();
    FlowRecord::new(FlowId(0xabc), 1, Ingress::Connect, client, 1_800_000_000_000_000)
}

/// Gives every field a value, and `text` to those that a remote party chooses.
fn full(text: &str) -> FlowRecord {
    let leg = |version| LegSummary { version, cipher: "CIPHER".into(), group: Some("x25519".into()), resumed: false };
    let certificate = Arc::new(CertificateSummary {
        subject: text.into(),
        issuer: text.into(),
        serial: "0A".into(),
        not_before: 0,
        not_after: 253_402_300_799,
        sha256: [0xab; 32],
    });
    let protocols = vec!["h2".to_owned(); text.len()];
    FlowRecord {
        duration_micros: 1_500_000,
        destination: Some("66.35.250.204:80".parse().unwrap()),
        requested: Some((text.into(), 80)),
        vlan: Some(12),
        virtual_server: Some("shop".into()),
        backend: Some("192.0.2.7:8080".parse().unwrap()),
        stack: Some("red".into()),
        action: Action::Inspect,
        rule: Some("staff".into()),
        list: Some(ListLine { name: "health".into(), line: 3 }),
        observed: Some(Observed { action: Action::Inspect, breaks: Some(Reason::CertificateExpired) }),
        revocation: Some(RevocationStatus::Good),
        bypassed_for: Some(Reason::SignerBusy),
        outcome: Reason::OriginReset.because(text),
        closed_by: Some(Party::Origin),
        notes: vec![Note::EchOffered],
        outputs: vec![OutputUse { name: "ids".into(), mirrored: 1, lost: 2, capped: 3 }],
        loops: vec!["ips".into()],
        bytes: Sides { client: 1, origin: 2 },
        hello: Some(HelloSummary { server_name: Some(text.into()), protocols, ja3: [0xcd; 16], ja4: "t13".into() }),
        legs: Sides { client: Some(leg(TlsVersion::Tls13)), origin: Some(leg(TlsVersion::Tls12)) },
        protocol: Some("h2".into()),
        origin_certificate: Some(certificate.clone()),
        forged_certificate: Some(certificate),
        ..bare()
    }
}

fn line(record: &FlowRecord) -> Vec<u8> {
    let mut line = Vec::new();
    Event::new(record, "node", Some(7)).write_line(&mut line);
    assert!(line.starts_with(LINE_START));
    assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
    line
}

fn event(record: &FlowRecord) -> Value {
    serde_json::from_slice(&line(record)).unwrap()
}

fn field_names(value: &Value, path: &str) -> Vec<String> {
    match value.as_object() {
        Some(object) => object.iter().flat_map(|(key, value)| field_names(value, &format!("{path}.{key}"))).collect(),
        None => vec![path[1..].to_owned()],
    }
}

#[test]
fn values_have_the_forms_that_ecs_asks_for() {
    let event = event(&full("a.test"));
    assert_eq!(event["@timestamp"], "2027-01-15T08:00:01.5Z");
    let summary = json!({
        "kind": "event", "category": ["network"], "type": ["connection", "end"], "action": "inspect",
        "outcome": "failure", "reason": "origin_reset", "id": "0000000000000abc-end", "sequence": 7,
        "start": "2027-01-15T08:00:00Z", "duration": 1_500_000_000u64,
    });
    assert_eq!(event["event"], summary);
    assert_eq!(event["source"], json!({"ip": "128.232.110.120", "port": 34855, "bytes": 1}));
    assert_eq!(event["destination"], json!({"ip": "66.35.250.204", "port": 80, "domain": "a.test", "bytes": 2}));
    assert_eq!(event["network"]["community_id"], "1:LQU9qZlK+B5F3KDmev6m5PMibrg=");
    assert_eq!([&event["tls"]["version"], &event["margay"]["origin_leg"]["version"]], ["1.3", "1.2"]);
    assert_eq!([&event["network"]["vlan"]["id"], &event["rule"]["name"]], ["12", "staff"]);
    assert_eq!(event["margay"]["list"], json!({"name": "health", "line": 3}));
    let output = json!({"name": "ids", "bytes": 1, "lost_bytes": 2, "capped_bytes": 3});
    assert_eq!([&event["margay"]["mirror"]["outputs"], &event["margay"]["loops"]], [&json!([output]), &json!(["ips"])]);
    assert_eq!(event["margay"]["observed"], json!({"action": "inspect", "breaks": "certificate_expired"}));
    assert_eq!(event["tls"]["client"]["ja3"], "cd".repeat(16));
    assert_eq!(event["tls"]["server"]["hash"]["sha256"], "AB".repeat(32));
    assert_eq!(event["tls"]["server"]["not_after"], "9999-12-31T23:59:59Z");
}

#[test]
fn what_is_not_known_is_left_out() {
    let event = event(&bare());
    assert_eq!(event["event"]["type"], json!(["connection", "start"]));
    assert_eq!(event["event"]["outcome"], "unknown");
    assert!(event.get("tls").is_none() && !event.to_string().contains("null"), "{event}");
}

#[test]
fn remote_text_stays_text_and_is_bounded() {
    let text = "\"}\r\n{\\\0é";
    assert_eq!(event(&full(text))["tls"]["server"]["subject"], text);
    let mut extreme = full(&"\0\0\0é".repeat(100_000));
    (extreme.started_unix_micros, extreme.duration_micros) = (i64::MAX, u64::MAX);
    assert!(line(&extreme).len() < 128 << 10);
}

#[test]
fn packets_cross_a_link_as_raw_bytes() {
    let message = ToRecorder::Frames(vec![0xff; 3]);
    let encoded = postcard::to_stdvec(&message).unwrap();
    assert_eq!(encoded, [3, 3, 0xff, 0xff, 0xff]);
    assert_eq!(postcard::from_bytes(&encoded), Ok(message));
}

#[test]
fn the_manual_has_every_field() {
    for name in field_names(&event(&full("a.test")), "") {
        let name = name.replace("margay.forged.", "tls.server.");
        assert!(MANUAL.contains(&format!("`{name}`")), "docs/events.md lacks {name}");
    }
}

#[test]
fn the_manual_has_exactly_the_reason_codes() {
    let row = |reason: &Reason| {
        let fault = reason.fault().map_or("none".to_owned(), |party| format!("{party:?}").to_lowercase());
        format!("| `{}` | {fault} | {} |", reason.code(), reason.advice())
    };
    let expected: Vec<_> = Reason::ALL.iter().map(row).collect();
    let section = MANUAL.lines().skip_while(|line| *line != "## Reason codes");
    let found: Vec<_> = section.filter(|line| line.starts_with("| `")).collect();
    assert!(found == expected, "docs/events.md should list:\n{}", expected.join("\n"));
}
