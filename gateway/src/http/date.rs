//! The current time as a `Date` header value.

use std::cell::Cell;
use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use httpdate::HttpDate;

/// An HTTP date always has this length: `Sun, 06 Nov 1994 08:49:37 GMT`.
type Formatted = [u8; 29];

/// Each thread formats the date at most once a second.
pub(crate) fn now() -> Formatted {
    thread_local! {
        static CACHED: Cell<Option<(u64, Formatted)>> = const { Cell::new(None) };
    }
    let now = SystemTime::now().max(UNIX_EPOCH);
    let second = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    if let Some((_, formatted)) = CACHED.get().filter(|(cached_second, _)| *cached_second == second) {
        return formatted;
    }
    let mut formatted = [0; 29];
    let _ = write!(formatted.as_mut_slice(), "{}", HttpDate::from(now));
    CACHED.set(Some((second, formatted)));
    formatted
}
