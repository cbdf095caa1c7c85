//! Leaves a MySQL server that a failover has made read-only.
//!
//! Such a server keeps its connections open, so the pool would go on using them although the address now leads to the
//! new primary.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// When a write was last refused because the server is read-only.
static REFUSED_AT: Mutex<Option<Instant>> = Mutex::new(None);

/// Whether MySQL's error `number` says that the server is read-only. If so, every open connection is retired.
pub(crate) fn retire_connections_if_read_only(number: u16) -> bool {
    // `read_only`, `transaction_read_only`, and Aurora's and InnoDB's read-only mode.
    let is_read_only = matches!(number, 1290 | 1792 | 1836);
    if is_read_only {
        *REFUSED_AT.lock() = Some(Instant::now());
    }
    is_read_only
}

pub(super) fn is_retired(connection_age: Duration) -> bool {
    REFUSED_AT.lock().is_some_and(|refused_at| refused_at.elapsed() < connection_age)
}
