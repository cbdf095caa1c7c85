//! HTTP's building blocks: requests, responses, header fields and bodies.
//!
//! These types are the same for HTTP/1 and HTTP/2, and know nothing of routes, caching or upstreams.

mod body;
mod cache_status;
pub mod client;
pub mod compress;
pub mod conditions;
pub mod date;
pub mod fields;
mod fixed;
mod head;
pub mod pages;
pub mod pem;
mod prepared;
mod request;
mod response;
mod sealed;
mod source;

pub use self::body::{Body, BodyError, BodySource, BodyStream, DuplexSource, SMALL_BODY, Upgraded};
pub use self::cache_status::{CacheStatus, Forward, ForwardReason};
pub use self::fixed::FixedResponse;
pub use self::head::ResponseHead;
pub use self::prepared::PreparedResponse;
pub use self::request::{OwnedRequest, Request};
pub use self::response::{HeaderOverrides, Response};
pub use self::source::Source;
