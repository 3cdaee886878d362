//! Why a flow ended. One table feeds the event, the counters and the operator's advice.

use serde::{Deserialize, Serialize};

/// Who did something: closed a flow, or caused its failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Client,
    Origin,
    Margay,
}

impl From<crate::Side> for Party {
    fn from(side: crate::Side) -> Party {
        match side {
            crate::Side::Client => Party::Client,
            crate::Side::Origin => Party::Origin,
        }
    }
}

macro_rules! reasons {
    ($($variant:ident $code:literal $fault:tt $advice:literal;)*) => {
        /// Why a flow ended. The codes are public: add to them, never rename one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Reason {
            $(#[doc = $advice] #[serde(rename = $code)] $variant,)*
        }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$variant),*];

            pub fn code(self) -> &'static str {
                match self { $(Reason::$variant => $code),* }
            }

            /// Who is at fault; nobody, if the flow went as it should.
            pub fn fault(self) -> Option<Party> {
                match self { $(Reason::$variant => reasons!(@fault $fault)),* }
            }

            /// What happened and what would fix it, in plain words.
            pub fn advice(self) -> &'static str {
                match self { $(Reason::$variant => $advice),* }
            }
        }
    };
    (@fault -) => { None };
    (@fault $party:ident) => { Some(Party::$party) };
}

