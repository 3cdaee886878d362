//! Loops through an inline IPS. `docs/inline-loop.md` describes what the settings do.

use serde::{Deserialize, Serialize};

use super::{Driver, PortMap};

pub const MAX_LOOPS: usize = 8;

section!(Loop {
    /// For rules and events: up to 32 of a-z, 0-9, `-` and `_`.
    name: String = String::new(),
    /// While it is off, flows do not cross this IPS.
    enabled: bool = true,
    /// The interface by which the client's bytes leave, and the origin's come back.
    inside: String = String::new(),
    /// The interface by which the origin's bytes leave, and the client's come back.
    outside: String = String::new(),
    /// How frames are read and written.
    driver: Driver = Driver::Auto,
    /// The loops of one group share the flows. Groups and lone loops are chained in the document's order.
    group: Option<String> = None,
    /// While the IPS is dead: `"closed"` refuses flows, and `"open"` lets them go on without it.
    on_failure: OnFailure = OnFailure::Closed,
    /// When a live IPS lets nothing of a flow through for this long, it has dropped the flow.
    hold_millis: u32 = 3000,
    /// The time between heartbeats. The IPS is dead after five unanswered in a row.
    heartbeat_millis: u32 = 200,
    /// Tag each frame with this VLAN.
    vlan: Option<u16> = None,
    /// Show the origin's port as another, such as 443 as 80.
    port_map: Vec<PortMap> = Vec::new(),
});

words!(OnFailure { Closed, Open });

impl Loop {
    /// The inside, then the outside.
    pub fn ports(&self) -> [&str; 2] {
        [&self.inside, &self.outside]
    }
}
