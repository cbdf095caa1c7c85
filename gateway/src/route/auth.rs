//! A route's `auth`: who may use it. `proxy::auth` applies it to a request.

mod config;
mod htpasswd;
pub(super) mod spelling;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow};

pub(crate) use self::config::{AuthConfig, ForwardUrl};
pub(crate) use self::htpasswd::{Htpasswd, Verdict};
use crate::app::upstream::Upstream;

/// Holds the verified user's name in a request that has been let in. Like every `Levee-*` header, it is not passed on.
pub(crate) const USER_HEADER: &str = "Levee-User";

pub(crate) enum Auth {
    Basic(Htpasswd),
    Forward(Arc<Upstream>, ForwardUrl),
}

impl Auth {
    /// `upstreams` must have that of [`ForwardUrl::upstream_name`].
    pub(in crate::app::route) fn new(
        config: &AuthConfig,
        upstreams: &BTreeMap<String, Arc<Upstream>>,
    ) -> anyhow::Result<Self> {
        if let Some(file) = &config.basic {
            return Htpasswd::read(file).map(Self::Basic).map_err(|cause| anyhow!("auth.basic: {cause}"));
        }
        let url = config.forward.clone().context("auth needs `basic` or `forward`")?;
        let upstream = upstreams.get(&url.upstream_name(upstreams)).context("auth.forward has no upstream")?;
        Ok(Self::Forward(upstream.clone(), url))
    }
}
