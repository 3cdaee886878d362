//! What the flows of one worker have in common, and what outlives a reload.

use std::sync::Arc;

use margay_model::counters::Counters;
use margay_tls::{Contexts, ErrorStack, Findings, OriginSessions, Staples, TicketKeys};

use crate::Authorities;
use crate::lessons::Lessons;
use crate::slots::Slots;

pub struct Shared {
    pub counters: Counters,
    pub ticket_keys: Arc<TicketKeys>,
    pub staples: Staples,
    /// False while an operator has stopped all decryption.
    pub decrypting: bool,
    pub authorities: Authorities,
    pub findings: Findings,
    pub lessons: Lessons,
    pub(crate) contexts: Contexts,
    pub(crate) sessions: OriginSessions,
    pub(crate) handshakes: Slots,
    /// Records that could not be sealed in place.
    pub(crate) sealed: Vec<u8>,
}

impl Shared {
    pub fn new() -> Result<Shared, ErrorStack> {
        Ok(Shared {
            counters: Counters::default(),
            ticket_keys: Arc::default(),
            staples: Staples::default(),
            decrypting: true,
            authorities: Authorities::default(),
            findings: Findings::default(),
            lessons: Lessons::default(),
            contexts: Contexts::new()?,
            sessions: OriginSessions::default(),
            handshakes: Slots::default(),
            sealed: Vec::new(),
        })
    }
}
