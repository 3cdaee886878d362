//! A made-up HTTP exchange, for checking that a sensor is wired to its output.

use std::net::{Ipv4Addr, SocketAddr};

use margay_model::config::PCAP_OUTPUT;
use margay_model::{Now, Side};
use margay_monitor::MirrorFlow;

use super::Outputs;

const CLIENT: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const ORIGIN: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
const FIRST_EPHEMERAL: u16 = 49_152;

impl Outputs {
    /// Sends it to the output of that name, or to each member of that group. None if the name is neither.
    pub(crate) fn test(&mut self, name: &str, marker: &str, now: Now) -> Option<Result<(), String>> {
        let is_meant = |index: &usize| {
            let settings = &self.outlets[*index].settings;
            settings.name == name || settings.group.as_deref() == Some(name)
        };
        let meant: Vec<usize> = (0..self.outlets.len()).filter(is_meant).collect();
        if meant.is_empty() {
            let is_off = name == PCAP_OUTPUT || self.switched_off.iter().any(|off| off == name);
            return is_off.then(|| Err(format!("{name} is switched off")));
        }
        let outcomes: Vec<_> = meant.into_iter().map(|index| self.test_one(index, marker, now)).collect();
        Some(outcomes.into_iter().collect())
    }

    fn test_one(&mut self, index: usize, marker: &str, now: Now) -> Result<(), String> {
        let request = format!("GET /{marker} HTTP/1.1\r\nHost: {ORIGIN}\r\nConnection: close\r\n\r\n");
        let length = marker.len() + 1;
        let reply =
            format!("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n\r\n{marker}\n");
        let client = SocketAddr::from((CLIENT, now.unix_micros as u16 | FIRST_EPHEMERAL));
        let mut flow = MirrorFlow::new(client, (ORIGIN, 80).into(), now.unix_micros as u64);

        let outlet = &mut self.outlets[index];
        let is_queued = outlet.write(&mut self.feeds, request.len() + reply.len(), now, |framing, emit| {
            flow.handshake(framing, &mut *emit);
            flow.data(framing, Side::Client, request.as_bytes(), &mut *emit);
            flow.data(framing, Side::Origin, reply.as_bytes(), &mut *emit);
            flow.fin(framing, Side::Origin, &mut *emit);
            flow.fin(framing, Side::Client, emit);
        });
        let is_dropped = outlet.sender.as_mut().is_some_and(|sender| {
            let lost = sender.lost;
            sender.flush(now.instant);
            sender.lost > lost
        });
        match outlet.down(&mut self.feeds) {
            Some(why) => Err(format!("{} is down: {why}", outlet.name)),
            None if is_dropped => Err(format!("{} dropped the frames", outlet.name)),
            None if !is_queued => Err(format!("the queue of {} is full", outlet.name)),
            None => Ok(()),
        }
    }
}
