//! Lua scripts, called by their hash.
//!
//! `redis::Script` answers `NOSCRIPT` with `SCRIPT LOAD`, which on a cluster goes to every node and fails if one of them
//! is frozen. This sends `EVAL` instead, which loads the script on the one node that runs it.

use redis::{Cmd, FromRedisValue, RedisResult, ToRedisArgs};

use super::Redis;

pub struct Script {
    source: String,
    hash: String,
}

/// A script with its keys and arguments.
pub struct ScriptInvocation<'a> {
    script: &'a Script,
    keys: Vec<Vec<u8>>,
    args: Vec<Vec<u8>>,
}

impl Script {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), hash: redis::Script::new(source).get_hash().to_owned() }
    }

    /// Starts a call with its first key, by which a cluster routes it.
    pub fn key(&self, key: impl ToRedisArgs) -> ScriptInvocation<'_> {
        ScriptInvocation { script: self, keys: key.to_redis_args(), args: Vec::new() }
    }
}

impl ScriptInvocation<'_> {
    pub fn key(&mut self, key: impl ToRedisArgs) -> &mut Self {
        key.write_redis_args(&mut self.keys);
        self
    }

    pub fn arg(&mut self, arg: impl ToRedisArgs) -> &mut Self {
        arg.write_redis_args(&mut self.args);
        self
    }

    pub async fn invoke_async<T: FromRedisValue>(&self, redis: &mut Redis) -> RedisResult<T> {
        match self.command("EVALSHA", &self.script.hash).query_async(redis).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                self.command("EVAL", &self.script.source).query_async(redis).await
            }
            reply => reply,
        }
    }

    fn command(&self, name: &str, script: &str) -> Cmd {
        let values = || self.keys.iter().chain(&self.args);
        let size = name.len() + script.len() + 8 + values().map(Vec::len).sum::<usize>();
        let mut command = Cmd::with_capacity(3 + values().count(), size);
        command.arg(name).arg(script).arg(self.keys.len()).arg(&self.keys).arg(&self.args);
        command
    }
}
