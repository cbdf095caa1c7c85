//! The configurations that people will copy are valid.

use std::fs;
use std::path::{Path, PathBuf};

use levee_tests::{Certificate, GatewayBuilder};
use toml::{Table, Value, toml};

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|e| e == extension)).collect()
}

/// The first configuration under a heading of a page.
pub fn recipe(page: &str, heading: &str) -> String {
    let (_, section) = page.split_once(heading).expect("the page has that heading");
    section.split("```toml\n").nth(1).unwrap().split("```").next().unwrap().into()
}

/// A backend's configuration says so in its file's name or, in a page, in its first comment.
fn is_for_the_backend(label: &str) -> bool {
    label.lines().next().is_some_and(|line| line.contains("backend") && line.contains(".toml"))
}

/// Completes an excerpt: it may leave out its routes, and the upstreams, guards or limits that they name.
fn complete(config: &mut Table) {
    config.entry("routes").or_insert(vec![toml! { respond = { status = 404 } }].into());
    let placeholders = [
        ("upstream", "upstreams", toml! { servers = ["127.0.0.1:8081"] }),
        ("guard", "guards", toml! { source = "http://127.0.0.1:8081/ids" }),
        ("limits", "limits", toml! { rate = "1/s" }),
    ];
    for (key, table, placeholder) in placeholders {
        let named = config["routes"].as_array().unwrap().iter().filter_map(|route| route.get(key));
        let names = named.flat_map(|value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]));
        let tables: Table = names.map(|name| (name.as_str().unwrap().to_owned(), placeholder.clone().into())).collect();
        config.entry(table).or_insert(tables.into());
    }
}

/// Points the keys that name a file or a folder at ones that exist.
fn relocate(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(relocate),
        Value::Table(table) => {
            let has_certificate = table.contains_key("certificate");
            for (key, value) in table {
                match (key.as_str(), value.is_str()) {
                    ("basic", true) => *value = "users".into(),
                    ("file", true) => *value = "access.log".into(),
                    ("env", true) => *value = "PATH".into(),
                    ("certificate" | "ca", true) => *value = "certificate.pem".into(),
                    ("key", true) if has_certificate => *value = "key.pem".into(),
                    ("root", true) => *value = ".".into(),
                    ("fallback", true) => *value = "levee.toml".into(),
                    ("error_pages", _) => {
                        value.as_table_mut().unwrap().iter_mut().for_each(|(_, page)| *page = "levee.toml".into());
                    }
                    _ => relocate(value),
                }
            }
        }
        _ => {}
    }
}

async fn check(config: Table) -> Result<(), String> {
    let mut config = Value::Table(config);
    relocate(&mut config);
    let certificate = Certificate::new(&["levee.test"]);
    let builder = GatewayBuilder::config(&toml::to_string(&config).unwrap()).token("0123456789abcdef0123456789abcdef");
    let builder = builder.file("users", "").file("sites/empty.toml", "");
    let checked = builder.file("certificate.pem", certificate.pem).file("key.pem", certificate.key_pem).check().await;
    if checked.code == Some(0) && checked.stderr.is_empty() { Ok(()) } else { Err(checked.stderr) }
}

#[tokio::test]
async fn levee_check_accepts_every_configuration_that_ships() {
    let shipped = files("config", "toml");
    let shipped: Vec<_> =
        shipped.iter().filter(|path| !is_for_the_backend(path.file_name().unwrap().to_str().unwrap())).collect();
    assert!(shipped.iter().any(|path| path.ends_with("config/levee.toml")));

    for path in shipped {
        let config = fs::read_to_string(path).unwrap().parse().unwrap();
        check(config).await.unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    }
}

#[tokio::test]
async fn levee_check_accepts_every_configuration_in_the_docs() {
    let (mut checked, mut failures) = (0, String::new());
    for page in [files(".", "md"), files("docs", "md")].concat() {
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for block in blocks.filter(|block| !is_for_the_backend(block)) {
            let mut config = block.parse().unwrap_or_else(|error| panic!("{}: {error}", page.display()));
            complete(&mut config);
            if let Err(cause) = check(config).await {
                failures += &format!("\n{}: {cause}{block}", page.display());
            }
            checked += 1;
        }
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(checked > 10, "only {checked} configurations were found");
}
