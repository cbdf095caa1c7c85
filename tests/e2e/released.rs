//! The current programs open what a release stored. `tests/fixtures/README.md` describes the data.
//!
//! These tests state a promise to existing installations: when one fails, change the program and not the test.

mod backend;
mod config;
mod gateway;
mod site;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use levee_tests::command;
use levee_tests::redis::TestRedis;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/4e90a68").join(name)
}

fn read_fixture(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap_or_else(|error| panic!("cannot read the fixture {name}: {error}"))
}

/// Runs a fixture's Redis commands.
fn load_redis(redis: &TestRedis, name: &str) {
    let commands = File::open(fixture(name)).unwrap();
    let loaded = command("redis-cli").args(["-u", &redis.url(), "--pipe"]).stdin(commands).output().unwrap();
    assert!(loaded.status.success(), "Redis refuses {name}: {}", String::from_utf8_lossy(&loaded.stderr));
}

/// The `[redis]` table, with a timeout that suits a busy machine.
fn redis_table(redis: &TestRedis) -> String {
    format!("{}timeout = \"10s\"\n", redis.toml())
}
