//! What comes with a request that `auth` has let in.

use crate::app::http::{ResponseHead, fields};
use crate::app::route::auth::AuthConfig;

#[derive(Default)]
pub(crate) struct Grant {
    pub user: Option<String>,
    /// Serialised lines for the origin.
    pub headers: Vec<u8>,
    /// Serialised lines for the client: a service's `Set-Cookie`, with which it renews a session.
    pub for_client: Vec<u8>,
}

impl Grant {
    pub(super) fn for_user(name: &str, config: &AuthConfig) -> Self {
        let mut grant = Self { user: Some(name.into()), ..Self::default() };
        config.user_header.iter().for_each(|header| fields::write(&mut grant.headers, header, name.as_bytes()));
        grant
    }

    /// From a service's answer.
    pub(super) fn of(head: &ResponseHead<'_>, config: &AuthConfig) -> Self {
        let user = config.user_header.as_ref().and_then(|name| head.header(name)).filter(|user| !user.is_empty());
        let mut grant = Self { user: user.map(|user| String::from_utf8_lossy(user).into()), ..Self::default() };
        for name in config.verified_headers() {
            head.lines(name).for_each(|value| fields::write(&mut grant.headers, name, value));
        }
        head.lines("set-cookie").for_each(|value| fields::write(&mut grant.for_client, "Set-Cookie", value));
        grant
    }
}
