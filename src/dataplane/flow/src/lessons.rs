//! What flows teach about clients and origins, on its way to `control`, and the exemptions that come back.

use std::collections::HashMap;
use std::net::IpAddr;

use margay_model::event::{Action, FlowRecord, Ingress, Note};
use margay_model::message::lesson::{Exemption, Lesson};
use margay_model::{Now, Party, Reason, Sha256};
use margay_tls::Cache;
use margay_wire::name::Host;

/// Further lessons are dropped until these are taken. One that matters repeats itself.
const MAX_UNSENT: usize = 4096;
const MAX_PAIRS: usize = 16_384;
const MAX_EXEMPTIONS: usize = 65_536;
const ACCEPTANCE_REPEAT_SECONDS: i64 = 60;

type Pair = (IpAddr, String);

pub struct Lessons {
    unsent: Vec<Lesson>,
    /// Completed and refused handshakes, by CA and client.
    handshakes: HashMap<(Sha256, IpAddr), (u32, u32)>,
    /// When each acceptance was last reported.
    accepted: Cache<Pair, i64>,
    exemptions: Cache<Pair, i64>,
}

impl Default for Lessons {
    fn default() -> Lessons {
        Lessons {
            unsent: Vec::new(),
            handshakes: HashMap::new(),
            accepted: Cache::new(MAX_PAIRS),
            exemptions: Cache::new(MAX_EXEMPTIONS),
        }
    }
}

impl Lessons {
    pub fn is_empty(&self) -> bool {
        self.unsent.is_empty() && self.handshakes.is_empty()
    }

    pub fn take(&mut self) -> Vec<Lesson> {
        let tally =
            |((issuer, client), (completed, refused))| Lesson::Handshakes { issuer, client, completed, refused };
        self.unsent.drain(..).chain(self.handshakes.drain().map(tally)).collect()
    }

    pub fn exempt(&mut self, Exemption { client, name, until }: Exemption) {
        self.exemptions.insert((client, name), until, 1);
    }

    pub(crate) fn is_exempt(&mut self, client: IpAddr, name: &str, now: Now) -> bool {
        self.exemptions.get(&(client, name.to_owned())).is_some_and(|&until| now.unix_seconds() < until)
    }

    pub(crate) fn teach(&mut self, lesson: Lesson) {
        if self.unsent.len() < MAX_UNSENT {
            self.unsent.push(lesson);
        }
    }

    pub(crate) fn note_handshake(&mut self, issuer: Sha256, client: IpAddr, is_completed: bool) {
        if self.handshakes.len() < MAX_UNSENT {
            let (completed, refused) = self.handshakes.entry((issuer, client)).or_default();
            let count = if is_completed { completed } else { refused };
            *count = count.saturating_add(1);
        }
    }

    /// The client has sent its first plaintext. Many applications check their pins only after the handshake.
    pub(crate) fn note_acceptance(&mut self, record: &FlowRecord, now: Now) {
        let Some(pair) = pair_of(record) else { return };
        let now = now.unix_seconds();
        if self.accepted.get(&pair).is_none_or(|&told| !(told..told + ACCEPTANCE_REPEAT_SECONDS).contains(&now)) {
            self.accepted.insert(pair.clone(), now, 1);
            self.teach(Lesson::Accepted { client: pair.0, name: pair.1 });
        }
    }

    pub(crate) fn note_end(&mut self, record: &FlowRecord) {
        let reason = record.outcome.reason;
        let left_unused = record.action == Action::Inspect
            && record.legs.client.is_some()
            && record.bytes.client == 0
            && record.closed_by == Some(Party::Client);
        let lesson = match record.observed {
            Some(observed) => observed.breaks,
            None if left_unused => Some(Reason::ClientAbortedHandshake),
            None => Some(reason).filter(|&reason| calls_for_a_suggestion(reason)),
        };
        if let Some(reason) = lesson
            && let Some((client, name)) = pair_of(record)
        {
            self.teach(Lesson::Failed { client, name, reason });
        }
    }
}

/// Whether the client would not have our leaf.
pub fn is_refusal(reason: Reason) -> bool {
    matches!(reason, Reason::ClientRejectedCa | Reason::ClientRejectedCertificate | Reason::ClientAbortedHandshake)
}

fn calls_for_a_suggestion(reason: Reason) -> bool {
    use Reason::*;
    reason.code().starts_with("certificate_")
        || is_refusal(reason)
        || matches!(
            reason,
            ClientCertificateRequested
                | OriginRenegotiation
                | OriginVersionUnsupported
                | OriginLacksSecureRenegotiation
                | RevocationUnknown
                | BypassUnproven
        )
}

/// None where the client's behaviour says nothing about our CA.
fn pair_of(record: &FlowRecord) -> Option<Pair> {
    let other_leaf = record.notes.iter().any(|note| matches!(note, Note::Inbound | Note::ClientWarned));
    if other_leaf || matches!(record.ingress, Ingress::SelfTest | Ingress::Balancer) {
        return None;
    }
    let given = record.hello.as_ref()?.server_name.as_ref().and_then(|name| Host::parse(name.as_bytes()));
    let name = given.map(|host| host.to_string()).or_else(|| Some(record.requested.as_ref()?.0.clone()));
    Some((record.client.ip(), name.or_else(|| Some(record.destination?.ip().to_string()))?))
}