reasons! {
    Open "open" - "The flow is still open.";
    Completed "completed" - "The flow ended normally.";
    ClientTruncated "client_truncated" - "The client closed without close_notify, as many do. The origin saw the same.";
    OriginTruncated "origin_truncated" - "The origin closed without close_notify, as many do. The client saw the same.";
    ClientReset "client_reset" Client "The client reset the connection, or stopped answering keepalives.";
    OriginReset "origin_reset" Origin "The origin reset the connection, or stopped answering keepalives.";
    ClientAlert "client_alert" Client "The client sent a fatal TLS alert, which was passed on.";
    OriginAlert "origin_alert" Origin "The origin sent a fatal TLS alert, which was passed on.";
    ClientBadRecord "client_bad_record" Client "The client sent a TLS record that is damaged or out of place.";
    OriginBadRecord "origin_bad_record" Origin "The origin sent a TLS record that is damaged or out of place.";
    IdleTimeout "idle_timeout" - "Nothing moved for timeouts.idle_seconds. Raise it if this flow should have lived.";

    ClientNotAllowed "client_not_allowed" Client "The client is outside proxy.clients, or the virtual server's allow and deny refuse it. Add its network to serve it.";
    ProxyRequestInvalid "proxy_request_invalid" Client "The client sent no usable HTTP proxy or SOCKS5 request.";
    DestinationForbidden "destination_forbidden" Client "The destination is this box itself, or a link-local address.";
    NotRedirected "not_redirected" Client "The client connected to the transparent port itself. Only redirected traffic belongs there.";
    ClientSilent "client_silent" Client "Neither side sent anything within timeouts.first_bytes_seconds.";
    ClientLeft "client_left" Client "The client closed before the flow was set up.";
    HelloMalformed "hello_malformed" Client "The client began TLS with a hello that cannot be read.";
    HelloTooLarge "hello_too_large" Client "The client's hello is over the size limit.";
    HelloUnfinished "hello_unfinished" Client "The client began a hello and did not finish it.";
    ServerNameInvalid "server_name_invalid" Client "The server name in the hello is neither a host name nor an address.";
    ClientVersionUnsupported "client_version_unsupported" Client "The client offers nothing newer than TLS 1.1. Upgrade it, or bypass it.";
    ClientRejectedCa "client_rejected_ca" Client "The client does not trust the CA. Install the CA on it.";
    ClientRejectedCertificate "client_rejected_certificate" Client "The client refused the forged certificate. It may pin the real one; if so, bypass this host.";
    ClientAbortedHandshake "client_aborted_handshake" Client "The client left on seeing the forged certificate. It lacks the CA, pins the real one, or did not need the connection.";
    ClientHandshakeFailed "client_handshake_failed" Client "No handshake with the client was possible; the detail says why.";
    ClientHandshakeTimeout "client_handshake_timeout" Client "The client did not finish its handshake in time.";
    ClientRenegotiation "client_renegotiation" Client "The client tried to renegotiate, which is refused. Bypass it if it must.";

    NameNotResolved "name_not_resolved" Origin "The destination's name has no address. Check the name and this box's DNS.";
    OriginRefused "origin_refused" Origin "The origin refused the connection: nothing listens on that port.";
    OriginUnreachable "origin_unreachable" Origin "There is no route to the origin.";
    OriginConnectTimeout "origin_connect_timeout" Origin "The origin did not answer within timeouts.connect_seconds.";
    OriginHandshakeFailed "origin_handshake_failed" Origin "No handshake with the origin was possible; the detail says why.";
    OriginHandshakeTimeout "origin_handshake_timeout" Origin "The origin did not finish its handshake in time.";
    OriginVersionUnsupported "origin_version_unsupported" Origin "The origin shares no TLS version with the client from 1.2 up. Upgrade it, or bypass it.";
    OriginLacksSecureRenegotiation "origin_lacks_secure_renegotiation" Origin "The origin does not signal RFC 5746. Set tls.allow_legacy_origins to reach it.";
    OriginRenegotiation "origin_renegotiation" Origin "The origin tried to renegotiate, most likely for a client certificate. Bypass this host.";
    ClientCertificateRequested "client_certificate_requested" Origin "The origin asked for a client certificate, which cannot cross an inspected flow. Bypass this host.";
    CertificateExpired "certificate_expired" Origin "The origin's certificate has expired.";
    CertificateNotYetValid "certificate_not_yet_valid" Origin "The origin's certificate is not valid yet. Check this box's clock.";
    CertificateSelfSigned "certificate_self_signed" Origin "The origin's certificate is self-signed. Trust it, or bypass this host.";
    CertificateUnknownIssuer "certificate_unknown_issuer" Origin "The origin's certificate leads to no trusted root. Add its root, or bypass this host.";
    CertificateNameMismatch "certificate_name_mismatch" Origin "The origin's certificate is not for the name that the client asked for.";
    CertificateWeak "certificate_weak" Origin "The origin's chain has an MD5 or SHA-1 signature, or a key that is too small.";
    CertificateWrongPurpose "certificate_wrong_purpose" Origin "The origin's certificate is not for TLS servers.";
    CertificateIssuerNotCa "certificate_issuer_not_ca" Origin "The origin's certificate was signed by one that may not issue it.";
    CertificateOutsideConstraints "certificate_outside_constraints" Origin "The origin's certificate has a name that its issuer may not certify.";
    CertificateInvalid "certificate_invalid" Origin "The origin's certificate does not verify; the detail says why.";
    CertificateRevoked "certificate_revoked" Origin "The origin's certificate, or one on its path, has been revoked.";
    CertificateDistrusted "certificate_distrusted" Origin "The origin's chain depends on a certificate in trust.distrusted.";
    RevocationUnknown "revocation_unknown" Origin "Strict revocation got no answer about the origin's certificate. Check that this box reaches the CA's servers.";
    BypassUnproven "bypass_unproven" Origin "The name is bypassed, but this address proved no valid certificate for it. For a private PKI, trust its root or set proof = false.";
    ParentRefused "parent_refused" Origin "The parent proxy refused the request. Check parent.user and the parent's own policy.";
    ParentUnreachable "parent_unreachable" Origin "The parent proxy cannot be reached. Check parent.proxy.";
    StarttlsFailed "starttls_failed" Origin "The STARTTLS exchange had bytes out of turn, or could not be repeated for a bypass.";

    PolicyBlocked "policy_blocked" - "A rule blocks this flow. Change that rule, or put one before it.";
    BelowTlsFloor "below_tls_floor" - "The client or the origin lacks the TLS version in the rule's min_tls. Upgrade it, or lower the floor.";
    Observing "observing" - "The policy is in observe mode, so nothing is decrypted or blocked.";
    DecryptionStopped "decryption_stopped" - "An operator stopped all decryption. Resume it with resume_decrypting.";
    Pinned "pinned" - "This client kept refusing the forged certificate for this name, so it is bypassed for a while.";
    NameExcluded "name_excluded" - "The CA's name constraints forbid forging this name, so it is bypassed.";
    OpportunisticTls "opportunistic_tls" - "Mail servers fall back to plaintext when TLS fails, so port 25 is inspected only if a rule says so.";

    IpsDrop "ips_drop" - "The inline IPS withheld this flow's bytes for the loop's hold_millis. Its own log says why.";
    IpsReset "ips_reset" - "The inline IPS reset this flow. Its own log says why.";
    IpsDown "ips_down" Margay "The inline IPS passes no heartbeats, and its loop fails closed. Check the IPS and its cables.";

    NoBackend "no_backend" Origin "No backend of the pool is healthy and active, or each one that was tried failed. Check the backends.";
    BackendsBusy "backends_busy" Origin "Every backend has max_pending connections that it has not accepted yet. Add backends, or raise the limit.";
    ClientCertificateRefused "client_certificate_refused" Client "The client showed no certificate, or one that does not lead to the virtual server's client_ca.";

    FlowTableFull "flow_table_full" Margay "The worker holds all the flows that it may. Raise limits.flows, or add workers.";
    TooManyHandshakes "too_many_handshakes" Margay "The worker has all the handshakes under way that it may. Raise limits.handshakes, or add workers.";
    Evicted "evicted" Client "The flow was slow to start, and gave way to a newer one under overload.";
    OutOfDescriptors "out_of_descriptors" Margay "The worker ran out of descriptors or local ports. Raise the limit on open files.";
    ResolverBusy "resolver_busy" Margay "Too many names are waiting for DNS. Check this box's DNS servers.";
    SignerBusy "signer_busy" Margay "More new names arrived than the signer can sign.";
    SignerUnavailable "signer_unavailable" Margay "The signer did not answer, or could not sign; the detail says which.";
    ClockImplausible "clock_implausible" Margay "This box's clock is wrong, so no certificate can be judged. Set it.";
    EndedByOperator "ended_by_operator" - "An operator ended the flow.";
    Shutdown "shutdown" - "The daemon stopped while the flow was open.";
    KeyUpdateRefused "key_update_refused" Margay "The flow needed a new key, and the kernel takes only one. Switch tls.kernel off if such flows matter.";
    Internal "internal_error" Margay "Margay failed; the detail says where. Please report it.";
}

/// A reason, with whatever else is known about this one case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: Reason,
    pub detail: Option<String>,
}

impl Reason {
    pub fn because(self, detail: impl ToString) -> Failure {
        Failure { reason: self, detail: Some(detail.to_string()) }
    }
}

impl From<Reason> for Failure {
    fn from(reason: Reason) -> Failure {
        Failure { reason, detail: None }
    }
}
