use std::time::Duration;

use crate::app::cache::ResponseCacheControl;
pub use crate::app::cache::{RequestCacheControl as Wants, seconds};
use crate::app::http::ResponseHead;

#[derive(Debug, Default, PartialEq)]
pub struct Directives {
    pub targeted: bool,
    pub no_store: bool,
    pub no_cache: bool,
    pub private: bool,
    pub public: bool,
    /// Also set by `proxy-revalidate`.
    pub must_revalidate: bool,
    pub must_understand: bool,
    pub max_age: Option<Duration>,
    pub s_maxage: Option<Duration>,
    pub stale_while_revalidate: Option<Duration>,
    pub stale_if_error: Option<Duration>,
    pub withheld: Vec<String>,
}

impl Directives {
    pub fn of(head: &ResponseHead<'_>) -> Self {
        let parsed = ResponseCacheControl::of(head);
        Self {
            targeted: parsed.targeted,
            no_store: parsed.no_store,
            no_cache: parsed.no_cache,
            private: parsed.private,
            public: parsed.public,
            must_revalidate: parsed.must_revalidate || parsed.proxy_revalidate,
            must_understand: parsed.must_understand,
            max_age: parsed.max_age,
            s_maxage: parsed.s_maxage,
            stale_while_revalidate: parsed.stale_while_revalidate,
            stale_if_error: parsed.stale_if_error,
            withheld: parsed.withheld,
        }
    }
}
