//! `Levee-Repeat`: the origin refuses a write in a way that applies to everybody, such as "sold out". Levee keeps that
//! response in memory, and sends it to later writes to the same URL without asking the origin.

use std::sync::Arc;
use std::time::Duration;

use levee_shared::{Group, Stamp};

use crate::app::cache::{self, Cache, Content, Entry, FetchStart, Freshness, Key, Stored};
use crate::app::http::{BodyError, Forward, ForwardReason, PreparedResponse, Response, ResponseHead, Source};
use crate::app::route::RoutedRequest;

/// How long to wait for the body of a response that is to be repeated.
const BODY_WAIT: Duration = Duration::from_secs(1);

/// The stored refusal for this write, if there is one.
pub(crate) fn find_repeat(cache: &Cache, routed: &RoutedRequest<'_>) -> Option<Response> {
    let Stored::Entry(entry) = cache.memory().get(key(routed).as_bytes())? else { return None };
    (entry.age(routed.began) < entry.content.freshness.lifetime && cache.is_current(&entry, routed.began))
        .then(|| entry.hit(&routed.request, Source::Memory, routed.began))
}

/// The origin has asked for a response to be repeated.
pub struct Repeat {
    start: FetchStart,
    lifetime: Duration,
    groups: Vec<Group>,
}

impl Repeat {
    /// `None` unless the response has a valid `Levee-Repeat` and the route has `repeat_refusals`.
    pub(crate) fn requested(start: FetchStart, routed: &RoutedRequest<'_>, head: &ResponseHead<'_>) -> Option<Self> {
        let lifetime = cache::seconds(head.header("levee-repeat").filter(|_| routed.route.config.repeat_refusals)?)?;
        Some(Self { start, lifetime, groups: routed.entry_groups(head).ok()? })
    }

    /// Stores the response if its body is small. A streamed body is read into `response` first.
    pub(crate) async fn store(
        self,
        cache: &Cache,
        routed: &RoutedRequest<'_>,
        response: &mut Response,
    ) -> Result<(), BodyError> {
        if let Some(stream) = &mut response.stream {
            let Some(body) = stream.collect(BODY_WAIT).await? else { return Ok(()) };
            response.prepared = PreparedResponse::new(&response.prepared.to_head(), body).into();
            response.stream = None;
        }
        let mut head = response.prepared.to_head();
        // Later clients might not accept this coding, and a repeat is not assembled.
        if head.header("content-encoding").is_some() || response.esi.needs_assembly() {
            return Ok(());
        }
        for name in ["set-cookie", "date", "age"] {
            head.remove(name);
        }
        let Self { start: FetchStart { position, began }, lifetime, groups } = self;
        let prepared = Arc::new(PreparedResponse::new(&head, response.prepared.body.to_vec().into()));
        let content =
            Content::new(prepared, groups, Freshness { lifetime, retention: lifetime, ..Freshness::default() });
        let stamp = Stamp::new(position);
        let entry =
            Entry { content, stamp, received: began, age_when_received: Duration::ZERO, fetch_began: Some(began) };
        if cache.is_unpurged(&entry) {
            cache.memory().insert(key(routed).as_bytes(), &Stored::Entry(Arc::new(entry)));
            response.cache_status = Forward { stored: true, ..ForwardReason::Method.forward() }.into();
        }
        Ok(())
    }
}

/// It has the language and not the whole `Accept-Language`, whose spellings would each reach the origin.
fn key(routed: &RoutedRequest<'_>) -> Key {
    let mut key = Key::new(&routed.route.cache_policy, &routed.request);
    routed.request.language().into_iter().for_each(|language| key.add_line(":language", &[b'0' + language as u8]));
    key
}
