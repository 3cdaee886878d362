//! What the roles count.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Reason;

/// The names are public: add to them, never rename one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    FlowsAccepted,
    FlowsInspected,
    FlowsBypassed,
    FlowsPassed,
    FlowsBlocked,
    FlowsLost,
    BytesFromClients,
    BytesFromOrigins,
    ClientResumptions,
    OriginResumptions,
    VerdictCacheHits,
    VerdictCacheMisses,
    LeafCacheHits,
    LeafCacheMisses,
    LeavesSigned,
    MirrorBytes,
    MirrorBytesLost,
    EventsWritten,
    EventsLost,
    EventsEvicted,
    EventFileLost,
    RoleRestarts,
    Reloads,
    Probes,
    Lookups,
    FramesIn,
    FramesOut,
    FramesDropped,
    FramesForwarded,
    FramesBlocked,
    FramesHandedOver,
    SynCookies,
    TcpFragmentsDropped,
    QuicPassed,
    QuicRejected,
    FlowsAdopted,
    OrphansReset,
    Retransmissions,
    ResponderRequests,
    TapBytesLost,
    LoopBytes,
    LoopFlows,
    LoopDrops,
    LoopSkipped,
    DsrPackets,
    DsrBytes,
    DsrFlows,
    DsrFlowsEvicted,
    DsrFlowsUntracked,
    DsrDenied,
    DsrTarpitted,
    DsrNoBackend,
    DsrIcmpErrors,
    DsrDropped,
    BalancerRetries,
    KernelTlsSessions,
    KernelTlsFallbacks,
}

/// Counts since some moment. Roles send what they counted since their last report, and `control` adds them up,
/// so totals survive the restart of a role.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub counts: BTreeMap<Counter, u64>,
    /// Ended flows.
    pub reasons: BTreeMap<Reason, u64>,
    /// Flows that each rule decided.
    pub rules: BTreeMap<Arc<str>, u64>,
}

impl Counters {
    pub fn add(&mut self, counter: Counter, amount: u64) {
        add_to(&mut self.counts, counter, amount);
    }

    pub fn add_reason(&mut self, reason: Reason) {
        add_to(&mut self.reasons, reason, 1);
    }

    pub fn add_hit(&mut self, rule: Arc<str>) {
        add_to(&mut self.rules, rule, 1);
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.counts.get(&counter).copied().unwrap_or(0)
    }

    pub fn merge(&mut self, other: &Counters) {
        other.counts.iter().for_each(|(&counter, &amount)| self.add(counter, amount));
        other.reasons.iter().for_each(|(&reason, &amount)| add_to(&mut self.reasons, reason, amount));
        other.rules.iter().for_each(|(rule, &amount)| add_to(&mut self.rules, rule.clone(), amount));
    }
}

fn add_to<K: Ord>(map: &mut BTreeMap<K, u64>, key: K, amount: u64) {
    let total = map.entry(key).or_default();
    *total = total.saturating_add(amount);
}
