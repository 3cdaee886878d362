//! The engine's side of the bridge: taking its clients in, and giving it its turns.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use margay_flow::Settings;
use margay_model::config::OnStop;
use margay_model::counters::Counter;
use margay_model::event::Ingress;
use margay_model::{Config, Now, Reason, Side};

use super::Engine;
use super::bridged::{BridgedLink, SharedBridge};
use super::connection::Connection;
use super::transport::Transport;
use crate::packet::{Arrival, Attachment, Bridge};

impl Engine {
    /// Call [`Engine::detach_bridge`] first if there is one. `config` holds until settings are applied.
    pub fn attach_bridge(&mut self, attachment: Attachment, config: &Config) -> io::Result<()> {
        let config = self.services.settings().map_or(config, |settings| &settings.config);
        self.bridge = Some(Rc::new(RefCell::new(Bridge::new(attachment, config, &self.network.registry)?)));
        Ok(())
    }

    /// Ends the bridge's flows, sends their resets, and lets go of the ports.
    pub fn detach_bridge(&mut self, now: Now) {
        self.end_flows(Connection::is_bridged, Reason::Shutdown, now);
        self.collect_news();
        self.bridge = None;
    }

    /// Whether there are counters, alarms or lessons to report.
    pub fn has_news(&self) -> bool {
        self.services.has_news() || self.bridge.as_ref().is_some_and(|bridge| bridge.borrow().has_news())
    }

    /// Moves the bridge's counters and alarms to the services.
    pub fn collect_news(&mut self) {
        let Some(mut bridge) = self.bridge.as_ref().map(|bridge| bridge.borrow_mut()) else { return };
        self.services.counters.merge(&bridge.take_counters());
        for (kind, detail) in bridge.take_alarms() {
            self.services.reports.raise(kind, &detail);
        }
    }

    /// Takes one batch of frames, and runs the flows that they start or concern.
    pub(super) fn receive_from_bridge(&mut self, now: Now) {
        let Some(bridge) = self.bridge.clone() else { return };
        let Some(settings) = self.services.settings().cloned() else { return };
        bridge.borrow_mut().receive(now);
        // Open flows first, since those that end make room.
        for place in std::iter::from_fn(|| bridge.borrow_mut().next_ready()) {
            self.run(place, now, |_, _| {});
        }
        for arrival in std::iter::from_fn(|| bridge.borrow_mut().next_arrival()) {
            self.admit(&bridge, &arrival, &settings, now);
        }
    }

    /// Sends what the flows have written. Returns when the bridge is next due, as seen from `now`.
    pub(super) fn flush_bridge(&mut self, now: Now) -> Option<Instant> {
        let mut bridge = self.bridge.as_ref().filter(|_| self.services.settings().is_some())?.borrow_mut();
        // A batch of handshakes takes long, and that must not count towards round trips.
        let later = Now::read();
        let due = bridge.flush(later);
        self.services.captured.extend(bridge.take_captured());
        due.map(|due| now.instant + (due - later.instant))
    }

    fn admit(&mut self, bridge: &SharedBridge, arrival: &Arrival, settings: &Rc<Settings>, now: Now) {
        // A client from outside does not trust our CA, so only a server whose own key we hold can be inspected.
        let is_not_ours = arrival.from_outside && !settings.has_own_server_at(arrival.destination);
        if is_not_ours || (self.draining && settings.config.bridge.on_stop == OnStop::Open) {
            return bridge.borrow_mut().pass(arrival.link);
        }
        if self.draining {
            return bridge.borrow_mut().refuse(arrival.link);
        }
        self.services.counters.add(Counter::FlowsAccepted, 1);
        let mut record = self.services.reports.new_record(Ingress::Bridge, arrival.client, now);
        (record.destination, record.vlan) = (Some(arrival.destination), arrival.vlan);
        if let Err(reason) = self.make_room(settings, Ingress::Bridge, now) {
            bridge.borrow_mut().refuse(arrival.link);
            record.outcome = reason.into();
            return self.report_refusal(record);
        }
        let handle = self.next_handle();
        let client = BridgedLink::adopt(bridge, arrival.link, handle.place).stream(Side::Client);
        self.bridged_flows += 1;
        self.start(handle, Transport::Bridged(client), record, settings.clone(), now);
    }
}
