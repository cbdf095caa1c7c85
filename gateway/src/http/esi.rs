//! Edge Side Includes (ESI 1.0): which responses may have them, and their parsed form. `proxy::esi` assembles the pages.

mod parse;
mod url;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::parse::{MAX_TAGS, parse};
use super::head::ResponseHead;

/// Tells the origin that it may send ESI.
pub(crate) const CAPABILITY: (&str, &str) = ("Surrogate-Capability", r#"levee="ESI/1.0""#);
/// The header in which the origin says that it has, and the name that keeps it from clients.
pub(crate) const CONTROL: (&str, &str) = ("surrogate-control", "Levee-Surrogate-Control");

/// What a response has to do with ESI.
#[derive(Clone, Default)]
pub(crate) enum Esi {
    #[default]
    None,
    /// Its body is uncompressed and whole, and may have tags.
    Unparsed,
    /// Its body has these tags.
    Parsed(Arc<Template>),
    /// It has been assembled, and no other cache may store it.
    Private,
}

/// A body that has ESI tags.
#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct Template {
    pub parts: Vec<Part>,
    /// The body has more than [`MAX_TAGS`], so `parts` is incomplete.
    pub has_too_many_tags: bool,
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Part {
    /// These bytes of the body.
    Text(Range<usize>),
    Include(Include),
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Include {
    /// The targets of `src` and then `alt`, to be tried in turn. `None` for one that is not on the page's host.
    pub targets: Vec<Option<String>>,
    /// `onerror="continue"`
    pub may_fail: bool,
}

impl Esi {
    pub(crate) fn needs_assembly(&self) -> bool {
        matches!(self, Self::Unparsed | Self::Parsed(_))
    }
}

impl Template {
    pub(crate) fn includes(&self) -> impl Iterator<Item = &Include> {
        self.parts.iter().filter_map(|part| if let Part::Include(include) = part { Some(include) } else { None })
    }

    /// Its estimated size in memory.
    pub(crate) fn size(&self) -> usize {
        let targets = self.includes().flat_map(|include| &include.targets);
        size_of_val(self.parts.as_slice())
            + targets.map(|target| size_of_val(target) + target.as_ref().map_or(0, String::len)).sum::<usize>()
    }
}

/// Whether a response on an ESI route is searched for tags.
pub(crate) fn may_have_tags(head: &ResponseHead<'_>) -> bool {
    is_page(head) && !matches!(head.status, ..200 | 204 | 206 | 304) && head.header("content-encoding").is_none()
}

/// Whether it is HTML, or says that it has ESI. Other types, such as JSON, often quote users' text without escaping `<`.
pub(crate) fn is_page(head: &ResponseHead<'_>) -> bool {
    let is_html = |media_type: &str| super::fields::is_one_of(media_type, &["text/html", "application/xhtml+xml"]);
    head.media_type().is_none_or(is_html)
        || head.lines(CONTROL.1).any(|line| memchr::memmem::find(line, b"ESI/1.0").is_some())
            && !head.is_message_stream()
}
