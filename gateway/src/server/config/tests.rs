use super::Config;

#[test]
fn the_manual_names_every_key() {
    let read = |page| std::fs::read_to_string(format!("{}/../docs/{page}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let reference = ["configuration", "certificates", "authentication", "routing", "purging"].map(read).concat();
    let tables = "[admin] [log] [memory] [redis] [tls] [[tls.certificates]] [acme] [client] [process] [upstreams.a] \
        [upstreams.a.health_check] [upstreams.a.tls] [guards.a] [guards.a.refusal] [limits.a] [purge_requests] [[routes]]";
    let of_routes =
        ["redirect", "touch", "auth", "cors", "purge_host"].map(|name| format!("[[routes]]\n[routes.{name}]"));
    for table in tables.split(' ').chain(of_routes.iter().map(String::as_str)).chain([""]) {
        // The parser's own error for an unknown key lists the known ones.
        let error = toml::from_str::<Config>(&format!("{table}\nno_such_key = 1")).unwrap_err();
        let keys: Vec<_> = error.message().split('`').skip(3).step_by(2).collect();
        assert!(!keys.is_empty(), "{table}: {error}");
        for key in keys {
            let spellings = [format!("`{key}`"), format!(".{key}`"), format!("`{key}.")];
            assert!(spellings.iter().any(|spelling| reference.contains(spelling)), "{key} of {table} is not described");
        }
    }
}
