//! The response to a visitor who may not enter: a page for a browser, and otherwise JSON.

use std::path::Path;
use std::sync::Arc;

use levee_shared::Language;
use serde_json::json;

use super::notice::Notice;
use super::words::{self, Words};
use crate::app::http::{PreparedResponse, Request, Response, ResponseHead, Source, fields, pages};

/// Under this path Levee serves the page's script, and answers its polls.
pub(crate) const POLL_PATH: &str = "/.levee/rooms/";
const SCRIPT_NAME: &str = "static/page.js";
const MAX_PAGE_BYTES: u64 = 256 << 10;
const PLACEHOLDERS: [&str; 8] = ["lang", "name", "title", "message", "place", "estimate", "countdown", "form"];
const POLICY: &str =
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:";

pub(crate) struct Page {
    /// Each placeholder, with the text before it.
    parts: Vec<(String, &'static str)>,
    end: String,
    is_built_in: bool,
}

impl Page {
    /// The operator's own, or else the built-in one.
    pub(super) fn read(file: Option<&Path>) -> Result<Self, String> {
        let Some(file) = file else { return Self::parse(include_str!("page.html"), true) };
        let unreadable = |error| format!("{}: {error}", file.display());
        if file.metadata().map_err(unreadable)?.len() > MAX_PAGE_BYTES {
            return Err(format!("{} is over 256 KiB", file.display()));
        }
        Self::parse(std::fs::read_to_string(file).map_err(unreadable)?.trim_start_matches('\u{feff}'), false)
    }

    /// Double braces around anything but one word, as in a script or a style, stay as they are.
    fn parse(html: &str, is_built_in: bool) -> Result<Self, String> {
        if html.trim().is_empty() {
            return Err("the file is empty".into());
        }
        let mut pieces = html.split("{{");
        let (mut parts, mut text) = (Vec::new(), pieces.next().unwrap_or_default().to_owned());
        for piece in pieces {
            let is_word =
                |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
            let Some((name, after)) =
                piece.split_once("}}").map(|(name, after)| (name.trim(), after)).filter(|(name, _)| is_word(name))
            else {
                text = text + "{{" + piece;
                continue;
            };
            let known = PLACEHOLDERS.into_iter().find(|known| *known == name);
            let known = known
                .ok_or_else(|| format!("{{{{{name}}}}} is none of the placeholders {}", PLACEHOLDERS.join(", ")))?;
            parts.push((std::mem::replace(&mut text, after.into()), known));
        }
        Ok(Self { parts, end: text, is_built_in })
    }

    pub(crate) fn respond(&self, notice: &Notice, room: &str, request: &Request<'_>, cookie: Option<&str>) -> Response {
        let mut response = if pages::is_for_browser(request) {
            let mut response =
                with_body(notice, "text/html; charset=utf-8", self.fill(notice, room, request).into_bytes());
            if self.is_built_in {
                fields::write(&mut response.extra_headers, "Content-Security-Policy", POLICY.as_bytes());
            }
            response
        } else {
            with_body(notice, "application/json", serde_json::to_vec(notice).unwrap_or_default())
        };
        cookie.iter().for_each(|cookie| fields::write(&mut response.extra_headers, "Set-Cookie", cookie.as_bytes()));
        response
    }

    fn fill(&self, notice: &Notice, room: &str, request: &Request<'_>) -> String {
        let language = language_of(request);
        let (words, is_form, mut html) =
            (Words::new(notice, language), !request.is_read(), String::with_capacity(4096));
        // The script updates the elements that have this attribute.
        let live = |name: &str, text: &str| format!(r#"<span data-levee="{name}">{text}</span>"#);
        for (before, name) in &self.parts {
            html.push_str(before);
            html.push_str(&match *name {
                "lang" => if language == Language::English { "en" } else { "zh-CN" }.into(),
                "name" => words::name(language).into(),
                "title" => live(name, words.title),
                "message" => live(name, words.message),
                "place" => live(name, &words.place),
                "estimate" => live(name, &words.estimate),
                "countdown" => live(name, &notice.wait_seconds.map(as_clock).unwrap_or_default()),
                _ => if is_form { words::form_note(language) } else { "" }.into(),
            });
        }
        html.push_str(&self.end);
        if is_form && !self.parts.iter().any(|(_, name)| *name == "form") {
            html.push_str(&format!("<p>{}</p>", words::form_note(language)));
        }
        let (retry, wait) = (notice.retry_seconds, notice.wait_seconds.unwrap_or(0));
        // A refresh is always a GET, so it would drop a form.
        if !is_form {
            html.push_str(&format!("<noscript>{}</noscript>", pages::refresh(request, retry)));
        }
        html + &format!(
            r#"<script src="{POLL_PATH}{SCRIPT_NAME}" data-room="{room}" data-retry="{retry}" data-wait="{wait}"></script>"#
        )
    }

    /// The script, if this is its path after [`POLL_PATH`]. No room has such a name.
    pub(crate) fn script(name: &str) -> Option<Response> {
        let head = ResponseHead::new(
            200,
            &[("Content-Type", "text/javascript; charset=utf-8"), ("Cache-Control", "no-cache")],
        );
        (name == SCRIPT_NAME)
            .then(|| Response::new(PreparedResponse::new(&head, include_str!("page.js").into()).into(), Source::Fixed))
    }

    /// The answer to the script's poll. Without a notice, it tells the page to ask for its own URL again.
    pub(crate) fn answer_poll(notice: Option<&Notice>, request: &Request<'_>) -> Response {
        let body = notice.map_or(json!({ "reload": true }), |notice| {
            let mut body = json!(notice);
            (body["words"], body["retry_seconds"]) =
                (json!(Words::new(notice, language_of(request))), notice.retry_seconds.into());
            body
        });
        Response::new(pages::page(200, "application/json", body.to_string().into()).into(), Source::Limited)
    }
}

fn with_body(notice: &Notice, content_type: &str, body: Vec<u8>) -> Response {
    let mut digits = itoa::Buffer::new();
    let headers = [
        ("Content-Type", content_type),
        ("Cache-Control", "no-store"),
        ("Retry-After", digits.format(notice.retry_seconds)),
    ];
    let prepared = PreparedResponse::new(&ResponseHead::new(notice.status(), &headers), body.into());
    Response { is_of_room: true, ..Response::new(Arc::new(prepared), Source::Limited) }
}

fn language_of(request: &Request<'_>) -> Language {
    request.language().unwrap_or(Language::English)
}

/// `4:05`, or `1:04:05`. The estimate is enough for a wait of days.
fn as_clock(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (48.., ..) => String::new(),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}
