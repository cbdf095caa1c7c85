//! A response that does not come through the cache. If it answers a write, its purges are done before it is sent on.

use levee_shared::{Group, Record};
use reqwest::Url;

use super::origin::{self, ResponseBuilder};
use super::snapshot::ConfigSnapshot;
use crate::app::cache::{FetchStart, groups};
use crate::app::http::prepared::ResponseHead;
use crate::app::http::response::{CacheStatus, Forward, ForwardReason, Response};
use crate::app::route::RoutedRequest;
use crate::app::upstream::{Exchange, UpstreamError};

impl ConfigSnapshot {
    /// `is_sending` says that the origin answered before the request's body had ended.
    pub async fn settle(
        &self,
        routed: &RoutedRequest<'_>,
        miss: ForwardReason,
        attempt: FetchStart,
        exchange: Box<Exchange>,
        is_sending: bool,
    ) -> Result<Response, UpstreamError> {
        let head = origin::response_head(&exchange)?;
        if !routed.request.is_write() {
            routed.route.figures.not_stored("bypass");
            return Ok(ResponseBuilder::new(routed, head).read(exchange, is_sending).await?.with_status(miss.into()));
        }
        let repeat = attempt.repeat(routed, &head);
        // A refusal changed nothing, and purging its URL would end the very entry that repeats it.
        let record = self.purged_by(routed, &head, repeat.is_none());
        let purging = async { record.is_empty() || Box::pin(self.lasting.purges.now_or_later(record)).await };
        // The purge is made even if the body then breaks off: the write has happened.
        let (answer, acknowledged) =
            tokio::join!(ResponseBuilder::new(routed, head).read(exchange, is_sending), purging);
        let forward = Forward { detail: (!acknowledged).then_some("purge-pending"), ..miss.forward() };
        let mut answer = answer?.with_status(CacheStatus::Forward(forward));
        if let Some(repeat) = repeat.filter(|_| acknowledged && !is_sending) {
            self.lasting.cache.keep_repeat(routed, repeat, &mut answer).await?;
        }
        Ok(answer)
    }

    /// RFC 9111 §4.4, RFC 9875 §3.
    fn purged_by(&self, routed: &RoutedRequest<'_>, head: &ResponseHead<'_>, has_changed: bool) -> Record {
        let RoutedRequest { request, route, .. } = routed;
        let upstream = route.config.upstream.as_deref().unwrap_or_default();
        let mut record = groups::requested(head, upstream, &self.lasting.guards);
        if has_changed && (200..400).contains(&head.status) {
            record.groups.extend(route.config.cache.then(|| groups::of_url(route, request.host, request.target)));
            let references = ["location", "content-location"].into_iter().filter_map(|name| head.header(name));
            record.groups.extend(references.filter_map(|reference| self.referred_to(routed, reference)).flatten());
        }
        record
    }

    /// The groups of a URL that a response names, if it is on the request's own host.
    fn referred_to(&self, routed: &RoutedRequest<'_>, reference: &[u8]) -> Option<Vec<Group>> {
        let request = &routed.request;
        let own = Url::parse(&format!("{}://{}{}", request.scheme, request.host, request.target)).ok()?;
        let url = own.join(str::from_utf8(reference).ok()?).ok().filter(|url| url.authority() == own.authority())?;
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        Some(self.groups_of_url(request.host, &format!("{}{query}", url.path())))
    }
}
