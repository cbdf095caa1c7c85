//! A route's `purge_host`: which requests may change any page of their host. It is for applications that send no purges.

use memchr::memmem;
use serde::Deserialize;

use super::names::has_inner_star;
use crate::app::cache::matches_any;
use crate::app::http::{Request, RequestBody, fields};

const MAX_VERIFY: usize = 4;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PurgeHostConfig {
    /// If any are given, only a request with one of these cookies, or with `Authorization`, counts.
    pub cookies: Vec<String>,
    /// Targets at the origin that refuse a client who is not logged in. Anybody can invent a cookie.
    pub verify: Vec<String>,
    /// A GET counts as a write if its query has one of these parameters.
    pub get_parameters: Vec<String>,
    /// Requests to these paths change no page.
    pub except_paths: Vec<String>,
    /// Nor do those with one of these, each `name=value`, in their query or form.
    pub except_parameters: Vec<String>,
}

impl PurgeHostConfig {
    pub(super) fn validate(&self) -> Result<(), String> {
        let is_target =
            |target: &&String| target.starts_with('/') && target.bytes().all(|byte| byte.is_ascii_graphic());
        if let Some(target) = self.verify.iter().find(|target| !is_target(target)) {
            return Err(format!("verify: {target:?} is not a path such as /me"));
        }
        if self.verify.len() > MAX_VERIFY {
            return Err(format!("verify: at most {MAX_VERIFY} paths may be given"));
        }
        if let Some(path) = self.except_paths.iter().find(|path| !path.starts_with(['/', '*']) || has_inner_star(path))
        {
            return Err(format!("except_paths: {path:?} is not a path. A `*` may stand only at its start or end"));
        }
        let is_valid = |pair: &&String| pair.split_once('=').is_some_and(|(_, value)| !has_inner_star(value));
        match self.except_parameters.iter().find(|pair| !is_valid(pair)) {
            Some(pair) => Err(format!("except_parameters: {pair:?} is not name=value")),
            None => Ok(()),
        }
    }

    /// Whether the request may change a page, as far as its head shows. `path` is its normalised path.
    pub(crate) fn applies(&self, request: &Request<'_>, path: &str) -> bool {
        let query = request.query().unwrap_or_default().as_bytes();
        let is_acting =
            || form_urlencoded::parse(query).any(|(name, _)| matches_any(name.as_bytes(), &self.get_parameters));
        let has_login = || {
            self.cookies.is_empty()
                || request.header("authorization").is_some()
                || request.cookies().any(|(name, _)| matches_any(name, &self.cookies))
        };
        (request.is_write() || request.is_read() && is_acting())
            && has_login()
            && !matches_any(path.as_bytes(), &self.except_paths)
            && !self.has_exception(query)
    }

    /// Only a form that is in memory as a whole is read. Any other request counts as a change.
    pub(crate) fn excepts_form(&self, request: &Request<'_>, body: &RequestBody) -> bool {
        let media_type = request.header("content-type").and_then(|value| str::from_utf8(value).ok());
        let has_type = |wanted| media_type.is_some_and(|value| fields::has_prefix(value, wanted));
        let RequestBody::Whole(form) = body else { return false };
        has_type("application/x-www-form-urlencoded") && self.has_exception(form)
            || has_type("multipart/form-data") && self.has_excepted_part(form)
    }

    fn has_exception(&self, form: &[u8]) -> bool {
        form_urlencoded::parse(form).any(|(name, value)| {
            self.exceptions()
                .any(|(listed, pattern)| listed == name && matches_any(value.as_bytes(), &[pattern.into()]))
        })
    }

    /// Finds a text field as browsers write it (RFC 7578 §4.2).
    fn has_excepted_part(&self, form: &[u8]) -> bool {
        self.exceptions().any(|(name, pattern)| {
            let head = format!("form-data; name=\"{name}\"\r\n\r\n");
            let rest = memmem::find(form, head.as_bytes()).map(|at| &form[at + head.len()..]);
            let value = rest.and_then(|rest| Some(&rest[..memmem::find(rest, b"\r\n--")?]));
            value.is_some_and(|value| matches_any(value, &[pattern.into()]))
        })
    }

    fn exceptions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.except_parameters.iter().filter_map(|pair| pair.split_once('='))
    }
}
