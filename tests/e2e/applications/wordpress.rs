//! `config/wordpress.toml`, in front of the real WordPress.

use base64::prelude::{BASE64_STANDARD, Engine};
use levee_tests::Cpu;
use levee_tests::php::{PASSWORD, USER, wordpress};
use serde_json::json;

use super::visitor::{Visitor, between};
use super::{Fleet, Nodes};

const POST: &str = "/hello-world/";
/// Every one of these shows the post's title.
const PAGES: [&str; 4] = ["/", POST, "/feed/", "/wp-json/wp/v2/posts"];
const AJAX: &str = "/wp-admin/admin-ajax.php";

/// Checks that no node has the old title on any page, and that all of them are cached again.
async fn assert_retitled(fleet: &Fleet, old: &str, new: &str) {
    for page in PAGES {
        assert!(!fleet.shows(page, old).await, "{page} still has {old:?}");
        assert!(fleet.cached(page).await.contains(new), "{page} does not have {new:?}");
    }
}

#[tokio::test]
async fn visitors_get_hits_and_an_editors_change_is_on_both_nodes_at_once() {
    Cpu::Core.reserve().await;
    let (site, application_password) = wordpress().await;
    let fleet = Nodes::new(include_str!("../../../config/wordpress.toml")).await.start(&site.url()).await;
    let mut editor = Visitor::new(&fleet.a.client);
    editor.get("/wp-login.php").await;
    let login = editor.submit("/wp-login.php", &[("log", USER), ("pwd", PASSWORD), ("testcookie", "1")]).await;
    assert_eq!(login.status, 302, "{}", login.text());

    // The editor comes first, when there is no entry yet, and again when there is one.
    for page in [POST, "/search/hello.css", POST, "/search/hello.css"] {
        assert!(editor.get(page).await.text().contains("wpadminbar"), "{page}");
        assert!(!fleet.cached(page).await.contains("wpadminbar"), "{page}");
    }
    assert_retitled(&fleet, "wpadminbar", "Hello world!").await;
    assert_eq!(fleet.b.get("/?utm_source=mail&fbclid=1").await.source(), "memory");

    // None of these changes a page.
    let nonce = editor.get(&format!("{AJAX}?action=rest-nonce")).await.text().to_owned();
    let rest =
        |target: &str, title: &str| fleet.a.post(target).header("x-wp-nonce", &nonce).json(&json!({ "title": title }));
    let list = editor.get("/wp-admin/edit.php").await.text().to_owned();
    let beat = [("action", "heartbeat"), ("_nonce", between(&list, r#"heartbeatSettings = {"nonce":""#, "\""))];
    assert!(editor.submit(AJAX, &beat).await.text().contains("server_time"));
    for autosaves in ["/wp-json/wp/v2/posts/1/autosaves", "/index.php?rest_route=%2Fwp%2Fv2%2Fposts%2F1%2Fautosaves"] {
        assert_eq!(editor.send(rest(autosaves, &format!("A draft for {autosaves}"))).await.status, 200);
    }
    let forged = editor.cookies().replace(USER, "Nobody");
    for target in ["/contact/", "/index.php", "/wp-admin/post.php", AJAX] {
        fleet.a.post(target).header("cookie", &forged).await;
        // PHP reads this as an array, on which WordPress fails.
        fleet.a.post(target).header("cookie", forged.replace('=', "[]=")).await;
        fleet.a.post(target).header("authorization", "Basic bm9ib2R5Om5vdGhpbmc=").await;
    }
    for page in PAGES {
        assert_eq!(fleet.b.get(page).await.source(), "memory", "{page}");
    }

    // The block editor, Quick Edit, and a program with an application password.
    assert_eq!(editor.send(rest("/wp-json/wp/v2/posts/1", "Second title")).await.status, 200);
    assert_retitled(&fleet, "Hello world!", "Second title").await;
    let quick_edit = [
        ("action", "inline-save"),
        ("_inline_edit", between(&list, r#"name="_inline_edit" value=""#, "\"")),
        ("post_ID", "1"),
        ("post_type", "post"),
        ("screen", "edit-post"),
        ("post_view", "list"),
        ("comment_status", "open"),
        ("_status", "publish"),
        ("post_title", "Third title"),
    ];
    assert_eq!(editor.submit(AJAX, &quick_edit).await.status, 200);
    assert_retitled(&fleet, "Second title", "Third title").await;
    let credentials = format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{application_password}")));
    let by_program = fleet.b.post("/wp-json/wp/v2/posts/1").header("authorization", credentials);
    assert_eq!(by_program.json(&json!({ "title": "Fourth title" })).await.status, 200);
    assert_retitled(&fleet, "Third title", "Fourth title").await;

    // A commenter's name is filled into the form, for that commenter alone.
    let mut commenter = Visitor::new(&fleet.b.client);
    let comment = [
        ("comment_post_ID", "1"),
        ("author", "Ann Commenter"),
        ("email", "ann@levee.test"),
        ("comment", "Well said."),
        ("wp-comment-cookies-consent", "yes"),
    ];
    assert_eq!(commenter.submit("/wp-comments-post.php", &comment).await.status, 302);
    assert!(commenter.get(POST).await.text().contains("Ann Commenter"));
    assert!(!fleet.shows(POST, "Ann Commenter").await);

    let trash = between(&list, "post.php?post=1&amp;action=trash", "\"").replace("&amp;", "&");
    assert_eq!(editor.get(&format!("/wp-admin/post.php?post=1&action=trash{trash}")).await.status, 302);
    for page in PAGES {
        assert!(!fleet.shows(page, "Fourth title").await, "{page}");
    }
    assert_eq!((fleet.a.get(POST).await.status, fleet.b.get(POST).await.status), (404, 404));
}
