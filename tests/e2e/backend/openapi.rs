//! `/openapi.json`, and the manual's account of the routes and the tables.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use levee_tests::database::Engine;

use super::Site;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn text_under(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| if path.is_dir() { text_under(&path) } else { fs::read_to_string(path).unwrap_or_default() })
        .collect()
}

#[tokio::test]
async fn every_route_is_described_and_answers() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().demo().start().await;
    let (document, source) = (backend.get("/openapi.json").await, text_under(&Path::new(ROOT).join("backend/src")));
    for undescribed in [".route(", ".route_service(", ".nest(", ".nest_service("] {
        assert!(!source.contains(undescribed), "a route that is mounted by {undescribed} is not described");
    }
    let (api, manual, mut count) = (document.json(), text_under(&Path::new(ROOT).join("docs")), 0);
    for (path, item) in api["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let target = path.split('/').map(|part| match part {
                "{file}" => "main.js",
                _ if part.starts_with('{') => "1",
                _ => part,
            });
            let response = backend.client.request(&method.to_uppercase(), &Vec::from_iter(target).join("/")).await;
            let is_protected = operation.get("security").is_some();
            assert!(
                !matches!(response.status, 404 | 405) && is_protected == (response.status == 401),
                "{method} {path}: {response:?}"
            );
            let named = format!("{} {}", method.to_uppercase(), path.replace("{file}", ""));
            assert!(manual.contains(&named), "the manual lacks {named}");
            count += 1;
        }
    }
    let lines = source.lines();
    assert_eq!(count, lines.filter(|line| line.starts_with("#[utoipa::path(")).count());
    let references = document.text().split("#/components/schemas/").skip(1).filter_map(|rest| rest.split('"').next());
    for name in BTreeSet::from_iter(references) {
        assert!(api["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
}

#[tokio::test]
async fn the_manual_has_every_table_and_each_column_of_levee_s_own() {
    let site = Site::start(Engine::Sqlite).await;
    let (_backend, manual) =
        (site.backend().start().await, fs::read_to_string(format!("{ROOT}/docs/tables.md")).unwrap());
    let tables = site.database.texts("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB '[tl]*'").await;
    assert!(tables.len() > 15);
    for table in tables {
        let row = manual
            .lines()
            .find(|line| line.starts_with(&format!("| `{table}`")))
            .unwrap_or_else(|| panic!("no {table}"));
        for column in site.database.texts(&format!("SELECT name FROM pragma_table_info('{table}')")).await {
            assert!(table.starts_with("tb_") || row.contains(&format!("`{column}`")), "no {table}.{column}");
        }
    }
}
