//! The outcome of one request, and counts summed over many.

use std::ops::AddAssign;
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use crate::app::http::Source;

/// How one request ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestOutcome<'a> {
    pub source: Source,
    pub status: u16,
    /// The body bytes sent.
    pub bytes: u64,
    pub elapsed: Duration,
    /// Such as `HTTP/1.1`.
    pub protocol: &'static str,
    /// A hit usually has none.
    pub trace: Option<&'a Trace>,
    /// Why the response was not cached.
    pub reason: Option<&'static str>,
}

/// What the access log learns about a request while it is being answered.
#[derive(Debug, Default)]
pub(crate) struct Trace {
    pub request_id: String,
    /// The user whom `auth` has verified.
    pub user: OnceLock<String>,
    /// The server that was asked last, and the time until its response's head, with any queueing and retries.
    pub upstream: OnceLock<(String, Duration)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counts {
    /// Requests by source, in the order of [`Source::ALL`]. Nodes of release 0.1 read exactly ten, so `disk` is apart.
    pub sources: [u64; 10],
    #[serde(default)]
    pub disk: u64,
    /// Responses by status class, from 1xx to 5xx.
    pub classes: [u64; 5],
    pub bytes: u64,
    pub latency: Histogram,
}

impl Counts {
    pub(crate) fn requests(&self) -> u64 {
        self.sources.iter().sum::<u64>() + self.disk
    }

    pub(crate) fn of(&self, source: Source) -> u64 {
        if source == Source::Disk { self.disk } else { self.sources[source as usize] }
    }

    pub(crate) fn server_errors(&self) -> u64 {
        self.classes[4]
    }

    /// The increase since an earlier snapshot.
    pub(crate) fn since(&self, earlier: &Self) -> Self {
        let mut difference = self.clone();
        difference.combine(earlier, u64::saturating_sub);
        difference
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        let ours = self.sources.iter_mut().chain(&mut self.classes).chain([&mut self.bytes, &mut self.disk]);
        let theirs = other.sources.iter().chain(&other.classes).chain([&other.bytes, &other.disk]);
        ours.zip(theirs).for_each(|(ours, &theirs)| *ours = with(*ours, theirs));
        self.latency.combine(&other.latency, with);
    }
}

impl AddAssign<&Self> for Counts {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }
}
