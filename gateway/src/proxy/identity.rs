//! Finds out who is asking, by a password or from an auth service.

mod forward;
mod grant;

pub(super) use self::grant::Grant;
use super::origin::RequestContext;
use super::pipeline::Pipeline;
use crate::app::http::pages::Problem;
use crate::app::http::{Request, Response, fields};
use crate::app::route::auth::{Auth, AuthConfig, Htpasswd, Verdict};

/// The error is the client's response.
pub(super) async fn identify(
    pipeline: &Pipeline<'_>,
    (auth, config): (&Auth, &AuthConfig),
    context: &RequestContext,
) -> Result<Grant, Box<Response>> {
    match auth {
        Auth::Basic(file) => basic(file, config, &pipeline.routed.request).await,
        Auth::Forward(upstream, url) => forward::ask(pipeline, upstream, url, config, context).await,
    }
}

async fn basic(file: &Htpasswd, config: &AuthConfig, request: &Request<'_>) -> Result<Grant, Box<Response>> {
    // With two lines, the origin might believe the one that was not checked.
    let authorization = request.header("authorization").filter(|_| request.lines("authorization").count() == 1);
    Err(Box::new(match file.check(authorization).await {
        Verdict::User(name) => return Ok(Grant::for_user(name, config)),
        Verdict::Busy => Response::busy(request),
        Verdict::Refused => {
            let mut response = Response::refusal(Problem::new(401, "This page needs a user name and a password."));
            let challenge =
                format!(r#"Basic realm="{}", charset="UTF-8""#, config.realm.as_deref().unwrap_or("Restricted"));
            fields::write(&mut response.extra_headers, "WWW-Authenticate", challenge.as_bytes());
            response
        }
    }))
}
