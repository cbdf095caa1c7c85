//! `config/mediawiki.toml`, in front of the real MediaWiki with the settings that the manual gives.

use levee_tests::php::{PASSWORD, USER, mediawiki};
use levee_tests::{Cpu, HOST, eventually};
use serde_json::Value;

use super::visitor::{Visitor, between};
use super::{Fleet, Nodes};

const TITLE: &str = "Café au lait";
const API: &str = "/api.php?format=json";

async fn token(editor: &mut Visitor, kind: &str) -> String {
    let tokens = editor.get(&format!("{API}&action=query&meta=tokens&type={kind}")).await.json();
    tokens["query"]["tokens"][format!("{kind}token")].as_str().unwrap().into()
}

/// Changes the page, and waits for MediaWiki to purge it, which it does just after its response.
async fn change(fleet: &Fleet, editor: &mut Visitor, page: &str, form: &[(&str, &str)]) {
    let line = format!("purge of URL \"http://{HOST}{page}\"");
    let purges = || fleet.a.process.logs().matches(&line).count();
    let (before, token) = (purges(), token(editor, "csrf").await);
    let changed = editor.submit(API, &[form, &[("title", TITLE), ("token", &token)]].concat()).await.json();
    assert_eq!(changed["error"], Value::Null);
    eventually("MediaWiki purges the page", async || purges() > before).await;
}

#[tokio::test]
async fn readers_get_hits_and_an_edit_or_a_deletion_reaches_both_nodes() {
    Cpu::Core.reserve().await;
    let nodes = Nodes::new(include_str!("../../../config/mediawiki.toml")).await;
    let settings = between(include_str!("../../../docs/mediawiki.md"), "```php\n", "```");
    let settings =
        settings.replace("wiki.example", HOST).replace("127.0.0.1:8080", &nodes.builders[0].address.to_string());
    let site = mediawiki(&settings).await;
    let fleet = nodes.start(&site.url()).await;
    let mut editor = Visitor::new(&fleet.a.client);
    let login_token = token(&mut editor, "login").await;
    let form = [("action", "login"), ("lgname", USER), ("lgpassword", PASSWORD), ("lgtoken", &login_token)];
    assert_eq!(editor.submit(API, &form).await.json()["login"]["result"], "Success");
    let info = editor.get(&format!("{API}&action=query&prop=info&inprop=url&titles=Caf%C3%A9_au_lait")).await;
    let page = between(info.text(), &format!(r#""fullurl":"http://{HOST}"#), "\"");

    change(&fleet, &mut editor, page, &[("action", "edit"), ("text", "The first text.")]).await;
    // The editor comes first, when there is no entry yet, and again when there is one.
    for _ in 0..2 {
        assert!(editor.get(page).await.text().contains("Special:UserLogout"));
        eventually("the page is cached", async || fleet.b.get(page).await.source() == "memory").await;
        let anonymous = fleet.cached(page).await;
        assert!(anonymous.contains("The first text.") && !anonymous.contains("Special:UserLogout"));
    }

    change(&fleet, &mut editor, page, &[("action", "edit"), ("text", "The second text.")]).await;
    assert!(!fleet.shows(page, "The first text.").await && fleet.shows(page, "The second text.").await);

    change(&fleet, &mut editor, page, &[("action", "delete"), ("reason", "Gone.")]).await;
    assert_eq!((fleet.b.get(page).await.status, fleet.a.get(page).await.status), (404, 404));
}
