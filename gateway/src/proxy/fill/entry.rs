//! Builds an entry from a complete response.

use std::sync::Arc;

use bytes::Bytes;
use levee_shared::Stamp;

use crate::app::cache::storability::Storable;
use crate::app::cache::{Content, Entry};
use crate::app::http::{PreparedResponse, ResponseHead, compress, date, fields};
use crate::app::proxy::origin_response::Admitted;

/// Also returns the header lines that were left out because only the requester may get them, such as `Set-Cookie`.
///
/// `renewed` is the entry that a 304 confirmed. Its compressed bodies are reused.
pub(super) async fn build(
    head: ResponseHead<'_>,
    body: Bytes,
    admitted: Admitted,
    may_compress: bool,
    renewed: Option<&Entry>,
) -> (Arc<Entry>, Vec<u8>) {
    let Admitted { storable: Storable { freshness, age, vary, withheld }, groups, start, received } = admitted;
    let now = date::now();
    // Rebind `head` with a shorter lifetime, so that it can borrow `now`.
    let mut head = head;
    head.remove("age");
    if head.header("date").is_none() {
        head.set("Date", &now);
    }
    let requester_only = head.take(|name| {
        name.eq_ignore_ascii_case("set-cookie")
            || fields::is_one_of(name, &withheld) && !name.eq_ignore_ascii_case("content-length")
    });
    let levee_headers = head.take(fields::is_for_levee).into();
    let compresses = may_compress && compress::mark_if_compressible(&mut head, Some(body.len() as u64));
    let response = Arc::new(PreparedResponse::new(&head, body));
    let compressed = match renewed {
        _ if !compresses => Vec::new(),
        Some(old) if !old.content.compressed.is_empty() => compress::relabelled(&head, &old.content.compressed),
        _ => compress::variants(response.clone()).await,
    };
    let entry = Entry {
        content: Content { response, compressed, levee_headers, vary, groups, freshness },
        stamp: Stamp::new(start.position),
        received,
        age_when_received: age,
        fetch_began: Some(start.began),
    };
    (Arc::new(entry), requester_only)
}
