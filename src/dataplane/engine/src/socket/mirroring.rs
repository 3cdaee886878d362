//! The engine's side of the out-of-band outputs.

use margay_model::Now;
use margay_model::message::monitor::CaptureFilter;

use super::Engine;
use crate::outputs::MonitorPorts;

impl Engine {
    /// Call [`Engine::detach_monitor`] before attaching the ports that it is given.
    pub fn attach_monitor(&mut self, ports: MonitorPorts) {
        self.services.outputs.attach(ports);
    }

    /// Lets go of the mirror ports. No flow ends.
    pub fn detach_monitor(&mut self) {
        self.services.outputs.detach();
    }

    /// Sends a test flow. None if the name is not that of a mirror.
    pub fn test_output(&mut self, name: &str, marker: &str, now: Now) -> Option<Result<(), String>> {
        self.services.outputs.test(name, marker, now)
    }

    pub fn set_capture(&mut self, filter: Option<CaptureFilter>) {
        self.services.outputs.set_capture(filter);
    }
}
