//! Finds the ESI tags in a body, in one pass. Anything that is not a well-formed tag stays text.

use memchr::memmem;

use super::{Include, Part, Template, url};
use crate::app::http::request::Request;

/// Bounds the memory that a template takes.
pub(crate) const MAX_TAGS: usize = 4096;

pub(crate) struct Parsed {
    /// `None` if the body has no tag, and so is sent as it is.
    pub template: Option<Template>,
    /// How many times something began like a tag, but was none.
    pub malformed: u64,
}

struct Parser<'a> {
    body: &'a [u8],
    page: &'a Request<'a>,
    template: Template,
    /// Where the text that is not in the template yet begins.
    text_start: usize,
    tags: usize,
    malformed: u64,
    /// Where the last `-->` and the last `</esi:remove` are. Searching beyond them for every opening would be quadratic.
    last_comment_end: Option<usize>,
    last_remove_end: Option<usize>,
}

/// An opening tag.
struct Tag<'a> {
    name: &'a [u8],
    attributes: Vec<(&'a [u8], &'a [u8])>,
    /// It ends in `/>`.
    is_empty: bool,
    /// What follows it.
    rest: &'a [u8],
}

/// `page` is the request for the body, against which the includes are resolved.
pub(crate) fn parse(body: &[u8], page: &Request<'_>) -> Parsed {
    if memmem::find(body, b"esi").is_none() {
        return Parsed { template: None, malformed: 0 };
    }
    let (last_comment_end, last_remove_end) = (memmem::rfind(body, b"-->"), memmem::rfind(body, b"</esi:remove"));
    let (template, text_start, tags, malformed) = Default::default();
    let mut parser = Parser { body, page, template, text_start, tags, malformed, last_comment_end, last_remove_end };
    parser.scan(0, body.len());
    parser.cut(body.len(), body.len());
    parser.template.parts.shrink_to_fit();
    parser.template.has_too_many_tags = parser.tags > MAX_TAGS;
    Parsed { template: (parser.tags > 0).then_some(parser.template), malformed: parser.malformed }
}

impl Parser<'_> {
    fn scan(&mut self, mut at: usize, end: usize) {
        let body = &self.body[..end];
        while let Some(start) = memchr::memchr(b'<', &body[at..]).map(|offset| at + offset) {
            let rest = &body[start..];
            let after = if self.tags > MAX_TAGS {
                return;
            } else if rest.starts_with(b"<!--") && end == self.body.len() {
                self.comment(start)
            } else if rest.starts_with(b"<esi:") {
                let after = self.element(start, end);
                self.malformed += u64::from(after.is_none());
                after
            } else {
                None
            };
            at = after.unwrap_or(start + 1);
        }
    }

    /// Skips an ordinary comment, as Varnish does. Of `<!--esi … -->`, only the marks are left out.
    fn comment(&mut self, start: usize) -> Option<usize> {
        const OPENING: &[u8] = b"<!--esi";
        let is_esi = self.body[start..]
            .strip_prefix(OPENING)
            .is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric));
        let inside = start + if is_esi { OPENING.len() } else { "<!".len() };
        let Some(close) = find(self.body, b"-->", inside, self.last_comment_end) else {
            self.malformed += u64::from(is_esi);
            return None;
        };
        if is_esi {
            self.tags += 1;
            self.cut(start, inside);
            // What is missing inside the comment may still follow it.
            let last_remove_end = self.last_remove_end;
            self.scan(inside, close);
            self.last_remove_end = last_remove_end;
            self.cut(close, close + "-->".len());
        }
        Some(close + "-->".len())
    }

    /// Returns where the element ends, or `None` if it is malformed or of a kind that Levee does not have.
    fn element(&mut self, start: usize, end: usize) -> Option<usize> {
        let body = &self.body[..end];
        let tag = Tag::parse(&body[start + "<esi:".len()..])?;
        let (include, rest) = match tag.name {
            b"include" => (Some(tag.to_include(self.page)?), tag.after_element()?),
            b"comment" => (None, tag.after_element()?),
            b"remove" if tag.is_empty => (None, tag.rest),
            b"remove" => {
                let close = find(body, b"</esi:remove", end - tag.rest.len(), self.last_remove_end);
                let rest = close.and_then(|close| after_closing_tag(&body[close..], b"remove"));
                // Later openings would search the same bytes in vain.
                self.last_remove_end = self.last_remove_end.filter(|_| rest.is_some());
                (None, rest?)
            }
            _ => return None,
        };
        self.tags += 1;
        self.cut(start, end - rest.len());
        self.template.parts.extend(include.map(Part::Include));
        Some(end - rest.len())
    }

    /// Leaves these bytes out of the page.
    fn cut(&mut self, start: usize, end: usize) {
        let text = std::mem::replace(&mut self.text_start, end)..start;
        self.template.parts.extend((!text.is_empty()).then_some(Part::Text(text)));
    }
}

impl<'a> Tag<'a> {
    /// `text` begins with the tag's name. A tag cannot hold a `<`, so no byte is read for two tags.
    fn parse(text: &'a [u8]) -> Option<Self> {
        let word = |text: &'a [u8]| text.split_at(text.iter().take_while(|byte| is_of_name(**byte)).count());
        let ((name, mut rest), mut attributes) = (word(text), Vec::new());
        loop {
            match rest.trim_ascii_start() {
                [b'/', b'>', rest @ ..] => return Some(Self { name, attributes, is_empty: true, rest }),
                [b'>', rest @ ..] => return Some(Self { name, attributes, is_empty: false, rest }),
                _ if attributes.len() == 16 => return None,
                next => {
                    let (key, after) = Some(word(next)).filter(|(key, _)| !key.is_empty())?;
                    let quoted = after.trim_ascii_start().strip_prefix(b"=")?.trim_ascii_start();
                    let (&quote, inside) = quoted.split_first().filter(|(quote, _)| matches!(quote, b'"' | b'\''))?;
                    let (value, after) = inside.split_at(memchr::memchr2(quote, b'<', inside)?);
                    attributes.push((key, value));
                    rest = after.strip_prefix(&[quote])?;
                }
            }
        }
    }

    /// What follows an element that has no content, with or without a closing tag.
    fn after_element(&self) -> Option<&'a [u8]> {
        if self.is_empty { Some(self.rest) } else { after_closing_tag(self.rest.trim_ascii_start(), self.name) }
    }

    fn to_include(&self, page: &Request<'_>) -> Option<Include> {
        let attribute = |name: &[u8]| {
            let (_, value) = self.attributes.iter().find(|(key, _)| *key == name)?;
            str::from_utf8(value).ok().filter(|value| !value.trim().is_empty())
        };
        let references = [attribute(b"src")?].into_iter().chain(attribute(b"alt"));
        let targets = references.map(|reference| url::target(page, reference)).collect();
        Some(Include { targets, may_fail: attribute(b"onerror") == Some("continue") })
    }
}

fn is_of_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b':')
}

fn after_closing_tag<'a>(text: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    text.strip_prefix(b"</esi:")?.strip_prefix(name)?.trim_ascii_start().strip_prefix(b">")
}

/// The first `needle` at or after `from`. There is none after `last`.
fn find(body: &[u8], needle: &[u8], from: usize, last: Option<usize>) -> Option<usize> {
    last.filter(|last| *last >= from).and_then(|_| Some(from + memmem::find(&body[from..], needle)?))
}

#[cfg(test)]
mod tests;
