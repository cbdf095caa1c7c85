pub mod directives;
pub mod policy;

use std::sync::Arc;

use levee_shared::{PurgeError, PurgeLog, Record, Redis};

use super::answer::Answer;
pub use super::entry::Stored;
use super::route::Routed;
pub use crate::app::cache::{FetchStart as Attempt, MemoryStatus, Purger as Purges};
use crate::app::http::{ForwardReason, ResponseHead};
use crate::app::proxy::origin::RequestContext;
use crate::app::proxy::{CacheRead, Repeat, explain_request, find_repeat};
pub use crate::app::proxy::{Explanation, ReadThroughCache as Cache};
use crate::app::upstream::UpstreamError;

impl Cache {
    pub fn new(log: PurgeLog, redis: Option<Redis>, memory_size: u64, max_object_size: usize) -> Arc<Self> {
        Self::over(crate::app::cache::Cache::new(log, redis, memory_size, max_object_size))
    }

    pub fn memory(&self) -> MemoryStatus {
        self.tiers.memory().status()
    }

    pub fn attempt(&self) -> Attempt {
        self.tiers.start_fetch()
    }

    pub fn has_redis(&self) -> bool {
        self.tiers.has_redis()
    }

    pub fn refusal(&self, routed: &Routed<'_>) -> Option<Answer> {
        routed.on(&routed.route.current()).guard_refusal(self.tiers.log()).map(Answer::of)
    }

    pub async fn explain(self: &Arc<Self>, routed: &Routed<'_>) -> Explanation {
        explain_request(self, &routed.on(&routed.route.current())).await
    }

    pub fn repeated(&self, routed: &Routed<'_>) -> Option<Answer> {
        find_repeat(&self.tiers, &routed.on(&routed.route.current())).map(Answer::of)
    }

    pub async fn keep_repeat(
        &self,
        routed: &Routed<'_>,
        repeat: Repeat,
        answer: &mut Answer,
    ) -> Result<(), UpstreamError> {
        let mut response = answer.without_stream();
        response.stream = answer.rest.take();
        let stored = repeat.store(&self.tiers, &routed.on(&routed.route.current()), &mut response).await;
        *answer = Answer::of(response);
        Ok(stored?)
    }
}

impl Attempt {
    pub fn repeat(self, routed: &Routed<'_>, head: &ResponseHead<'_>) -> Option<Repeat> {
        Repeat::requested(self, &routed.on(&routed.route.current()), head)
    }
}

impl Purges {
    pub async fn now(&self, record: &Record) -> Result<(), PurgeError> {
        self.purge(record).await
    }

    pub async fn now_or_later(self: &Arc<Self>, record: Record) -> bool {
        self.purge_or_retry(record).await
    }

    pub fn are_pending(&self) -> bool {
        self.has_pending()
    }
}

pub struct Lookup<'a> {
    cache: &'a Arc<Cache>,
    routed: &'a Routed<'a>,
    route: Arc<crate::app::route::Route>,
}

impl<'a> Lookup<'a> {
    pub fn new(cache: &'a Arc<Cache>, routed: &'a Routed<'a>) -> Result<Self, ForwardReason> {
        let route = routed.route.current();
        route.cache_policy.bypass_reason(&routed.request).map_or(Ok(Self { cache, routed, route }), Err)
    }

    pub fn at_once(&mut self) -> Option<Answer> {
        CacheRead::new(self.cache, &self.routed.on(&self.route)).ok()?.try_memory().map(Answer::of)
    }

    pub async fn later(&mut self, caller: &RequestContext) -> Answer {
        let routed = self.routed.on(&self.route);
        let mut read = CacheRead::new(self.cache, &routed).expect("`new` found that the request uses the cache");
        Answer::of(read.finish(caller).await)
    }
}

pub mod format {
    use std::time::{Duration, Instant};

    use super::Stored;
    use crate::app::cache::format;

    pub fn encode(stored: &Stored, ttl: Duration, now: Instant) -> Option<Vec<u8>> {
        format::encode(&stored.current(), ttl, now)
    }

    pub fn decode(bytes: &[u8], ttl_left: Option<Duration>, now: Instant) -> Option<Stored> {
        format::decode(bytes, ttl_left, now).map(Stored::of)
    }
}

pub mod groups {
    use levee_shared::Group;

    use crate::app::cache::groups;
    pub use crate::app::cache::groups::names;
    use crate::app::http::ResponseHead;
    pub use crate::app::proxy::requested_purges as requested;
    use crate::compat::route::{Route, Routed};

    pub fn of_url(route: &Route, host: &str, target: &str) -> Group {
        groups::of_url(&route.cache_policy(), host, target)[0]
    }

    pub fn of_entry(routed: &Routed<'_>, head: &ResponseHead<'_>) -> Result<Vec<Group>, &'static str> {
        routed.on(&routed.route.current()).entry_groups(head)
    }
}
