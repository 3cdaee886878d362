//! Conditions that an operator should look at.

use serde::{Deserialize, Serialize};

/// The codes are public: add to them, never rename one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlarmKind {
    RoleRestarted,
    ConfigRefused,
    FlowTableFull,
    TooManyHandshakes,
    OutOfDescriptors,
    ResolverBusy,
    SignerBusy,
    SignerUnavailable,
    ClockImplausible,
    DiskWriteFailed,
    SpoolFull,
    EventsLost,
    MirrorLoss,
    ListStale,
    DecryptionStopped,
    CaExpiring,
    CaLocked,
    HsmUnavailable,
    CanaryRolledBack,
    ConfigReverted,
    StoredTestFailing,
    LinkDown,
    OneSidedRouting,
    SynFlood,
    OutputDown,
    MirrorPortChanged,
    IpsDown,
    BackendDown,
    PoolDown,
    AddressConflict,
    StapleStale,
    StreamingDown,
}

/// One occurrence. `control` keeps an alarm up for as long as occurrences keep coming.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarm {
    pub kind: AlarmKind,
    pub detail: String,
}

impl AlarmKind {
    pub fn because(self, detail: impl ToString) -> Alarm {
        Alarm { kind: self, detail: detail.to_string() }
    }

    /// The alarm that flows ending for `reason` raise.
    pub fn for_reason(reason: crate::Reason) -> Option<AlarmKind> {
        use crate::Reason;
        Some(match reason {
            Reason::FlowTableFull | Reason::Evicted => AlarmKind::FlowTableFull,
            Reason::TooManyHandshakes => AlarmKind::TooManyHandshakes,
            Reason::OutOfDescriptors => AlarmKind::OutOfDescriptors,
            Reason::ResolverBusy => AlarmKind::ResolverBusy,
            Reason::SignerBusy => AlarmKind::SignerBusy,
            Reason::SignerUnavailable => AlarmKind::SignerUnavailable,
            Reason::ClockImplausible => AlarmKind::ClockImplausible,
            _ => return None,
        })
    }
}
