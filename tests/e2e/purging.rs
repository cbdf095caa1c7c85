//! Purges by prefix and by host, and those that applications send.

mod by_login;
mod prefixes;
mod requests;

use levee_tests::Gateway;

/// Those of the pages that were not cached. Afterwards all are. A page is a target, or a host followed by one.
async fn missing<'a>(gateway: &Gateway, pages: &[&'a str]) -> Vec<&'a str> {
    let mut missing = Vec::new();
    for page in pages {
        let (host, target) = page.split_at(page.find('/').unwrap());
        let request = gateway.get(target).header("host", if host.is_empty() { levee_tests::HOST } else { host });
        missing.extend((request.await.source() == "origin").then_some(*page));
    }
    missing
}
