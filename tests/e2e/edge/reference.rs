//! `docs/configuration.md` against the keys that the gateway takes.

use levee_tests::GatewayBuilder;

const REFERENCE: &str = include_str!("../../../docs/configuration.md");

#[tokio::test]
async fn the_reference_names_every_key() {
    let tables = "[admin] [log] [memory] [redis] [tls] [[tls.certificates]] [client] [process] [upstreams.a] \
        [upstreams.a.health_check] [upstreams.a.tls] [guards.a] [guards.a.refusal] [limits.a] [[routes]] \
        [[routes]]\n[routes.redirect] [[routes]]\n[routes.touch]";
    for table in tables.split(' ').chain([""]) {
        // The error for an unknown key lists the known ones.
        let check = GatewayBuilder::config(&format!("{table}\nno_such_key = 1")).check().await;
        let (_, expected) = check.stderr.split_once("expected").unwrap_or_else(|| panic!("{table}: {check:?}"));
        let keys: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        assert!(!keys.is_empty(), "{table}: {check:?}");
        for key in keys {
            let spellings = [format!("`{key}`"), format!(".{key}`"), format!("`{key}.")];
            assert!(spellings.iter().any(|spelling| REFERENCE.contains(spelling)), "{key} of {table} is not described");
        }
    }
}
