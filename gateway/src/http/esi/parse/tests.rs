use proptest::prelude::*;

use super::*;

/// The page with each include written as `{targets}`, and the number of malformed tags.
fn render(body: &str) -> (String, u64) {
    let Parsed { template, malformed } = parse(body.as_bytes(), &Request::plain("http", "shop.test", "/"));
    let part = |part: &Part| match part {
        Part::Text(range) => body[range.clone()].to_owned(),
        Part::Include(Include { targets, may_fail }) => {
            let targets: Vec<_> = targets.iter().map(|target| target.as_deref().unwrap_or("-")).collect();
            format!("{{{}{}}}", targets.join(" "), if *may_fail { "?" } else { "" })
        }
    };
    (template.map_or_else(|| body.to_owned(), |template| template.parts.iter().map(part).collect()), malformed)
}

#[test]
fn well_formed_tags_are_replaced() {
    for (body, page) in [
        (r#"a<esi:include src="/f"/>b"#, "a{/f}b"),
        ("<esi:include\n alt = '/g' src='/f?a>b' onerror=\"continue\" ></esi:include >", "{/f?a%3Eb /g?}"),
        (r#"<esi:include src="http://other.test/" alt="/g" />"#, "{- /g}"),
        (r#"a<esi:remove>b<esi:include src="/f"/></esi:remove>c<esi:remove/>d"#, "acd"),
        (r#"a<esi:comment text="b"/>c<esi:comment text=""></esi:comment>d"#, "acd"),
        (r#"a<!--esi <p><esi:include src="/f"/></p>-->b<!--esi-->"#, "a <p>{/f}</p>b"),
        (r#"<!-- <esi:include src="/f"/> --><esi:comment/>"#, r#"<!-- <esi:include src="/f"/> -->"#),
        (r#"<!--esign--><!--><!-- <esi:include src="/f"/>"#, "<!--esign--><!--><!-- {/f}"),
    ] {
        assert_eq!(render(body), (page.into(), 0), "{body}");
    }
}

#[test]
fn a_malformed_tag_stays_text_and_is_counted() {
    for bad in [
        "<esi:include/>",
        r#"<esi:include src=""/>"#,
        "<esi:include src=/f/>",
        r#"<esi:include src="/f">"#,
        r#"<esi:include src="/f"#,
        r#"<esi:include src="/f" "#,
        "<esi:remove>a",
        "<esi:remove>a</esi:removed>",
        "<esi:vars>$(HTTP_HOST)</esi:vars>",
        "<!--esi a",
        "<esi:",
    ] {
        assert_eq!(render(bad), (bad.into(), 1));
        assert_eq!(render(&format!("{bad}<esi:include src='/g'/>")), (format!("{bad}{{/g}}"), 1));
    }
}

/// A search to the end for each opening would take hours here.
#[test]
fn a_body_of_unclosed_openings_is_read_in_one_pass() {
    for opening in ["<esi:remove>", "<!--esi ", "<esi:include src=\""] {
        assert_eq!(render(&format!("{}</esi:removed>", opening.repeat(200_000))).1, 200_000);
    }
    let in_comment = format!("<!--esi {}--><esi:remove></esi:remove>", "<esi:remove>".repeat(1_000_000));
    assert_eq!(render(&in_comment).1, 1_000_000);
}

#[test]
fn a_template_stops_growing_at_the_limit() {
    let parse = |tags| parse("a<esi:comment/>".repeat(tags).as_bytes(), &Request::plain("http", "a", "/"));
    assert!(!parse(MAX_TAGS).template.unwrap().has_too_many_tags);
    let template = parse(10 * MAX_TAGS).template.unwrap();
    assert!(template.has_too_many_tags && template.parts.len() <= MAX_TAGS + 2);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn text_between_tags_is_kept_exactly(pieces in prop::collection::vec(("[a-z <>/\"é]{0,9}", 0..4usize), 0..8)) {
        let tags = [("<esi:include src='/f'/>", "{/f}"), ("<esi:remove><a></esi:remove>", ""), ("<!--esi a-->", " a"), ("", "")];
        let body: String = pieces.iter().flat_map(|(text, tag)| [text, tags[*tag].0]).collect();
        let page: String = pieces.iter().flat_map(|(text, tag)| [text, tags[*tag].1]).collect();
        prop_assert_eq!(render(&body), (page, 0));
    }
}
