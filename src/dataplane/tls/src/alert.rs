//! TLS alert descriptions.

use margay_model::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alert(pub u8);

macro_rules! alerts {
    ($($name:ident = $code:literal,)*) => {
        impl Alert {
            $(pub const $name: Alert = Alert($code);)*
        }

        impl std::fmt::Display for Alert {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.0 {
                    $($code => write!(f, "alert {}", stringify!($name).to_ascii_lowercase()),)*
                    other => write!(f, "alert {other}"),
                }
            }
        }
    };
}

alerts! {
    CLOSE_NOTIFY = 0,
    UNEXPECTED_MESSAGE = 10,
    BAD_RECORD_MAC = 20,
    RECORD_OVERFLOW = 22,
    HANDSHAKE_FAILURE = 40,
    BAD_CERTIFICATE = 42,
    UNSUPPORTED_CERTIFICATE = 43,
    CERTIFICATE_REVOKED = 44,
    CERTIFICATE_EXPIRED = 45,
    CERTIFICATE_UNKNOWN = 46,
    ILLEGAL_PARAMETER = 47,
    UNKNOWN_CA = 48,
    ACCESS_DENIED = 49,
    DECODE_ERROR = 50,
    DECRYPT_ERROR = 51,
    PROTOCOL_VERSION = 70,
    INSUFFICIENT_SECURITY = 71,
    INTERNAL_ERROR = 80,
    INAPPROPRIATE_FALLBACK = 86,
    USER_CANCELED = 90,
    NO_RENEGOTIATION = 100,
    UNRECOGNIZED_NAME = 112,
    CERTIFICATE_REQUIRED = 116,
    NO_APPLICATION_PROTOCOL = 120,
    ECH_REQUIRED = 121,
}

impl Alert {
    /// What a client that is held at its hello is told when its flow ends for `reason`.
    pub fn for_reason(reason: Reason) -> Alert {
        match reason {
            Reason::HelloMalformed | Reason::HelloTooLarge | Reason::HelloUnfinished => Alert::DECODE_ERROR,
            Reason::ServerNameInvalid => Alert::UNRECOGNIZED_NAME,
            Reason::ClientVersionUnsupported | Reason::OriginVersionUnsupported | Reason::BelowTlsFloor => {
                Alert::PROTOCOL_VERSION
            }
            Reason::PolicyBlocked | Reason::BypassUnproven => Alert::ACCESS_DENIED,
            Reason::CertificateRevoked => Alert::CERTIFICATE_REVOKED,
            Reason::RevocationUnknown => Alert::CERTIFICATE_UNKNOWN,
            Reason::CertificateExpired | Reason::CertificateNotYetValid => Alert::CERTIFICATE_EXPIRED,
            Reason::CertificateSelfSigned | Reason::CertificateUnknownIssuer | Reason::CertificateDistrusted => {
                Alert::UNKNOWN_CA
            }
            Reason::CertificateNameMismatch
            | Reason::CertificateWeak
            | Reason::CertificateWrongPurpose
            | Reason::CertificateIssuerNotCa
            | Reason::CertificateOutsideConstraints
            | Reason::CertificateInvalid => Alert::BAD_CERTIFICATE,
            _ if reason.fault() == Some(margay_model::Party::Margay) => Alert::INTERNAL_ERROR,
            _ => Alert::HANDSHAKE_FAILURE,
        }
    }

    /// The alert as a record for a peer with which no keys are agreed yet.
    pub fn in_the_clear(self) -> [u8; 7] {
        let [level, description] = self.message();
        [crate::record::ALERT, 3, 3, 0, 2, level, description]
    }

    pub fn message(self) -> [u8; 2] {
        [if self == Alert::CLOSE_NOTIFY { 1 } else { 2 }, self.0]
    }
}
