//! Levee's member of `Cache-Status` (RFC 9211).

use super::fields;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheStatus {
    /// The cache was not involved, so Levee adds no member.
    None,
    /// `detail` names the tier. `ttl` is the freshness left in seconds, negative once the entry is stale.
    Hit {
        detail: &'static str,
        ttl: Option<i64>,
    },
    Forward(Forward),
}

/// Why a request went to the origin: the `fwd` parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForwardReason {
    Bypass,
    Method,
    Uri,
    Vary,
    Request,
    Stale,
}

/// The parameters of a request that went to the origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forward {
    pub reason: ForwardReason,
    /// The origin's status, if the client gets a different one.
    pub status: Option<u16>,
    pub stored: bool,
    pub collapsed: bool,
    pub detail: Option<&'static str>,
}

impl ForwardReason {
    /// This reason with no further parameters.
    pub fn forward(self) -> Forward {
        Forward { reason: self, status: None, stored: false, collapsed: false, detail: None }
    }

    /// This reason, for a response that was not stored because of `why`.
    pub(crate) fn unstored(self, why: &'static str) -> Forward {
        Forward { detail: Some(why), ..self.forward() }
    }

    fn token(self) -> &'static str {
        match self {
            Self::Bypass => "bypass",
            Self::Method => "method",
            Self::Uri => "uri-miss",
            Self::Vary => "vary-miss",
            Self::Request => "request",
            Self::Stale => "stale",
        }
    }
}

impl From<ForwardReason> for CacheStatus {
    fn from(reason: ForwardReason) -> Self {
        Self::Forward(reason.forward())
    }
}

impl From<Forward> for CacheStatus {
    fn from(forward: Forward) -> Self {
        Self::Forward(forward)
    }
}

impl CacheStatus {
    /// Appends the header line, with this member after those of `earlier` caches.
    pub fn write(&self, out: &mut Vec<u8>, earlier: &[u8]) {
        if *self == Self::None {
            if !earlier.is_empty() {
                fields::write(out, "Cache-Status", earlier);
            }
            return;
        }
        out.extend_from_slice(b"Cache-Status: ");
        if !earlier.is_empty() {
            out.extend_from_slice(earlier);
            out.extend_from_slice(b", ");
        }
        let mut add = |key: &str, value: &str| {
            out.extend_from_slice(key.as_bytes());
            out.extend_from_slice(value.as_bytes());
        };
        match *self {
            Self::None => {}
            Self::Hit { detail, ttl } => {
                add("levee; hit; detail=", detail);
                if let Some(ttl) = ttl {
                    add("; ttl=", itoa::Buffer::new().format(ttl));
                }
            }
            Self::Forward(Forward { reason, status, stored, collapsed, detail }) => {
                add("levee; fwd=", reason.token());
                if let Some(status) = status {
                    add("; fwd-status=", itoa::Buffer::new().format(status));
                }
                add(if stored { "; stored" } else { "" }, if collapsed { "; collapsed" } else { "" });
                if let Some(detail) = detail {
                    add("; detail=", detail);
                }
            }
        }
        out.extend_from_slice(b"\r\n");
    }
}
