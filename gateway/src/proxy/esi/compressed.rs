//! Keeps the compressed forms of assembled pages in the memory tier, since compressing costs far more than assembling.
//!
//! They are stored under a hash of the page's bytes. So they need no purge: a page that has changed has another hash.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::Stamp;

use super::pieces::Pieces;
use crate::app::cache::{Content, Entry, Freshness, Stored};
use crate::app::http::compress::{self, Coding};
use crate::app::http::{PreparedResponse, ResponseHead};
use crate::app::proxy::pipeline::Pipeline;

const RETENTION: Duration = Duration::from_secs(60);

/// The page in the client's coding. `None` if it is not to be compressed, or not here.
pub(super) async fn page(
    pipeline: &Pipeline<'_>,
    head: &mut ResponseHead<'_>,
    body: &Pieces,
) -> Option<PreparedResponse> {
    let coding = Coding::accepted_by(&pipeline.routed.request)?;
    compress::mark_if_compressible(head, Some(body.len() as u64)).then_some(())?;
    let mut hasher = blake3::Hasher::new();
    for piece in body.iter() {
        hasher.update(piece);
    }
    // No key of a URL starts with a line feed.
    let key = [b"\n:assembled=", hasher.finalize().as_bytes().as_slice()].concat();
    let memory = pipeline.snapshot.shared.cache.tiers.memory();
    let entry = match memory.get(&key) {
        Some(Stored::Entry(entry)) => entry,
        _ => {
            let entry = compress(pipeline, body).await?;
            memory.insert(&key, &Stored::Entry(entry.clone()));
            entry
        }
    };
    let (_, variant) = entry.content.compressed.iter().find(|(stored, _)| *stored == coding)?;
    Some(coding.relabel(head, |head| PreparedResponse::new(head, variant.body.clone())))
}

/// An entry that has only the compressed bodies.
async fn compress(pipeline: &Pipeline<'_>, body: &Pieces) -> Option<Arc<Entry>> {
    let _room_for_copy = pipeline.budget().reserve_spare(body.len())?;
    let with_body = |body| Arc::new(PreparedResponse::new(&ResponseHead::new(200, &[]), body));
    let compressed = compress::variants(with_body(body.concat())).await;
    let freshness = Freshness { retention: RETENTION, ..Freshness::default() };
    let mut content = Content { compressed, ..Content::new(with_body(Default::default()), Vec::new(), freshness) };
    content.track(pipeline.budget());
    let stamp = Stamp::new(Default::default());
    Some(Arc::new(Entry {
        content,
        stamp,
        received: Instant::now(),
        age_when_received: Duration::ZERO,
        fetch_began: None,
    }))
}
