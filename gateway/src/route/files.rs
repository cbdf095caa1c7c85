//! Static files: a route's `root`.

mod folder;

use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use http::header::{ACCEPT_RANGES, ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG};
use http::header::{HeaderName, LAST_MODIFIED, LOCATION, X_CONTENT_TYPE_OPTIONS};
use httpdate::HttpDate;
use mime_guess::{Mime, mime};
use pingora::http::ResponseHeader;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, Take};

use self::folder::Found;
use crate::app::http::conditions::{self, Part};
use crate::app::http::fields;
use crate::app::http::prepared::{PreparedResponse, ResponseHead};
use crate::app::http::request::Request;

pub struct Root {
    folder: Arc<PathBuf>,
    fallback: Option<String>,
}

pub struct FileResponse {
    pub head: ResponseHeader,
    pub body: Option<Take<File>>,
}

impl Root {
    /// `fallback` is the file in the folder that answers for pages which do not exist, as a single-page app needs.
    pub fn new(folder: impl Into<PathBuf>, fallback: Option<String>) -> Root {
        Root { folder: Arc::new(folder.into()), fallback }
    }

    /// Answers for `path`, which is normalised and decoded. `None` means that there is no such file.
    pub async fn serve(&self, request: &Request<'_>, path: &str) -> Option<FileResponse> {
        let fallback = self.fallback.clone().filter(|_| wants_page(request, path));
        let (folder, wanted) = (self.folder.clone(), path.to_owned());
        let found = tokio::task::spawn_blocking(move || folder::find(&folder, &wanted, fallback.as_deref())).await;
        match found
            .map_err(io::Error::other)
            .flatten()
            .and_then(|found| found.map(|it| answer(request, it)).transpose())
        {
            Ok(answer) => answer,
            Err(error) => {
                tracing::warn!(root = ?self.folder, ?path, "cannot read a file: {error}");
                empty(if error.kind() == io::ErrorKind::PermissionDenied { 403 } else { 500 }, []).ok()
            }
        }
    }
}

/// A missing script or picture must stay a 404: an HTML page in its place only hides the fault.
fn wants_page(request: &Request, path: &str) -> bool {
    let is_asset = mime_guess::from_path(path).first().is_some_and(|kind| kind != mime::TEXT_HTML);
    let accepts_html = || request.lines("accept").any(|line| memchr::memmem::find(line, b"text/html").is_some());
    request.is_read() && (!is_asset || accepts_html())
}

fn answer(request: &Request, found: Found) -> io::Result<FileResponse> {
    if !request.is_read() {
        return empty(405, [(ALLOW, "GET, HEAD".into())]);
    }
    if found.is_index && !request.path().ends_with('/') {
        // Browsers read a leading `//` or `/\` as another site.
        let path = request.path().trim_start_matches(['/', '\\']);
        let query = request.query().map(|query| format!("?{query}")).unwrap_or_default();
        return empty(301, [(LOCATION, format!("/{path}/{query}"))]);
    }

    let Found { mut file, metadata, kind, .. } = found;
    let (size, modified) = (metadata.len(), metadata.modified()?.max(UNIX_EPOCH));
    let etag = format!("\"{:x}-{size:x}\"", modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos());
    // A date in the future must not be sent (RFC 9110 §8.8.2.1).
    let modified = HttpDate::from(modified.min(SystemTime::now()));
    if !is_expected_version(request, &etag, modified) {
        return empty(412, []);
    }
    let modified = modified.to_string();
    let validators =
        PreparedResponse::without_body(&ResponseHead::new(200, &[("ETag", &etag), ("Last-Modified", &modified)]), None);
    let mut headers = vec![(ETAG, etag), (LAST_MODIFIED, modified)];
    if kind == mime::TEXT_HTML {
        // Browsers would otherwise guess a lifetime, and keep a page whose scripts a deployment has removed.
        headers.push((CACHE_CONTROL, "no-cache".into()));
    }
    let (status, range) = match conditions::part(request, &validators, size) {
        Part::NotModified => return Ok(FileResponse { head: head(304, headers)?, body: None }),
        Part::Unsatisfiable => return empty(416, [(CONTENT_RANGE, format!("bytes */{size}"))]),
        Part::Whole => (200, 0..size),
        Part::Bytes(range) => {
            headers.push((CONTENT_RANGE, format!("bytes {}-{}/{size}", range.start, range.end - 1)));
            file.seek(SeekFrom::Start(range.start))?;
            (206, range)
        }
    };
    let length = range.end - range.start;
    headers.extend([
        (CONTENT_TYPE, content_type(&kind)),
        (CONTENT_LENGTH, length.to_string()),
        (ACCEPT_RANGES, "bytes".into()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ]);
    let body = (request.method == "GET" && length > 0).then(|| File::from_std(file).take(length));
    Ok(FileResponse { head: head(status, headers)?, body })
}

/// The two conditions that a cache leaves to the origin (RFC 9110 §13.2.2), which for a file is Levee.
fn is_expected_version(request: &Request, etag: &str, modified: HttpDate) -> bool {
    if request.header("if-match").is_some() {
        return request.lines("if-match").flat_map(fields::members).any(|tag| tag == etag.as_bytes() || tag == b"*");
    }
    request.header("if-unmodified-since").and_then(fields::date).is_none_or(|since| modified <= since.into())
}

fn content_type(kind: &Mime) -> String {
    if kind.type_() == mime::TEXT { format!("{kind}; charset=utf-8") } else { kind.to_string() }
}

fn empty<const N: usize>(status: u16, headers: [(HeaderName, String); N]) -> io::Result<FileResponse> {
    Ok(FileResponse { head: head(status, headers.into_iter().chain([(CONTENT_LENGTH, "0".into())]))?, body: None })
}

fn head(status: u16, headers: impl IntoIterator<Item = (HeaderName, String)>) -> io::Result<ResponseHeader> {
    let mut head = ResponseHeader::build(status, None).map_err(io::Error::other)?;
    for (name, value) in headers {
        head.insert_header(name, value).map_err(io::Error::other)?;
    }
    Ok(head)
}
