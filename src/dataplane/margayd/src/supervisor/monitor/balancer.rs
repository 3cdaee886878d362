//! The ports of virtual servers with direct server return.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use margay_model::Config;
use margay_model::config::ServerKind;
use margay_model::message::supervisor::Handout;
use margay_os::links::Interface;
use margay_port::Purpose;

use super::Monitor;
use super::held::Duty;
use crate::supervisor::bridge::claimable;
use crate::{describe, log};

/// What the workers were given of one port.
#[derive(PartialEq)]
pub struct BalancerOffer {
    serial: u64,
    mac: [u8; 6],
    workers: Vec<u16>,
}

impl Monitor {
    /// Of the ports with a virtual server that is switched on.
    pub fn balancer_faults(&self, config: &Config) -> BTreeMap<String, String> {
        let faults = config.serving(ServerKind::Dsr).filter_map(|it| self.faults.get_key_value(it.port.as_ref()?));
        faults.map(|(port, why)| (port.clone(), why.clone())).collect()
    }

    pub fn is_balancing(&self) -> bool {
        !self.balancer_offers.is_empty()
    }

    /// Returns whether the offers have changed.
    pub(super) fn offer_balancer_ports(&mut self) -> bool {
        let open = self.held.iter().filter(|(_, held)| held.duty.purpose == Purpose::Balancer);
        let offers = open.filter_map(|(port, held)| {
            Some((port.clone(), BalancerOffer { serial: held.serial, mac: held.mac?, workers: held.port.workers() }))
        });
        std::mem::replace(&mut self.balancer_offers, offers.collect()) != self.balancer_offers
    }

    /// Nothing for a port on which the worker has no queue.
    pub(super) fn balancer_share_of(&self, worker: u16, fds: &mut Vec<OwnedFd>) -> Vec<(String, Handout)> {
        let mut share = Vec::new();
        for (port, offer) in self.balancer_offers.iter().filter(|(_, offer)| offer.workers.contains(&worker)) {
            let Some(Some(memory)) = self.flow_tables.get(port) else { continue };
            let memory = memory.try_clone().map_err(|error| format!("{port}: {}", describe(&error)));
            match memory.and_then(|memory| Ok((self.queue_of(port, worker, fds)?, memory))) {
                Ok((queue, memory)) => {
                    fds.push(memory);
                    share.push((port.clone(), Handout::Balancer { queue, mac: offer.mac }));
                }
                Err(why) => log(format_args!("worker {worker} cannot balance: {why}")),
            }
        }
        share
    }

    pub(super) fn hold_balancer_port(&mut self, duty: &Duty, all: &[Interface], workers: u16) -> Result<(), String> {
        let unusable = |why: String| format!("the balancer cannot use {}: {why}", duty.port);
        let table = self.flow_tables.entry(duty.port.clone()).or_default();
        if table.is_none() {
            *table = Some(margay_engine::direct::new_memory().map_err(|error| unusable(describe(&error)))?);
        }
        self.hold(duty, claimable(&duty.port, all).map_err(unusable)?, &Vec::from_iter(0..workers))
    }
}

/// One for each port, whose virtual servers agree on the driver. One that is switched off still finishes its flows.
pub fn duties(config: &Config) -> impl Iterator<Item = Duty> {
    let drivers = config.virtual_servers.iter().filter_map(|server| Some((server.port.clone()?, server.driver)));
    BTreeMap::from_iter(drivers).into_iter().map(|(port, driver)| Duty { port, purpose: Purpose::Balancer, driver })
}
