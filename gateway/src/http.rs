//! HTTP's building blocks: requests, responses, header fields and bodies.
//!
//! These types are the same for HTTP/1 and HTTP/2, and know nothing of routes, caching or upstreams. `h1` and `h2` put
//! bodies on the wire, for connections in either direction.

mod body;
mod body_buffer;
mod budget;
mod cache_status;
pub(crate) mod client;
pub(crate) mod compress;
pub(crate) mod conditions;
pub(crate) mod date;
pub(crate) mod esi;
pub(crate) mod fields;
mod file_body;
mod fixed;
pub(crate) mod h1;
pub(crate) mod h2;
mod head;
mod limited_body;
pub(crate) mod page_cache;
pub(crate) mod pages;
pub(crate) mod pem;
mod prepared;
mod range_body;
mod request;
mod request_body;
mod response;
mod sealed;
pub(crate) mod secret;
pub(crate) mod slices;
mod source;
mod timer;
mod write_buffer;

pub(crate) use self::body::{Body, BodyError, BodySource, FileSpan, Frame, NextFrame, SMALL_BODY};
pub(crate) use self::body_buffer::{BodyBuffer, Overflow};
pub(crate) use self::budget::{Budget, LARGE_BODY, Reservation};
pub(crate) use self::cache_status::{CacheStatus, Forward, ForwardReason};
pub(crate) use self::esi::Esi;
pub(crate) use self::file_body::FileBody;
pub use self::fixed::FixedResponse;
pub use self::head::ResponseHead;
pub(crate) use self::limited_body::LimitedBody;
pub use self::prepared::PreparedResponse;
pub(crate) use self::range_body::RangeBody;
pub use self::request::{OwnedRequest, Request};
pub(crate) use self::request_body::RequestBody;
pub(crate) use self::response::{HeaderOverrides, Response, Summary};
pub(crate) use self::source::Source;
pub(crate) use self::timer::Timer;
pub(crate) use self::write_buffer::WriteBuffer;
