//! What is counted of a request, and sums of that.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;

/// Where a request was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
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
    /// A limit turned it away.
    Limited,
    /// It was malformed, too large, denied or without a route.
    Refused,
    /// The upstream gave no answer.
    Error,
}

impl Source {
    pub(crate) const ALL: [Self; 10] = [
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
    ];

    /// Its word in metrics and logs.
    pub fn name(self) -> &'static str {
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
        }
    }

    /// Whether the cache answered in the origin's place.
    pub(crate) fn is_hit(self) -> bool {
        matches!(self, Self::Memory | Self::Redis | Self::Bloom | Self::Collapsed)
    }
}

/// How one request ended.
#[derive(Clone, Copy, Debug)]
pub struct RequestOutcome<'a> {
    pub source: Source,
    pub status: u16,
    /// The body bytes sent.
    pub bytes: u64,
    pub elapsed: Duration,
    pub request_id: Option<&'a str>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// In the order of [`Source::ALL`].
    pub sources: [u64; Source::ALL.len()],
    /// By status, from 1xx to 5xx.
    pub classes: [u64; 5],
    pub bytes: u64,
    pub latency: Histogram,
}

impl Counts {
    pub fn requests(&self) -> u64 {
        self.sources.iter().sum()
    }

    pub fn of(&self, source: Source) -> u64 {
        self.sources[source as usize]
    }

    pub fn server_errors(&self) -> u64 {
        self.classes[4]
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let mut difference = self.clone();
        difference.combine(earlier, u64::saturating_sub);
        difference
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        let ours = self.sources.iter_mut().chain(&mut self.classes).chain([&mut self.bytes]);
        let theirs = other.sources.iter().chain(&other.classes).chain([&other.bytes]);
        ours.zip(theirs).for_each(|(ours, &theirs)| *ours = with(*ours, theirs));
        self.latency.combine(&other.latency, with);
    }
}

impl AddAssign<&Self> for Counts {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }
}
