//! Runs the Lua scripts that act on a sale for one buyer: buying, and issuing a captcha.
//!
//! They share the prelude `prelude.lua`, which reads the sale and limits the buyer's attempts, and one form of reply.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use levee_shared::{Redis, Script, ScriptInvocation};

use super::refusal_cache::{self, RefusalCache};
use crate::{
    db::Id,
    error::{Error, Result, TOO_MANY},
    sale::{
        config::SaleConfig,
        keys::Keys,
        loader::SaleLoader,
        refusal::{ALREADY_BOUGHT, CAPTCHA_REQUIRED, ENDED, NOT_STARTED, SOLD_OUT, TimedRefusal},
    },
};

/// How long "not found" and "ended" are cached. It is short because an edit in SQL can change them without a purge.
const NOT_ON_SALE_TTL: Duration = Duration::from_secs(1);
/// How many times one request runs its script, if a rebuild keeps closing the sale.
const MAX_TRIES: usize = 3;

/// Puts the prelude in front of a script's source.
pub(crate) fn buyer_script(source: &str) -> Script {
    Script::new(&[include_str!("prelude.lua"), source].concat())
}

pub(crate) struct ScriptRunner {
    redis: Redis,
    max_attempts: u32,
    attempt_window: Duration,
    refusals: Arc<RefusalCache>,
    loader: Arc<SaleLoader>,
}

impl ScriptRunner {
    pub(crate) fn new(redis: Redis, config: &SaleConfig, refusals: Arc<RefusalCache>, loader: Arc<SaleLoader>) -> Self {
        Self { redis, max_attempts: config.attempts, attempt_window: config.attempt_window, refusals, loader }
    }

    /// Starts a call of a [`buyer_script`] with the prelude's keys and arguments. The caller appends the script's own.
    pub(crate) fn prepare<'a>(&self, script: &'a Script, voucher: Id, buyer: Id) -> (ScriptInvocation<'a>, Keys) {
        let keys = Keys::new(&self.redis, voucher);
        let mut call = script.key(&keys.sale);
        call.key(keys.of_buyer("attempts", buyer));
        call.arg(self.max_attempts).arg(self.attempt_window.as_millis() as u64);
        (call, keys)
    }

    /// Runs the call, and offers a refusal to the cache. If the sale is not open in Redis, loads it and tries again.
    pub(crate) async fn run(
        &self,
        call: &ScriptInvocation<'_>,
        voucher: Id,
        buyer: Id,
    ) -> Result<Result<(), TimedRefusal>> {
        for _ in 0..MAX_TRIES {
            let (position, started) = (self.refusals.position(), Instant::now());
            let (status, millis): (String, i64) = call.invoke_async(&mut self.redis.clone()).await?;
            let ttl = Duration::from_millis(millis.try_into().unwrap_or_default());
            let (refusal, ttl) = match status.as_str() {
                "accepted" => return Ok(Ok(())),
                "sold_out" => (SOLD_OUT, ttl.min(refusal_cache::MAX_TTL)),
                "already_bought" => (ALREADY_BOUGHT, ttl),
                "too_many" => (TOO_MANY, ttl),
                "not_started" => (NOT_STARTED, ttl),
                "captcha_required" => (CAPTCHA_REQUIRED, ttl),
                "ended" => (ENDED, NOT_ON_SALE_TTL),
                // "closed": the sale is missing from Redis, or is being rebuilt.
                _ => match self.loader.load_coalesced(voucher).await {
                    Ok(()) => continue,
                    Err(Error::Refused(refusal)) => (refusal, NOT_ON_SALE_TTL),
                    Err(error) => return Err(error),
                },
            };
            let refused = TimedRefusal { refusal, expires: started + ttl };
            self.refusals.insert(voucher, buyer, refused, position).await;
            return Ok(Err(refused));
        }
        Err(Error::unavailable("the sale", format!("sale {voucher} is closed again and again")))
    }
}
