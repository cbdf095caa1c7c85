//! Static files: a route's `root`.

mod compressed;
mod folder;

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use httpdate::HttpDate;
use mime_guess::{Mime, mime};

pub(crate) use self::compressed::CompressedFiles;
pub(super) use self::folder::INDEX;
use self::folder::OpenFile;
use crate::app::http::conditions::{self, Part};
use crate::app::http::{PreparedResponse, Request, ResponseHead, fields};

#[derive(Clone)]
pub struct Root {
    folder: Arc<PathBuf>,
    fallback: Option<String>,
}

pub(crate) struct FileResponse {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<FilePart>,
}

pub(crate) struct FilePart {
    pub file: File,
    pub range: Range<u64>,
    metadata: Metadata,
}

impl FileResponse {
    fn empty<const N: usize>(status: u16, headers: [(&'static str, String); N]) -> Self {
        Self { status, headers: headers.into_iter().chain([("Content-Length", "0".into())]).collect(), body: None }
    }

    pub(crate) fn head(&self) -> ResponseHead<'_> {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        ResponseHead::new(self.status, &headers)
    }
}

impl Root {
    /// `fallback` is the file in the folder to serve for pages that do not exist, as a single-page app needs.
    pub fn new(folder: impl Into<PathBuf>, fallback: Option<String>) -> Root {
        Root { folder: Arc::new(folder.into()), fallback }
    }

    /// Serves the file at `path`, which must be normalised and decoded. Returns `None` if there is no such file.
    pub(crate) async fn respond(&self, request: &Request<'_>, path: &str) -> Option<FileResponse> {
        let fallback = self.fallback.clone().filter(|_| may_use_fallback(request, path));
        let (folder, wanted) = (self.folder.clone(), path.to_owned());
        let found = tokio::task::spawn_blocking(move || folder::find(&folder, &wanted, fallback.as_deref())).await;
        match found
            .map_err(io::Error::other)
            .flatten()
            .and_then(|found| found.map(|it| response(request, it)).transpose())
        {
            Ok(response) => response,
            Err(error) => {
                tracing::warn!(root = ?self.folder, ?path, "cannot read a file: {error}");
                Some(FileResponse::empty(if error.kind() == io::ErrorKind::PermissionDenied { 403 } else { 500 }, []))
            }
        }
    }
}

/// Whether the fallback may be served. A missing script or image must stay a 404, because an HTML page in its place
/// would hide the error.
fn may_use_fallback(request: &Request, path: &str) -> bool {
    let is_asset = mime_guess::from_path(path).first().is_some_and(|mime_type| mime_type != mime::TEXT_HTML);
    let accepts_html = || request.lines("accept").any(|line| memchr::memmem::find(line, b"text/html").is_some());
    request.is_read() && (!is_asset || accepts_html())
}

fn response(request: &Request, found: OpenFile) -> io::Result<FileResponse> {
    if !request.is_read() {
        return Ok(FileResponse::empty(405, [("Allow", "GET, HEAD".into())]));
    }
    if found.is_index && !request.path().ends_with('/') {
        // Avoid an open redirect: browsers read a leading `//` or `/\` as the start of another host.
        let path = request.path().trim_start_matches(['/', '\\']);
        let query = request.query().map(|query| format!("?{query}")).unwrap_or_default();
        return Ok(FileResponse::empty(301, [("Location", format!("/{path}/{query}"))]));
    }

    let OpenFile { file, metadata, mime_type, .. } = found;
    let (size, modified) = (metadata.len(), metadata.modified()?.max(UNIX_EPOCH));
    let etag = format!("\"{:x}-{size:x}\"", modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos());
    // A date in the future must not be sent (RFC 9110 §8.8.2.1).
    let modified = HttpDate::from(modified.min(SystemTime::now()));
    if !preconditions_hold(request, &etag, modified) {
        return Ok(FileResponse::empty(412, []));
    }
    let modified = modified.to_string();
    let validators =
        PreparedResponse::without_body(&ResponseHead::new(200, &[("ETag", &etag), ("Last-Modified", &modified)]), None);
    let mut headers = vec![("ETag", etag), ("Last-Modified", modified)];
    if mime_type == mime::TEXT_HTML {
        // Otherwise browsers would cache the page heuristically, and keep using it after a deployment has removed its
        // scripts.
        headers.push(("Cache-Control", "no-cache".into()));
    }
    let (status, range) = match conditions::part(request, &validators, size) {
        Part::NotModified => return Ok(FileResponse { status: 304, headers, body: None }),
        Part::Unsatisfiable => return Ok(FileResponse::empty(416, [("Content-Range", format!("bytes */{size}"))])),
        Part::Whole => (200, 0..size),
        Part::Bytes(range) => {
            headers.push(("Content-Range", format!("bytes {}-{}/{size}", range.start, range.end - 1)));
            (206, range)
        }
    };
    let length = range.end - range.start;
    headers.extend([
        ("Content-Type", content_type(&mime_type)),
        ("Content-Length", length.to_string()),
        ("Accept-Ranges", "bytes".into()),
        ("X-Content-Type-Options", "nosniff".into()),
    ]);
    let body = (request.method == "GET" && length > 0).then_some(FilePart { file, range, metadata });
    Ok(FileResponse { status, headers, body })
}

/// Evaluates `If-Match` and `If-Unmodified-Since`. A cache leaves these to the origin (RFC 9110 §13.2.2), but for a
/// file Levee is the origin.
fn preconditions_hold(request: &Request, etag: &str, modified: HttpDate) -> bool {
    if request.header("if-match").is_some() {
        return request.lines("if-match").flat_map(fields::members).any(|tag| tag == etag.as_bytes() || tag == b"*");
    }
    request.header("if-unmodified-since").and_then(fields::date).is_none_or(|since| modified <= since.into())
}

fn content_type(mime_type: &Mime) -> String {
    if mime_type.type_() == mime::TEXT { format!("{mime_type}; charset=utf-8") } else { mime_type.to_string() }
}
