//! A worker's shares of the bridge and of the monitor and balancer ports, as the supervisor sends them.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use margay_engine::direct::DirectPort;
use margay_engine::outputs::{LoopPorts, MonitorPorts};
use margay_engine::packet::Attachment;
use margay_model::message::supervisor::{self, Handout, PortQueue, Ports};
use margay_port::Queue;

use crate::describe;

pub struct Share {
    pub(super) ports: Ports,
    pub(super) descriptors: Vec<OwnedFd>,
    pub(super) worker: u16,
}

pub struct MonitorShare {
    pub(super) handouts: supervisor::MonitorShare,
    pub(super) descriptors: Vec<OwnedFd>,
    pub(super) worker: u16,
}

impl Share {
    /// Drop any earlier attachment first: a queue that stays takes one port at a time.
    pub fn attach(self) -> io::Result<Attachment> {
        let mut descriptors = self.descriptors.into_iter();
        let mut next = || descriptors.next().ok_or_else(|| io::Error::other("no descriptors for the bridge's ports"));
        let mut pairs = Vec::new();
        for pair in self.ports.queues.chunks_exact(2) {
            pairs.push(margay_port::attach_pair(queue(&pair[0], &mut next)?, queue(&pair[1], &mut next)?)?);
        }
        Ok(Attachment {
            pairs,
            worker: self.worker.into(),
            journal: next()?,
            inbox: next()?,
            outboxes: (0..self.ports.workers).map(|_| next()).collect::<io::Result<_>>()?,
            adopt_until: Instant::now() + Duration::from_millis(self.ports.adopt_millis),
            hook_key: self.ports.hook_key,
        })
    }
}

impl MonitorShare {
    /// Drop the earlier ports first. An output or loop that cannot be attached is down, and costs no other.
    pub fn attach(self) -> io::Result<(MonitorPorts, LoopPorts, Vec<DirectPort>)> {
        let mut descriptors = self.descriptors.into_iter();
        let mut next = || descriptors.next().ok_or_else(|| io::Error::other("no descriptors for the monitor ports"));
        let mut outputs = MonitorPorts { worker: self.worker.into(), ..MonitorPorts::default() };
        let mut loops = LoopPorts { worker: self.worker.into(), ..LoopPorts::default() };
        let mut direct = Vec::new();
        for (name, handout) in self.handouts {
            match handout {
                Handout::Mirror(port) => match margay_port::attach(queue(&port, &mut next)?) {
                    Ok(port) => outputs.mirrors.push((name, port)),
                    Err(error) => outputs.down.push((name, describe(&error))),
                },
                Handout::Datagrams => outputs.datagrams.push((name, next()?)),
                Handout::Loop([inside, outside]) => {
                    match [queue(&inside, &mut next)?, queue(&outside, &mut next)?].map(margay_port::attach) {
                        [Ok(inside), Ok(outside)] => loops.loops.push((name, [inside, outside])),
                        [Err(error), _] | [_, Err(error)] => loops.down.push((name, describe(&error))),
                    }
                }
                Handout::OutputDown(why) => outputs.down.push((name, why)),
                Handout::LoopDown(why) => loops.down.push((name, why)),
                Handout::Balancer { queue: port, mac } => {
                    let port = margay_port::attach(queue(&port, &mut next)?)?;
                    direct.push(DirectPort { name, port, mac, memory: next()? });
                }
            }
        }
        Ok((outputs, loops, direct))
    }
}

fn queue(port: &PortQueue, next: &mut impl FnMut() -> io::Result<OwnedFd>) -> io::Result<Queue> {
    let descriptors = (0..port.descriptors).map(|_| next()).collect::<io::Result<_>>()?;
    Ok(Queue { description: serde_json::from_str(&port.description)?, descriptors })
}
