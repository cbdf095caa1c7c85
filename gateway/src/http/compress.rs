//! Content codings: what is worth compressing, what a client accepts, and the head that goes with the result.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use pingora::protocols::http::compression::{Algorithm, Encode};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::fields;
use super::prepared::{PreparedResponse, ResponseHead};
use super::request::Request;

/// Below this many bytes the coding's own framing eats the gain.
const SMALLEST: u64 = 256;

/// A last meta-block that is empty (RFC 7932 §9.2).
const BROTLI_END: u8 = 0b11;

pub struct Encoder {
    coding: Coding,
    compressor: Box<dyn Encode + Send + Sync>,
}

impl Encoder {
    pub fn encode(&mut self, input: &[u8], is_last: bool) -> pingora::Result<Bytes> {
        let output = self.compressor.encode(input, is_last)?;
        // Pingora only flushes brotli, to a whole byte, which a strict decoder takes for a body cut short.
        Ok(if is_last && self.coding == Coding::Brotli { [&output[..], &[BROTLI_END]].concat().into() } else { output })
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Coding {
    Gzip,
    Zstd,
    Brotli,
}

impl Coding {
    /// From the least to the most preferred.
    pub const ALL: [Self; 3] = [Self::Gzip, Self::Zstd, Self::Brotli];

    fn algorithm(self) -> Algorithm {
        match self {
            Self::Gzip => Algorithm::Gzip,
            Self::Zstd => Algorithm::Zstd,
            Self::Brotli => Algorithm::Brotli,
        }
    }

    pub fn encoder(self) -> Option<Encoder> {
        Some(Encoder { coding: self, compressor: self.algorithm().compressor(5)? })
    }

    /// The coding that the client weighs highest (RFC 9110 §12.5.3).
    pub fn accepted_by(request: &Request<'_>) -> Option<Self> {
        let (mut weights, mut others) = ([None; 3], 0.0);
        for member in request.lines("accept-encoding").flat_map(fields::members) {
            let mut pieces = member.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
            let name = pieces.next()?;
            let weight = pieces.next().map_or(Some(1.0), |q| str::from_utf8(q.get(2..)?).ok()?.parse::<f32>().ok());
            match Self::ALL.iter().position(|coding| name.eq_ignore_ascii_case(coding.algorithm().as_str().as_bytes()))
            {
                Some(index) => weights[index] = weight,
                None if name == b"*" => others = weight.unwrap_or(0.0),
                None => {}
            }
        }
        let weighed = Self::ALL.into_iter().zip(weights.map(|weight| weight.unwrap_or(others)));
        weighed.filter(|(_, weight)| *weight > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(coding, _)| coding)
    }

    /// Makes a reply from `head` as it reads once its body is in this coding.
    pub fn relabel(
        self,
        head: &ResponseHead<'_>,
        finish: impl FnOnce(&ResponseHead<'_>) -> PreparedResponse,
    ) -> PreparedResponse {
        // Other bytes cannot share a strong validator (RFC 9110 §8.8.3.3).
        let weak = head.header("etag").filter(|etag| !etag.starts_with(b"W/")).map(|etag| [b"W/", etag].concat());
        let mut head = head.clone();
        head.set("Content-Encoding", self.algorithm().as_str().as_bytes());
        head.headers
            .retain(|header| !fields::is_one_of(header.name, &["accept-ranges", "content-digest", "repr-digest"]));
        if let Some(weak) = &weak {
            head.set("ETag", weak);
        }
        finish(&head)
    }
}

/// Whether a response should be compressed for those who accept that. If so, `head` now says that it varies.
pub fn offer(head: &mut ResponseHead<'_>, length: Option<u64>) -> bool {
    let worthwhile = head.status == 200
        && length.is_none_or(|length| length >= SMALLEST)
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

/// `plain` in every coding that makes it smaller, made off the worker threads.
pub async fn variants(plain: Arc<PreparedResponse>) -> Vec<(Coding, Arc<PreparedResponse>)> {
    /// A flood of misses must not start a thread for each.
    static AT_ONCE: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
    let variant = move |coding: Coding| {
        let body = coding.encoder()?.encode(&plain.body, true).ok().filter(|body| body.len() < plain.body.len())?;
        // The copy sheds the encoder's spare capacity, which the memory tier would not count.
        Some((
            coding,
            coding.relabel(&plain.to_head(), |head| PreparedResponse::new(head, body.to_vec().into())).into(),
        ))
    };
    let _turn = AT_ONCE.acquire().await;
    tokio::task::spawn_blocking(|| Coding::ALL.into_iter().filter_map(variant).collect()).await.unwrap_or_default()
}

/// The same compressed bodies under the plain body's new `head`.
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
