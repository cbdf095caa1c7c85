use std::time::Duration;

use levee_shared::Networks;
use serde::{Deserialize, Serialize};

pub use crate::app::cache::Credentials;
pub use crate::app::cache::storability::{FetchContext as Receipt, JITTER};
use crate::app::cache::{Freshness, storability};
use crate::app::http::{Request, ResponseHead};
use crate::compat::route::RouteConfig;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Terms {
    pub lifetime: Duration,
    pub while_revalidating: Duration,
    pub if_error: Duration,
    pub if_unreachable: Duration,
    pub must_revalidate: bool,
    pub kept: Duration,
    pub open_to: Credentials,
}

pub struct Storable {
    pub terms: Terms,
    pub age: Duration,
    pub vary: Vec<String>,
    pub withheld: Vec<String>,
}

impl Terms {
    pub(in crate::compat) fn of(freshness: Freshness) -> Self {
        Self {
            lifetime: freshness.lifetime,
            while_revalidating: freshness.stale_while_revalidate,
            if_error: freshness.stale_if_error,
            if_unreachable: freshness.stale_if_unreachable,
            must_revalidate: freshness.must_revalidate,
            kept: freshness.retention,
            open_to: freshness.allowed_credentials,
        }
    }

    pub(in crate::compat) fn current(self) -> Freshness {
        Freshness {
            lifetime: self.lifetime,
            stale_while_revalidate: self.while_revalidating,
            stale_if_error: self.if_error,
            stale_if_unreachable: self.if_unreachable,
            must_revalidate: self.must_revalidate,
            retention: self.kept,
            allowed_credentials: self.open_to,
        }
    }

    pub fn is_shareable(&self) -> bool {
        self.current().is_reusable()
    }
}

impl Credentials {
    pub fn of(request: &Request<'_>, route: &RouteConfig) -> Self {
        route.current().cache_policy(&Networks::default()).credentials(request)
    }
}

pub fn decide(
    head: &ResponseHead<'_>,
    route: &RouteConfig,
    receipt: impl FnOnce() -> Receipt,
) -> Result<Storable, &'static str> {
    let storability::Storable { freshness, age, vary, withheld } =
        storability::decide(head, &route.current().cache_policy(&Networks::default()), receipt)?;
    Ok(Storable { terms: Terms::of(freshness), age, vary, withheld })
}
