//! What happens to a request between being read and being answered, whichever protocol it came by.
//!
//! 1. `pipeline` runs the steps that need no I/O: access rules, rate limits, fixed responses, the memory tier and the
//!    guard. A hit ends here.
//! 2. `auth` checks who is asking, on a route that wants to know, and `waiting` issues a room's tickets and passes.
//!    `pending` runs the rest as a future: fleet-wide limits, static files, and then one of the next two.
//! 3. A cacheable read goes to `read`, which tries Redis, and then to `miss`. There, requests for the same key are
//!    coalesced: one starts a `fill`, which fetches and stores the response, and the others read it as it grows.
//! 4. Any other request goes to `pass_through`, with its body (`upload`). If it is a write, the purges that its response
//!    asks for (`invalidation`) are acknowledged by every node before the client gets that response.
//! 5. If the response has ESI tags, `esi` takes each fragment through the same steps, and assembles the page.
//!
//! A `purge_request`, such as `PURGE /a`, takes none of these steps, and `databases` purges without any request. `node`
//! and `snapshot` own the state that they all use.

mod auth;
mod cache_request;
mod challenges;
mod coalescing;
mod config;
mod conversion;
mod databases;
mod doubts;
mod dropped_query;
mod esi;
mod explain;
mod fill;
mod growing_fill;
mod hit_for_miss;
mod host_purge;
mod identity;
mod invalidation;
mod miss;
mod node;
pub(crate) mod origin;
mod origin_response;
mod pass_through;
mod pending;
mod pipeline;
mod purge;
pub(crate) mod purge_request;
mod read;
mod read_through;
mod repeat;
mod room;
mod room_check;
mod shared_body;
mod slice_fills;
mod slices;
mod snapshot;
pub(crate) mod threads;
mod unstored;
mod upload;
mod url;

pub(crate) use self::challenges::{Answers, Challenges};
pub(crate) use self::config::{ClientConfig, ProxyConfig, PurgeRequestsConfig};
pub(crate) use self::databases::DatabaseConfig;
pub(crate) use self::esi::respond;
pub use self::explain::Explanation;
pub(crate) use self::explain::{Diagnosis, Question, explain_request};
pub use self::invalidation::requested_purges;
pub(crate) use self::node::Node;
pub use self::node::PurgeRequestError;
pub(crate) use self::origin::RequestContext;
pub(crate) use self::pipeline::{Deferred, Pipeline};
pub(crate) use self::purge::Purge;
pub(crate) use self::read::CacheRead;
pub use self::read_through::ReadThroughCache;
pub(crate) use self::repeat::{Repeat, find_repeat};
pub(crate) use self::snapshot::ConfigSnapshot;
pub(crate) use self::upload::BODY_TOO_LARGE;
