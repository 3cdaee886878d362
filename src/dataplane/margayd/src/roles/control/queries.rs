//! Requests that wait for an answer from every worker.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use margay_model::event::{FlowId, FlowRecord, ecs};
use serde_json::{Value, json};

use super::request::{refusal, success};
use super::socket::ClientId;

/// Longer than a hung worker lasts before the supervisor replaces it.
const PATIENCE: Duration = Duration::from_secs(10);

/// A client has one request open at a time, which bounds this table.
#[derive(Default)]
pub struct Queries {
    open: BTreeMap<u64, Query>,
    asked: u64,
}

struct Query {
    clients: Vec<ClientId>,
    awaited: BTreeSet<u16>,
    deadline: Instant,
    question: Question,
}

/// What was asked, with the answers so far.
pub enum Question {
    Flows {
        limit: usize,
        open: u64,
        flows: Vec<FlowRecord>,
    },
    EndFlow {
        flow: FlowId,
        found: bool,
    },
    TestOutput {
        marker: String,
        result: Option<Result<(), String>>,
    },
    Applied {
        revision: u64,
    },
    /// As `Followed`, for a change that stands whether or not they all answer.
    Changed {
        reply: Value,
    },
    /// Whether the workers have read all that they were told before.
    Followed {
        reply: Value,
    },
}

impl Queries {
    /// Returns the number that the workers' answers must carry.
    pub fn open(&mut self, clients: Vec<ClientId>, workers: Vec<u16>, question: Question) -> u64 {
        self.asked += 1;
        let query =
            Query { clients, awaited: workers.into_iter().collect(), deadline: Instant::now() + PATIENCE, question };
        self.open.insert(self.asked, query);
        self.asked
    }

    pub fn note_flows(&mut self, request: u64, worker: u16, count: u64, listed: Vec<FlowRecord>) {
        if let Some(Question::Flows { limit, open, flows }) = self.answered(request, worker) {
            *open = open.saturating_add(count);
            flows.extend(listed);
            flows.sort_by_key(|flow| (flow.started_unix_micros, flow.id));
            flows.truncate(*limit);
        }
    }

    pub fn note_ended(&mut self, request: u64, worker: u16, ended: bool) {
        if let Some(Question::EndFlow { found, .. }) = self.answered(request, worker) {
            *found |= ended;
        }
    }

    pub fn note_tested(&mut self, request: u64, worker: u16, tested: Result<(), String>) {
        if let Some(Question::TestOutput { result, .. }) = self.answered(request, worker) {
            *result = Some(tested);
        }
    }

    pub fn note_applied(&mut self, worker: u16, applied: u64) {
        for query in self.open.values_mut() {
            if matches!(query.question, Question::Applied { revision } if revision <= applied) {
                query.awaited.remove(&worker);
            }
        }
    }

    /// The replies to the queries that every worker still there has answered, and to those that are overdue.
    pub fn settle(&mut self, now: Instant, node: &str, is_there: impl Fn(u16) -> bool) -> Vec<(Vec<ClientId>, Value)> {
        let settled = self.open.extract_if(.., |_, query| {
            query.awaited.retain(|&worker| is_there(worker));
            query.awaited.is_empty() || now >= query.deadline
        });
        settled.map(|(_, query)| (query.clients.clone(), query.reply(node))).collect()
    }

    fn answered(&mut self, request: u64, worker: u16) -> Option<&mut Question> {
        let query = self.open.get_mut(&request)?;
        query.awaited.remove(&worker).then_some(&mut query.question)
    }
}

impl Query {
    fn reply(self, node: &str) -> Value {
        match (self.question, self.awaited.first()) {
            // A worker that lags gets the revision when it reads on, or when it is restarted.
            (Question::Applied { revision }, _) => success(json!({"revision": revision})),
            (Question::Changed { reply }, _) => success(reply),
            (Question::EndFlow { found: true, .. }, _) => success(json!({})),
            (_, Some(worker)) => refusal(format_args!("worker {worker} did not answer")),
            (Question::TestOutput { marker, result }, None) => match result {
                Some(result) => result.map_or_else(refusal, |()| success(json!({"marker": marker}))),
                None => refusal("the worker ended before the test did"),
            },
            (Question::Followed { reply }, None) => success(reply),
            (Question::EndFlow { flow, .. }, None) => refusal(format_args!("no open flow has the id {flow}")),
            (Question::Flows { open, flows, .. }, None) => {
                let flows: Vec<_> = flows.iter().map(|flow| ecs::Event::new(flow, node, None)).collect();
                success(json!({"open": open, "truncated": open > flows.len() as u64, "flows": flows}))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use margay_model::event::Ingress;

    use super::*;

    fn flows(starts: &[i64]) -> Vec<FlowRecord> {
        let client = "192.0.2.1:1".parse().unwrap();
        starts.iter().map(|&start| FlowRecord::new(FlowId(start as u64), 0, Ingress::Connect, client, start)).collect()
    }

    fn listing(queries: &mut Queries) -> u64 {
        queries.open(Vec::new(), vec![0, 1], Question::Flows { limit: 3, open: 0, flows: Vec::new() })
    }

    #[test]
    fn the_oldest_flows_of_all_workers_are_listed_up_to_the_limit() {
        let mut queries = Queries::default();
        let request = listing(&mut queries);
        queries.note_flows(request, 0, 10, flows(&[5, 1, 7]));
        assert!(queries.settle(Instant::now(), "box", |_| true).is_empty());
        queries.note_flows(request, 1, 2, flows(&[9, 2]));
        let (_, reply) = queries.settle(Instant::now(), "box", |_| true).remove(0);
        let ids: Vec<_> =
            reply["flows"].as_array().unwrap().iter().map(|flow| flow["margay"]["flow_id"].clone()).collect();
        assert_eq!(ids, [1, 2, 5].map(|id| FlowId(id).to_string()));
        assert_eq!((&reply["open"], &reply["truncated"]), (&json!(12), &json!(true)));
    }

    #[test]
    fn a_dead_worker_is_not_awaited_and_a_silent_one_is_named() {
        let mut queries = Queries::default();
        listing(&mut queries);
        assert_eq!(queries.settle(Instant::now(), "box", |_| false)[0].1["ok"], true);
        let request = listing(&mut queries);
        queries.note_flows(request, 0, 0, Vec::new());
        assert_eq!(queries.settle(Instant::now() + PATIENCE, "box", |_| true)[0].1["error"], "worker 1 did not answer");
    }
}
