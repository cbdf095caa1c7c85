//! Converts a response's head from HTTP/1 text, in which entries are stored, to the header map that `h2` takes.
//!
//! Copying a map costs a fraction of parsing it. So each thread keeps the maps of its recent hits, by their text. The
//! text of a hit changes only once a second, with its age. Keeping a map in every entry would double a small one's size.

use std::cell::RefCell;

use bytes::Bytes;
use foldhash::HashMap;
use http::{HeaderMap, StatusCode};

use crate::app::http::Response;
use crate::app::http::h2::header_map;
use crate::app::proxy::Pipeline;

/// A thread forgets all its maps when they take about this many bytes.
const MAX_SIZE: usize = 1 << 20;
/// About what a map takes for each header, besides the text.
const HEADER_OVERHEAD: usize = 128;

#[derive(Default)]
struct RecentHeads {
    maps: HashMap<Bytes, HeaderMap>,
    size: usize,
    /// The buffer for the current response's text.
    text: Vec<u8>,
}

thread_local! {
    static RECENT: RefCell<RecentHeads> = RefCell::default();
}

pub(super) fn of_response(pipeline: &Pipeline<'_>, response: &Response) -> Option<http::Response<()>> {
    let headers = RECENT.with_borrow_mut(|RecentHeads { maps, size, text }| {
        text.clear();
        text.shrink_to(4096);
        pipeline.write_head(response, text);
        let is_hit = response.source.is_hit();
        if let Some(map) = is_hit.then(|| maps.get(text.as_slice())).flatten() {
            return Some(map.clone());
        }
        let text = Bytes::copy_from_slice(text);
        let mut map = parse(&text)?;
        if is_hit {
            // Its `ttl` differs from hit to hit. In HPACK's table, these values would push out the ones that recur.
            map.get_mut("cache-status").into_iter().for_each(|value| value.set_sensitive(true));
            if *size > MAX_SIZE {
                maps.clear();
                *size = 0;
            }
            *size += text.len() + map.capacity() * HEADER_OVERHEAD;
            maps.insert(text, map.clone());
        }
        Some(map)
    })?;
    build(response.status(), headers)
}

pub(super) fn of_text(status: u16, text: &Bytes) -> Option<http::Response<()>> {
    build(status, parse(text)?)
}

/// Skips the status line.
fn parse(text: &Bytes) -> Option<HeaderMap> {
    header_map(&text.slice(memchr::memchr(b'\n', text)? + 1..))
}

fn build(status: u16, headers: HeaderMap) -> Option<http::Response<()>> {
    let mut head = http::Response::new(());
    (*head.status_mut(), *head.headers_mut()) = (StatusCode::from_u16(status).ok()?, headers);
    Some(head)
}
