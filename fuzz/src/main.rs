//! libFuzzer's way in. `fuzz/run` builds it, and names the parser in `PARSER`.
#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<levee_fuzz::Check> = LazyLock::new(|| {
    let wanted = std::env::var("PARSER").unwrap_or_default();
    let found = levee_fuzz::PARSERS.into_iter().find(|(name, _)| *name == wanted);
    found.expect("PARSER names one of the folders in fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    CHECK(input);
});
