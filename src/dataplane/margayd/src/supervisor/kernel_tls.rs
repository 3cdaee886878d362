//! The kernel's TLS counters, which the roles' sandboxes hide from them.

use margay_model::config::ServerKind;
use margay_model::message::supervisor::KernelTlsStatus;
use margay_os::ktls;

use super::Supervisor;

#[derive(Default)]
pub struct KernelTls {
    pub status: Option<KernelTlsStatus>,
    has_tried_loading: bool,
}

impl Supervisor {
    pub(super) fn follow_kernel_tls(&mut self) {
        let config = self.config();
        let is_wanted = config.is_some_and(|it| it.tls.kernel || it.serving(ServerKind::Stream).next().is_some());
        if is_wanted && !std::mem::replace(&mut self.kernel_tls.has_tried_loading, true) {
            ktls::load();
        }
        let in_other_stacks = self.roster.running.values().filter(|child| child.stack.is_some());
        self.kernel_tls.status = ktls::statistics(in_other_stacks.map(|child| child.pid()))
            .map(|ktls::Statistics { counters, sessions }| KernelTlsStatus { counters, sessions });
    }
}
