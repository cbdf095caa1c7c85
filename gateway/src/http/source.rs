//! Which part of the gateway answered a request.

/// Where a request was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Memory,
    Redis,
    /// A guard knew that the id does not exist.
    Bloom,
    Origin,
    /// It waited for another request's fetch.
    Collapsed,
    /// A route's own response or redirect.
    Fixed,
    File,
    /// A rate limit or an upstream's full queue refused it.
    Limited,
    /// It was malformed, too large, denied or without a route.
    Refused,
    /// The upstream gave no answer.
    Error,
    Disk,
}

impl Source {
    pub(crate) const ALL: [Self; 11] = [
        Self::Memory,
        Self::Redis,
        Self::Bloom,
        Self::Origin,
        Self::Collapsed,
        Self::Fixed,
        Self::File,
        Self::Limited,
        Self::Refused,
        Self::Error,
        Self::Disk,
    ];

    /// The label in metrics and logs.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Redis => "redis",
            Self::Bloom => "bloom",
            Self::Origin => "origin",
            Self::Collapsed => "collapsed",
            Self::Fixed => "fixed",
            Self::File => "file",
            Self::Limited => "limited",
            Self::Refused => "refused",
            Self::Error => "error",
            Self::Disk => "disk",
        }
    }

    /// Whether the request counts as a hit: the origin was spared a request.
    pub(crate) fn is_hit(self) -> bool {
        self.is_tier() || matches!(self, Self::Bloom | Self::Collapsed)
    }

    pub(crate) fn is_tier(self) -> bool {
        matches!(self, Self::Memory | Self::Disk | Self::Redis)
    }
}
