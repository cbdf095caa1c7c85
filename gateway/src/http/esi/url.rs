//! Resolves the URL in an include.

use reqwest::Url;

use crate::app::http::request::Request;

/// The path and query that `reference` stands for on the page. `None` unless it is on the page's own host.
///
/// Its scheme and port are ignored: Magento writes `http` even on an `https` site.
pub(super) fn target(page: &Request<'_>, reference: &str) -> Option<String> {
    let base = Url::parse(&format!("http://{}{}", page.host_name(), page.path())).ok()?;
    let url = base.join(&unescape(reference)).ok()?;
    let is_own = matches!(url.scheme(), "http" | "https")
        && url.host_str()?.trim_end_matches('.') == base.host_str()?
        && !url.path().contains("%00");
    is_own.then(|| url.query().map_or_else(|| url.path().into(), |query| format!("{}?{query}", url.path())))
}

/// Undoes the escapes that templates put in an attribute. Any other `&` is left alone, as in a query.
fn unescape(value: &str) -> String {
    // `&amp;` comes last, so that `&amp;lt;` becomes `&lt;`.
    const ESCAPES: [(&str, &str); 7] = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&apos;", "'"),
        ("&#39;", "'"),
        ("&#039;", "'"),
        ("&amp;", "&"),
    ];
    ESCAPES.iter().fold(value.replace("&#038;", "&amp;"), |text, (escape, letter)| text.replace(escape, letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_resolved_on_the_pages_host_and_nowhere_else() {
        let page = Request::plain("https", "Shop.test:8443", "/a/b?c=1");
        for (reference, expected) in [
            ("/f?a=1&amp;b=2&c=3#top", Some("/f?a=1&b=2&c=3")),
            ("f", Some("/a/f")),
            ("../../f g\r\n", Some("/f%20g")),
            ("http://shop.test/f", Some("/f")),
            ("//SHOP.test.:81/f", Some("/f")),
            ("http://other.test/f", None),
            ("//other.test/f", None),
            ("/\\other.test/f", None),
            ("http://shop.test@other.test/f", None),
            ("http://shop.test.other.test/f", None),
            ("ftp://shop.test/f", None),
            ("file:///f", None),
            ("/f%00", None),
        ] {
            assert_eq!(target(&page, reference).as_deref(), expected, "{reference}");
        }
    }
}
