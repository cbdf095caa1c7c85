//! Runs scripts on a cluster in which a node is down.
//!
//! The redis crate answers `NOSCRIPT` with a `SCRIPT LOAD` to every node, and fails if one is missing: exactly the state
//! after a failover. So the source is noted as it passes, and sent by `EVAL` to the one node that needs it.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::RwLock;
use redis::{Arg, Cmd, Script};

/// By hash. Scripts are constants of the program, which bounds this.
static SOURCES: LazyLock<RwLock<HashMap<Vec<u8>, String>>> = LazyLock::new(RwLock::default);

fn words(command: &Cmd) -> impl Iterator<Item = &[u8]> {
    command.args_iter().filter_map(|word| if let Arg::Simple(word) = word { Some(word) } else { None })
}

/// If this is a `SCRIPT LOAD`, notes the source and gives the hash that Redis would.
pub fn note(command: &Cmd) -> Option<Vec<u8>> {
    let mut words = words(command);
    if words.next()? != b"SCRIPT" || words.next()? != b"LOAD" {
        return None;
    }
    let source = str::from_utf8(words.next()?).ok()?;
    let hash = Script::new(source).get_hash().as_bytes().to_vec();
    SOURCES.write().insert(hash.clone(), source.to_owned());
    Some(hash)
}

/// The `EVAL` for an `EVALSHA` whose source is known.
pub fn with_source(command: &Cmd) -> Option<Cmd> {
    let mut words = words(command).skip(1);
    let mut eval = redis::cmd("EVAL");
    eval.arg(SOURCES.read().get(words.next()?)?);
    for word in words {
        eval.arg(word);
    }
    Some(eval)
}
