//! From the configuration to stages, and from a flow to one member of each.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::time::Instant;

use margay_model::config::{Loop, OnFailure};
use margay_model::counters::Counter;
use margay_model::{Config, Failure, Reason};
use margay_monitor::inline::Refusal;
use margay_monitor::{flow_hash, rendezvous};

use super::member::Member;
use super::{Chain, Loops};
use crate::Handle;

impl Loops {
    /// A loop keeps its flows for as long as it keeps its name.
    pub(crate) fn configure(&mut self, config: &Config, now: Instant) {
        let wanted: Vec<&Loop> = config.loops.iter().filter(|it| it.enabled).collect();
        for (_, member) in self.members.iter_mut().filter(|(_, member)| member.is_configured) {
            if !wanted.iter().any(|it| it.name == member.config.name) {
                // Where another loop takes its place, the operator still wants such flows inspected.
                member.retire(!wanted.iter().any(|it| takes_the_place_of(it, &member.config)));
            }
        }
        self.stages.clear();
        for config in wanted {
            let key = self.find(&config.name);
            let key = key.unwrap_or_else(|| self.members.insert(Member::new(config.clone(), self.worker, now)));
            self.members[key].config = config.clone();
            match self.stages.iter_mut().find(|stage| share_a_group(config, &self.members[stage[0]].config)) {
                Some(stage) => stage.push(key),
                None => self.stages.push(vec![key]),
            }
        }
        self.plug_in();
    }

    /// The way through the loops that `outputs` names, or all of them. None if there are no such loops.
    pub(crate) fn enter(
        &mut self,
        (client, origin): (SocketAddr, SocketAddr),
        outputs: Option<&[String]>,
        owner: Handle,
        now: Instant,
    ) -> Result<Option<Box<Chain>>, Failure> {
        let mut chain: Option<Box<Chain>> = None;
        for stage in 0..self.stages.len() {
            let mut chosen = self.stages[stage].clone();
            chosen.retain(|&key| outputs.is_none_or(|names| is_named(&self.members[key].config, names)));
            chosen.sort_by_key(|&key| Reverse(rendezvous(flow_hash(client, origin), &self.members[key].config.name)));
            let mut refusal = None;
            let opened = chosen.iter().find_map(|&key| {
                let Member { inline, config, .. } = &mut self.members[key];
                let result = inline.open(client, origin, owner.into(), now);
                if let (Err(why), OnFailure::Closed) = (result, config.on_failure) {
                    refusal.get_or_insert((key, why));
                }
                Some((key, result.ok()?))
            });
            match (opened, refusal) {
                (Some((key, passage)), _) => chain.get_or_insert_default().push(self, key, passage),
                (None, Some((key, why))) => {
                    chain.iter_mut().for_each(|chain| chain.close(self));
                    let detail = if why == Refusal::Full { " has no room for another flow" } else { "" };
                    return Err(Reason::IpsDown.because(format!("loop {:?}{detail}", self.members[key].config.name)));
                }
                (None, None) if chosen.is_empty() => {}
                (None, None) => chain.get_or_insert_default().skip(self),
            }
        }
        self.counters.add(Counter::LoopFlows, u64::from(chain.as_ref().is_some_and(|chain| chain.diverts())));
        Ok(chain)
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.members.iter().find(|(_, member)| member.is_configured && member.config.name == name).map(|(key, _)| key)
    }
}

fn is_named(config: &Loop, names: &[String]) -> bool {
    names.iter().any(|name| *name == config.name || Some(name) == config.group.as_ref())
}

fn share_a_group(one: &Loop, other: &Loop) -> bool {
    one.group.is_some() && one.group == other.group
}

fn takes_the_place_of(new: &Loop, old: &Loop) -> bool {
    share_a_group(new, old) || new.ports().iter().any(|port| old.ports().contains(port))
}
