//! What a flow asks of its engine.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use margay_model::config::ProxyProtocol;
use margay_model::event::FlowRecord;
use margay_model::message::lookup::Lookup;
use margay_model::message::signer::{KeyKind, LeafRequest, LeafTemplate, SubjectField};
use margay_model::time::{EARLIEST_PLAUSIBLE, LATEST_PLAUSIBLE};
use margay_model::{Failure, Reason, Sha256, Side};
use margay_tls::record::{ExportedKeys, Half};
use margay_tls::{Alert, CertificateHolder, Chain, Identity, VerifiedOrigin};
use margay_wire::name::Host;

use crate::Settings;

/// No method waits.
pub trait Driver {
    /// Connects to the origin, in place of any earlier connection. [`crate::Input::Connected`] answers.
    fn connect(&mut self, host: &Host, port: u16, hop: Hop);

    /// Takes all of `bytes`. While any wait to be written, the engine reads nothing from the other side.
    fn send(&mut self, to: Side, bytes: &[u8]);

    /// Ends the stream to `to`, behind what was sent.
    fn shut(&mut self, to: Side);

    /// Offers keys to the kernel. If it takes them, `send` takes plaintext, or [`crate::Input::Opened`] brings it.
    fn hand_over(&mut self, _: Side, _: Half, _: &ExportedKeys) -> Handover {
        Handover::NoKernel
    }

    /// Has the kernel seal the leg's last record, behind what was sent.
    fn send_alert(&mut self, _to: Side, _: Alert) {}

    /// The leaf, if it is at hand. Otherwise [`crate::Input::Forged`] answers.
    fn forge(&mut self, subject: Subject<'_>, key: LeafKey) -> Option<Result<Rc<Identity>, Failure>>;

    /// False if too many are under way. Otherwise [`crate::Input::LookedUp`] answers.
    fn look_up(&mut self, lookup: &Lookup) -> bool;

    fn observe(&mut self, plaintext: Plaintext<'_>);

    /// Whether the plaintext must cross inline loops before it goes on. An error refuses the flow. The arguments are
    /// those of [`Plaintext::Start`]. A verdict comes as [`crate::Input::Abort`].
    fn enter_loops(
        &mut self,
        _to: Option<SocketAddr>,
        _port: u16,
        _outputs: Option<&[String]>,
    ) -> Result<bool, Failure> {
        Ok(false)
    }

    /// Takes all of `plaintext` for the loops. [`crate::Input::Returned`] answers.
    fn divert(&mut self, _from: Side, _plaintext: &[u8]) {}

    /// Sends the end of a side's plaintext behind it. [`crate::Input::EndReturned`] answers.
    fn divert_end(&mut self, _from: Side) {}

    /// Those of new flows, which the pools follow too.
    fn newest_settings(&self) -> Option<&Settings> {
        None
    }

    /// Counts the flow against a backend that is not among `tried`, in place of any earlier one.
    fn lease_backend(&mut self, _pool: &str, _tried: &[SocketAddr]) -> Result<SocketAddr, Reason> {
        Err(Reason::NoBackend)
    }

    /// Sends the backend a PROXY header.
    fn introduce_client(&mut self, _: ProxyProtocol, _: &FlowRecord, _: Option<&CertificateHolder>) {}

    /// The connection to the leased backend is no longer pending.
    fn backend_reached(&mut self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hop {
    Origin,
    /// The operator chose it, so it may be an address that clients cannot ask for.
    Parent,
    /// So is this.
    Backend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    Taken,
    /// Sealed records still wait to be written.
    Later,
    Refused,
    /// The connection is none of the kernel's.
    NoKernel,
}

/// Whom a leaf is forged for.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Verified(&'a VerifiedOrigin),
    /// It gets a leaf that no client trusts.
    Bad(&'a Chain, Option<&'a Host>),
    /// No origin stands behind it.
    BlockPage(&'a Host),
}

/// Tells leaves apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LeafKey {
    pub issuer: Sha256,
    /// The hash of the origin's certificate.
    pub origin: Sha256,
    pub kind: KeyKind,
    /// The leaf's names, in place of all the origin's.
    pub names: Option<Vec<String>>,
    pub untrusted: bool,
}

impl Subject<'_> {
    pub fn request(self, id: u64, client: IpAddr, key: &LeafKey) -> LeafRequest {
        let template = match self {
            Subject::Verified(origin) => origin.template(key.names.as_deref()),
            Subject::Bad(chain, name) => chain.untrusted_template(name),
            Subject::BlockPage(host) => {
                let (dns_names, addresses) = match host {
                    Host::Name(name) => (vec![name.clone()], Vec::new()),
                    Host::Address(address) => (Vec::new(), vec![*address]),
                };
                let subject = vec![(SubjectField::CommonName, host.to_string())];
                let (not_before, not_after) = (EARLIEST_PLAUSIBLE, LATEST_PLAUSIBLE);
                LeafTemplate { origin: key.origin, subject, dns_names, addresses, not_before, not_after }
            }
        };
        LeafRequest {
            id,
            client,
            issuer: key.issuer,
            key: key.kind,
            template,
            untrusted: matches!(self, Subject::Bad(..)),
        }
    }
}

/// An inspected flow, as monitoring tools should see it.
pub enum Plaintext<'a> {
    /// Behind a parent proxy the destination's address may be unknown. `outputs` is the rule's choice, if it has one.
    Start {
        destination: Option<SocketAddr>,
        port: u16,
        /// As the client gave it, to the origin or else to the proxy.
        name: Option<&'a str>,
        outputs: Option<&'a [String]>,
    },
    Data(Side, &'a [u8]),
    End(Side),
}

/// How a connection ends, once what was sent on it has been delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    Close,
    Reset,
}
