//! Content codings: what is worth compressing, what a client accepts, and the head that goes with the result.

mod encoder;
mod stream;

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

pub use self::encoder::Encoder;
pub(crate) use self::stream::StreamEncoder;
use super::fields;
use super::head::ResponseHead;
use super::prepared::PreparedResponse;
use super::request::Request;

/// A smaller body is not compressed, because the coding's own framing would cancel the gain.
const MIN_SIZE: u64 = 256;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Coding {
    Gzip,
    Zstd,
    Brotli,
}

impl Coding {
    /// From the least to the most preferred.
    pub const ALL: [Self; 3] = [Self::Gzip, Self::Zstd, Self::Brotli];

    /// Its name in `Accept-Encoding` and `Content-Encoding`.
    pub(crate) fn token(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Brotli => "br",
        }
    }

    pub(crate) fn from_token(token: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|coding| token.eq_ignore_ascii_case(coding.token().as_bytes()))
    }

    pub fn encoder(self) -> Option<Encoder> {
        Encoder::new(self).ok()
    }

    /// For a body that will be kept. The result is a copy without the encoder's spare capacity, which nobody would count.
    pub(crate) fn compress(self, plain: &[u8]) -> Option<Bytes> {
        Some(Bytes::copy_from_slice(&self.encoder()?.compress(plain, true).ok()?))
    }

    /// The coding with the highest `q` value in `Accept-Encoding` (RFC 9110 §12.5.3).
    pub fn accepted_by(request: &Request<'_>) -> Option<Self> {
        Self::accepted(request).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(coding, _)| coding)
    }

    pub(crate) fn is_accepted_by(self, request: &Request<'_>) -> bool {
        Self::accepted(request).any(|(coding, _)| coding == self)
    }

    /// Each coding that the request accepts, with its `q` value.
    fn accepted(request: &Request<'_>) -> impl Iterator<Item = (Self, f32)> {
        let (mut weights, mut others) = ([None; 3], 0.0);
        for member in request.lines("accept-encoding").flat_map(fields::members) {
            let mut pieces = member.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
            let name = pieces.next().unwrap_or_default();
            let weight = pieces.next().map_or(Some(1.0), |q| str::from_utf8(q.get(2..)?).ok()?.parse::<f32>().ok());
            match Self::from_token(name) {
                Some(coding) => weights[coding as usize] = weight,
                None if name == b"*" => others = weight.unwrap_or(0.0),
                None => {}
            }
        }
        let weighed = Self::ALL.into_iter().zip(weights.map(|weight| weight.unwrap_or(others)));
        weighed.filter(|(_, weight)| *weight > 0.0)
    }

    /// Adjusts `head` for a body in this coding, and passes it to `finish`.
    pub fn relabel(
        self,
        head: &ResponseHead<'_>,
        finish: impl FnOnce(&ResponseHead<'_>) -> PreparedResponse,
    ) -> PreparedResponse {
        // The compressed bytes must not have the same strong ETag as the plain ones (RFC 9110 §8.8.3.3).
        let weak = head.header("etag").filter(|etag| !etag.starts_with(b"W/")).map(|etag| [b"W/", etag].concat());
        let mut head = head.clone();
        head.set("Content-Encoding", self.token().as_bytes());
        head.remove("accept-ranges");
        head.headers.retain(|header| !fields::is_one_of(header.name, &fields::DIGESTS));
        if let Some(weak) = &weak {
            head.set("ETag", weak);
        }
        finish(&head)
    }
}

/// Whether the response is worth compressing. If it is, this adds `Vary: Accept-Encoding` to `head`.
pub fn mark_if_compressible(head: &mut ResponseHead<'_>, length: Option<u64>) -> bool {
    let worthwhile = head.status == 200
        && length.is_none_or(|length| length >= MIN_SIZE)
        && head.header("content-encoding").is_none()
        && head.media_type().is_some_and(is_text)
        && !head.is_event_stream()
        && !head.members("cache-control").any(|directive| directive.eq_ignore_ascii_case(b"no-transform"));
    if worthwhile && !head.members("vary").any(|name| name.eq_ignore_ascii_case(b"accept-encoding")) {
        head.headers.push(httparse::Header { name: "Vary", value: b"Accept-Encoding" });
    }
    worthwhile
}

fn is_text(media_type: &str) -> bool {
    let media_type = media_type.to_ascii_lowercase();
    media_type.starts_with("text/")
        || ["/json", "+json", "/xml", "+xml", "/javascript", "/wasm", "/ttf", "/otf"]
            .iter()
            .any(|ending| media_type.ends_with(ending))
}

/// Compresses `plain` on a blocking thread, in every coding that makes it smaller.
pub async fn variants(plain: Arc<PreparedResponse>) -> Vec<(Coding, Arc<PreparedResponse>)> {
    let variant = move |coding: Coding| {
        let body = coding.compress(&plain.body).filter(|body| body.len() < plain.body.len())?;
        Some((coding, coding.relabel(&plain.to_head(), |head| PreparedResponse::new(head, body)).into()))
    };
    on_blocking_thread(|| Coding::ALL.into_iter().filter_map(variant).collect()).await
}

/// Runs one job for each core at a time, so that a flood of misses cannot start a thread each.
pub(crate) async fn on_blocking_thread<T: Default + Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    static PERMITS: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
    let _permit = PERMITS.acquire().await;
    tokio::task::spawn_blocking(job).await.unwrap_or_default()
}

/// Reuses the compressed bodies with a new `head`, after a 304 has updated the plain response.
pub fn relabelled(
    head: &ResponseHead<'_>,
    variants: &[(Coding, Arc<PreparedResponse>)],
) -> Vec<(Coding, Arc<PreparedResponse>)> {
    let relabel = |(coding, old): &(Coding, Arc<PreparedResponse>)| {
        (*coding, coding.relabel(head, |head| PreparedResponse::new(head, old.body.clone())).into())
    };
    variants.iter().map(relabel).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clients_weights_choose_the_coding() {
        for (accepted, expected) in [
            ("gzip, deflate, br, zstd", Some(Coding::Brotli)),
            ("GZIP", Some(Coding::Gzip)),
            ("br;q=0.5, gzip ; q=0.9", Some(Coding::Gzip)),
            ("*, br;q=0", Some(Coding::Zstd)),
            ("gzip;q=0", None),
            ("identity", None),
        ] {
            let headers = [httparse::Header { name: "Accept-Encoding", value: accepted.as_bytes() }];
            assert_eq!(
                Coding::accepted_by(&Request { headers: &headers, ..Request::plain("http", "a", "/") }),
                expected,
                "{accepted}"
            );
        }
    }
}
