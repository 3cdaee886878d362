//! What each request on the control socket does.

use std::time::Duration;

use margay_model::counters::Counter;
use margay_model::event::FlowId;
use margay_model::message::control::{ToService, ToWorker};
use margay_model::message::supervisor::{FromControl, FromRole, PortStatus, Role, RoleStatus};
use margay_model::{Now, Reason};
use serde_json::{Value, json};

use super::managed::Refusal;
use super::queries::Question;
use super::request::{Request, refusal, success};
use super::socket::ClientId;
use super::{Control, explanation, replay};
use crate::self_test::{self, Check};

impl Control<'_> {
    pub(super) fn serve(&mut self, client: ClientId, request: Request) {
        let reply = match request {
            Request::Status {} => Some(self.status()),
            Request::Counters {} => Some(self.counters()),
            Request::Alarms {} => Some(success(json!({"alarms": self.alarms.list()}))),
            Request::Ports {} => {
                self.parent.send(&FromRole::Control(FromControl::ListPorts));
                self.port_askers.push_back(client);
                None
            }
            Request::Outputs {} => Some(self.list_outputs()),
            Request::Balancer {} => Some(self.describe_balancer()),
            Request::TestOutput { name } => self.test_output(client, name).err().map(refusal),
            Request::CaptureStart(asked) => self.start_capture(client, asked),
            Request::CaptureStop {} => self.stop_capture(client),
            Request::CaptureStatus {} => Some(success(self.captures.status())),
            Request::Flows { limit } => {
                let question = Question::Flows { limit: limit as usize, open: 0, flows: Vec::new() };
                let request = self.queries.open(vec![client], self.peers.workers(), question);
                self.peers.tell_workers(&ToWorker::ListFlows { request, limit });
                None
            }
            Request::EndFlow { id } => self.end_flow(client, &id).err().map(refusal),
            Request::Reload {} => {
                self.reload(Some(client));
                None
            }
            Request::SelfTest {} => self.start_self_test(client).err().map(refusal),
            Request::StopDecrypting {} | Request::ResumeDecrypting {} => {
                self.switch_decryption(client, matches!(request, Request::ResumeDecrypting {}));
                None
            }
            Request::Ca(request) => {
                self.ask_signer(client, request);
                None
            }
            Request::Reasons {} => Some(reasons()),
            Request::Acknowledge { spool_id, sequence } => {
                self.peers.tell_recorder(&ToService::Acknowledge { spool_id, sequence });
                Some(success(json!({})))
            }
            Request::Config {} => Some(success(self.config())),
            Request::Check(check) => return self.off_loop(client, move |desk, open| check.run(desk, open)),
            Request::Apply(apply) => self.apply(client, apply).err().map(Refusal::reply),
            Request::Confirm { serial } => Some(self.confirm(serial).map_or_else(Refusal::reply, success)),
            Request::Revert { serial } => self.revert(client, serial).err().map(Refusal::reply),
            Request::PutFile(piece) => Some(self.put_file(piece).map_or_else(Refusal::reply, success)),
            Request::GetFile(asked) => Some(self.get_file(&asked).map_or_else(Refusal::reply, success)),
            Request::Files {} => Some(success(self.files())),
            Request::DropFile { reference } => Some(self.drop_file(&reference).map_or_else(Refusal::reply, success)),
            Request::Lists {} => Some(self.lists()),
            Request::RefreshList { name } => self.refresh_list(client, &name).err().map(refusal),
            Request::Explain(question) if question.document.is_some() => {
                self.off_loop(client, move |desk, open| explanation::of_draft(&question, desk, open));
                None
            }
            Request::Explain(question) => Some(self.explain(&question).map_or_else(refusal, success)),
            Request::Replay(line) => {
                self.off_loop(client, move |desk, open| replay::run(line, desk, open));
                None
            }
            Request::SearchList(search) => {
                self.off_loop(client, move |desk, _| Ok(search.run(&desk.in_force.mapping()?)?));
                None
            }
            Request::PreviewList { list } => self.preview_list(client, list).err().map(|refusal| refusal.reply()),
            Request::Suggestions {} => {
                Some(success(json!({"suggestions": self.lessons.suggestions(Now::read().unix_seconds())})))
            }
            Request::Exemptions {} => Some(self.exemptions()),
            Request::EndExemption { client: exempt, name } => {
                self.end_exemption(client, exempt, &name).err().map(refusal)
            }
        };
        reply.into_iter().for_each(|reply| self.socket.reply(client, &reply));
    }

    /// A worker reads in order, so its answer to an empty question shows that it follows all before that.
    pub(super) fn reply_once_followed(&mut self, clients: Vec<ClientId>, reply: Value) {
        self.reply_after_workers(clients, Question::Followed { reply });
    }

    pub(super) fn reply_after_workers(&mut self, clients: Vec<ClientId>, question: Question) {
        if !clients.is_empty() {
            let request = self.queries.open(clients, self.peers.workers(), question);
            self.peers.tell_workers(&ToWorker::ListFlows { request, limit: 0 });
        }
    }

    pub(super) fn finish_self_test(&mut self, result: Result<Vec<Check>, String>) {
        let reply = result.map_or_else(refusal, |checks| {
            let mut reply = match checks.iter().filter(|check| !check.ok).count() {
                0 => success(json!({})),
                failed => refusal(format_args!("the self-test failed {failed} of {} checks", checks.len())),
            };
            reply["checks"] = json!(checks);
            reply
        });
        self.testers.drain(..).for_each(|client| self.socket.reply(client, &reply));
    }

    pub(super) fn list_ports(&mut self, ports: Result<Vec<PortStatus>, String>) {
        if let Some(client) = self.port_askers.pop_front() {
            self.socket.reply(client, &ports.map_or_else(refusal, |ports| success(json!({"ports": ports}))));
        }
    }

    fn status(&self) -> Value {
        let describe = |role: &RoleStatus| {
            let used = self.cpu_times.get(&role.index).filter(|_| role.role == Role::Worker && role.pid.is_some());
            let mut fields = json!(role);
            fields["cpu_seconds"] = json!(used.map(Duration::as_secs_f64));
            fields
        };
        success(json!({
            "version": env!("CARGO_PKG_VERSION"),
            "node": self.node(),
            "revision": self.revision_number(),
            "decrypting": self.switch.is_decrypting,
            "mode": self.revision.as_ref().map(|revision| revision.config.policy.mode),
            "warnings": self.revision.as_ref().map(|revision| &revision.notes.warnings),
            "draining": self.status.draining,
            "roles": Vec::from_iter(self.status.roles.iter().map(describe)),
            "listeners": self.status.listeners,
            "kernel_tls": self.kernel_tls.describe(self.revision.as_ref().map(|it| &it.config), self.totals.get()),
        }))
    }

    fn counters(&mut self) -> Value {
        self.totals.save(self.parent);
        let mut totals = self.totals.get().clone();
        totals.counts.insert(Counter::RoleRestarts, self.status.restarts);
        totals.counts.insert(Counter::Reloads, self.revision_number().saturating_sub(1));
        let open_flows = self.open_flows.iter().filter(|&(&worker, _)| self.peers.has_worker(worker));
        let open_flows = open_flows.fold(0, |sum: u64, (_, &count)| sum.saturating_add(count));
        success(
            json!({"counters": totals.counts, "reasons": totals.reasons, "rules": totals.rules, "open_flows": open_flows}),
        )
    }

    fn end_flow(&mut self, client: ClientId, id: &str) -> Result<(), &'static str> {
        let flow =
            FlowId(u64::from_str_radix(id.trim(), 16).map_err(|_| "id must be a margay.flow_id: 16 hex digits")?);
        let request = self.queries.open(vec![client], self.peers.workers(), Question::EndFlow { flow, found: false });
        self.peers.tell_workers(&ToWorker::EndFlow { request, flow });
        Ok(())
    }

    /// A client that asks while a test runs shares its result.
    fn start_self_test(&mut self, client: ClientId) -> Result<(), String> {
        if let Some(obstacle) = self.authorities.listing.obstacle(&self_test::name()) {
            return Err(format!("the self-test cannot run: {obstacle}"));
        }
        if self.testers.is_empty() {
            let serving = self.status.roles.iter().filter(|role| role.role == Role::Worker && role.ready);
            // The test's origin is on the host's loopback, which another stack cannot reach.
            let workers: Vec<u16> =
                serving.filter(|worker| worker.stack.is_none()).map(|worker| worker.index).collect();
            let authority = self.authority.clone().filter(|_| !workers.is_empty()).ok_or("no worker is serving")?;
            self.errands.self_test(authority, workers);
        }
        self.testers.push(client);
        Ok(())
    }
}

fn reasons() -> Value {
    let describe = |reason: &Reason| json!({"code": reason, "fault": reason.fault(), "advice": reason.advice()});
    success(json!({"reasons": Vec::from_iter(Reason::ALL.iter().map(describe))}))
}
