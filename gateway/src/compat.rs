//! The module paths of release 0.1.

pub use crate::app::downstream::h1 as lane;
pub use crate::app::downstream::session;
pub use crate::app::http::{fields, request};
pub use crate::app::proxy::node as gateway;
pub use crate::app::route::{files, guard, limit, touch};
pub use crate::app::server::{admin, commands, config};
pub use crate::app::{observe, route, server, upstream};

pub mod cache {
    pub use crate::app::cache::storability as policy;
    pub use crate::app::cache::*;
}

pub mod reply {
    pub use crate::app::http::prepared::*;
    pub use crate::app::http::{compress, conditions, pages};
}
