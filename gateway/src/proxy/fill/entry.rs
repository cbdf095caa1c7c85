//! Builds an entry from a response.

use std::sync::Arc;

use bytes::Bytes;
use levee_shared::Stamp;

use crate::app::cache::storability::Storable;
use crate::app::cache::{Content, Entry};
use crate::app::http::{Budget, PreparedResponse, ResponseHead, compress, date, esi, fields};
use crate::app::proxy::origin_response::Admitted;
use crate::app::route::RoutedRequest;

pub(super) struct NewEntry {
    pub entry: Entry,
    /// The header lines that were left out because only the requester may get them, such as `Set-Cookie`.
    pub requester_only: Vec<u8>,
    is_compressible: bool,
}

impl NewEntry {
    /// Without `body`, the entry describes a response that is still arriving, or is in slices.
    pub(super) fn new(
        head: ResponseHead<'_>,
        body: Option<Bytes>,
        admitted: Admitted,
        routed: &RoutedRequest<'_>,
    ) -> Self {
        let Admitted { storable: Storable { freshness, age, vary, withheld }, groups, is_sliced, start, received } =
            admitted;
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
        let tagged = body.as_ref().filter(|_| routed.route.config.esi && esi::may_have_tags(&head));
        let template = tagged.and_then(|body| routed.parse_esi(body));
        let levee_headers = head.take(fields::is_for_levee).into();
        let length = body.as_ref().map_or_else(|| head.length(), |body| Some(body.len() as u64));
        let is_compressible = routed.route.config.compress
            && template.is_none()
            && !is_sliced
            && compress::mark_if_compressible(&mut head, length);
        let response = Arc::new(match body {
            Some(body) => PreparedResponse::new(&head, body),
            None => PreparedResponse::without_body(&head, length),
        });
        let entry = Entry {
            content: Content {
                response,
                compressed: Vec::new(),
                levee_headers,
                vary,
                groups,
                freshness,
                template,
                slices: None,
            },
            stamp: Stamp::new(start.position),
            received,
            age_when_received: age,
            fetch_began: Some(start.began),
        };
        Self { entry, requester_only, is_compressible }
    }

    /// Adds the body in each coding. `renewed` is the entry that a 304 confirmed, whose compressed bodies are reused.
    pub(super) async fn compress(&mut self, renewed: Option<&Entry>, budget: &Arc<Budget>) {
        let Content { response, compressed, .. } = &mut self.entry.content;
        match renewed.map(|old| &old.content.compressed).filter(|old| !old.is_empty()) {
            _ if !self.is_compressible => {}
            Some(old) => *compressed = compress::relabelled(&response.to_head(), old),
            None => {
                *compressed = compress::variants(response.clone()).await;
                compressed.iter_mut().for_each(|(_, variant)| variant.track(budget));
            }
        }
    }
}
