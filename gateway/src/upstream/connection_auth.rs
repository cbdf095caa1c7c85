//! Authentication schemes that log in a connection rather than a request: NTLM and Negotiate (RFC 4559).
//!
//! After such a login a server treats every later request on the connection as that user's, even one without
//! credentials. So the connection never returns to the shared pool. While the server is still answering with
//! challenges, it is reserved for the client that began the handshake. After that it is closed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::app::http::fields;

/// Identifies one client connection for the life of the process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConnectionId(u64);

impl ConnectionId {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    pub(super) fn as_u64(self) -> u64 {
        self.0
    }
}

/// Whether an `Authorization` value uses such a scheme. `Kerberos` and `Nego2` are IIS's variants of Negotiate.
pub(crate) fn is_connection_auth(authorization: &[u8]) -> bool {
    let starts_with = |scheme: &str, text: &[u8]| {
        text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme.as_bytes()))
    };
    // Every member, because a proxy in front may have joined two lines with a comma.
    fields::members(authorization).any(|member| ["ntlm", "nego", "kerberos"].iter().any(|s| starts_with(s, member)))
}

/// Who may use an upstream connection after the current exchange.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    Anybody,
    /// Only this client connection, and only for the next step of its handshake.
    Handshake(ConnectionId),
    Nobody,
}

impl Sharing {
    pub(super) fn owner(self) -> Option<ConnectionId> {
        match self {
            Self::Handshake(owner) => Some(owner),
            Self::Anybody | Self::Nobody => None,
        }
    }
}
