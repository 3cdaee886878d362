//! What the worker says of its own accord.

use std::time::Instant;

use margay_model::counters::{Counter, Counters};
use margay_model::message::control::FromWorker;
use margay_model::{AlarmKind, Now};

use super::Worker;

const LESSONS_PER_MESSAGE: usize = 1024;
const LOADS_PER_MESSAGE: usize = 1024;

impl Worker<'_> {
    /// Tells the supervisor and `control` what is due, and returns when more will be.
    pub(super) fn speak(&mut self, now: Now) -> Option<Instant> {
        for ipv6 in [false, true] {
            if self.engine.take_foreign_socket_request(ipv6) {
                self.runtime.request_foreign_sockets(ipv6);
            }
        }
        for (request, result) in self.engine.services.loops.take_test_results() {
            self.runtime.tell_control(&FromWorker::OutputTested { request, result });
        }
        self.engine.services.verdicts.report(|verdicts| self.runtime.tell_control(&FromWorker::Health(verdicts)));
        for loads in self.engine.take_direct_loads().chunks(LOADS_PER_MESSAGE) {
            self.runtime.tell_control(&FromWorker::Load(loads.to_vec()));
        }
        let news =
            self.engine.has_news() || !self.unsent_reports.is_empty() || self.reported_open != self.engine.open_flows();
        if self.report.is_due(news, now.instant) {
            self.send_report();
        }
        self.report.due()
    }

    pub(super) fn send_report(&mut self) {
        self.reported_open = self.engine.open_flows();
        self.engine.collect_news();
        let services = &mut self.engine.services;
        for lessons in services.shared.lessons.take().chunks(LESSONS_PER_MESSAGE) {
            self.runtime.tell_control(&FromWorker::Lessons(lessons.to_vec()));
        }
        if self.unsent_reports.is_empty() {
            self.unsent_reports = services.outputs.take_reports();
            self.unsent_reports.extend(services.loops.take_reports());
        }
        if !self.unsent_reports.is_empty()
            && self.runtime.tell_control(&FromWorker::Outputs(self.unsent_reports.clone()))
        {
            self.unsent_reports.clear();
        }
        services.pools.report(|loads| self.runtime.tell_control(&FromWorker::Load(loads)));
        self.runtime.tell_control(&FromWorker::CpuTime(margay_os::process::cpu_time()));
        let counters: Counters = services.take_counters();
        if counters.get(Counter::MirrorBytesLost) > 0 {
            services.reports.raise(AlarmKind::MirrorLoss, "an output is down or does not keep up");
        }
        let (alarms, open_flows) = (services.reports.take_alarms(), self.reported_open as u64);
        if !self.runtime.tell_control(&FromWorker::Report { counters: counters.clone(), alarms, open_flows }) {
            services.counters = counters;
        }
    }
}
