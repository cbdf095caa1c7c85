//! HTTP's building blocks: requests, responses, header fields and bodies.
//!
//! These types are the same for HTTP/1 and HTTP/2, and know nothing of routes, caching or upstreams.

mod body;
mod body_buffer;
mod budget;
mod cache_status;
pub(crate) mod client;
pub(crate) mod compress;
pub(crate) mod conditions;
pub(crate) mod date;
pub(crate) mod fields;
mod fixed;
mod head;
pub(crate) mod pages;
pub(crate) mod pem;
mod prepared;
mod request;
mod response;
mod sealed;
mod source;
mod timer;
mod write_buffer;

pub(crate) use self::body::{Body, BodyError, BodySource, BodyStream, DuplexSource, SMALL_BODY, Upgraded};
pub(crate) use self::cache_status::{CacheStatus, Forward, ForwardReason};
pub use self::fixed::FixedResponse;
pub use self::head::ResponseHead;
pub use self::prepared::PreparedResponse;
pub use self::request::{OwnedRequest, Request};
pub(crate) use self::response::{HeaderOverrides, Response};
pub use self::source::Source;
