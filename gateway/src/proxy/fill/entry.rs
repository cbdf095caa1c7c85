//! Making an entry of a whole response, and handing it to both tiers and to those who wait.

use std::sync::Arc;

use bytes::Bytes;
use levee_shared::Stamp;
use pingora::protocols::http::date::get_cached_date;

use super::state::{FillState, Filled};
use crate::app::cache::entry::{Content, Entry};
use crate::app::cache::lookup::Lookup;
use crate::app::cache::storability::Storable;
use crate::app::http::prepared::{PreparedResponse, ResponseHead, is_for_levee};
use crate::app::http::response::{CacheStatus, Forward, Response};
use crate::app::http::{compress, fields};
use crate::app::observe::Source;
use crate::app::proxy::coalescing::FillOutcome;
use crate::app::proxy::origin_response::Approval;

impl FillState {
    pub async fn keep(
        &mut self,
        lookup: &mut Lookup<'_>,
        head: ResponseHead<'_>,
        body: Bytes,
        approval: Approval,
        forward: Forward,
    ) {
        let Approval { storable: Storable { terms, age, vary, withheld }, groups, attempt, answered } = approval;
        let (request, today) = (&lookup.routed.request, get_cached_date());
        // Bound anew, for a lifetime short enough to borrow `today`.
        let mut head = head;
        let had_age = head.header("age").is_some();
        head.remove("age");
        if head.header("date").is_none() {
            head.set("Date", today.as_bytes());
        }
        let own_lines = head.take(|name| {
            name.eq_ignore_ascii_case("set-cookie")
                || fields::is_one_of(name, &withheld) && !name.eq_ignore_ascii_case("content-length")
        });
        let hidden = head.take(is_for_levee).into();
        let compresses = lookup.routed.route.config.compress && compress::offer(&mut head, Some(body.len() as u64));
        let reply = Arc::new(PreparedResponse::new(&head, body));
        let compressed = match &self.stale {
            _ if !compresses => Vec::new(),
            Some(stale) if forward.status == Some(304) && !stale.content.compressed.is_empty() => {
                compress::relabelled(&head, &stale.content.compressed)
            }
            _ => compress::variants(reply.clone()).await,
        };

        lookup.cache.passes.forget(lookup.key.of_pass(lookup.credentials).as_bytes());
        lookup.key.select(&vary, request);
        let entry = Arc::new(Entry {
            content: Content { reply, compressed, hidden, vary, groups, terms },
            stamp: Stamp::new(attempt.position),
            received: answered,
            age_when_received: age,
            fetch_began: Some(attempt.began),
        });
        // Purged on its way, it still answers those who asked before the purge, but must not replace a newer entry.
        let stored = lookup.cache.is_unpurged(&entry);
        if stored {
            lookup.cache.store(&lookup.key, &entry).await;
        }
        let answer = entry.answer(request, Source::Origin, answered);
        // `Age` tells a client that the origin was not asked (RFC 9111 §5.1).
        let answer = Response { own_lines, age: answer.age.filter(|_| had_age), ..answer };
        self.release(FillOutcome::Stored { entry, key: Box::new(lookup.key.clone()), source: Source::Origin });
        self.tell(Ok(Filled::Response(answer.with_status(CacheStatus::Forward(Forward { stored, ..forward })))));
    }
}
