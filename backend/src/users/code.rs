//! Generates, delivers and verifies one-time login codes.

use std::{sync::LazyLock, time::Duration};

use levee_shared::{Redis, Script};
use serde::Serialize;
use serde_json::json;

use super::{LoginConfig, phone::Phone};
use crate::error::{Error, Refusal, Result};

const BAD_CODE: Refusal = Refusal::new("bad_code", "That code is wrong or has expired.", "验证码错误");
const TOO_SOON: Refusal =
    Refusal::new("too_soon", "A code was just sent. Wait a minute for another.", "验证码已发送，请一分钟后再试");
const OTHER_COUNTRY: Refusal =
    Refusal::new("country_not_served", "Codes are not sent to this country.", "暂不支持该国家或地区的号码");

const LIFETIME_SECONDS: u32 = 120;
const COOLDOWN_SECONDS: u32 = 60;
const MAX_WRONG_TRIES: u32 = 5;
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(5);
const SMS: &str = "sending SMS";

static STORE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("store_code.lua")));
static REDEEM: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("redeem_code.lua")));

enum Delivery {
    Webhook { client: reqwest::Client, url: String, token: Option<String> },
    Log,
    Disabled,
}

/// Tells the storefront that the code was written to the log, and not sent to the phone.
#[derive(Serialize)]
pub(super) struct LogDelivery {
    delivery: &'static str,
}

pub(super) struct Codes {
    redis: Redis,
    key_prefix: String,
    delivery: Delivery,
    country_codes: Vec<u16>,
}

/// A phone's keys in Redis. `code` has the name that hmdp uses. The other two have that whole name as their hash tag,
/// which puts all three in one Cluster slot.
struct Keys {
    code: String,
    tries: String,
    cooldown: String,
}

impl Codes {
    pub(super) fn new(redis: Redis, config: &LoginConfig) -> anyhow::Result<Self> {
        let delivery = match &config.sms_webhook {
            Some(url) => {
                let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
                let token = std::env::var("LEVEE_SMS_TOKEN").ok();
                Delivery::Webhook { client: client.timeout(WEBHOOK_TIMEOUT).build()?, url: url.clone(), token }
            }
            None if config.log_codes => Delivery::Log,
            None => {
                tracing::warn!("neither login.sms_webhook nor login.log_codes is set, so no login code can be sent");
                Delivery::Disabled
            }
        };
        Ok(Self {
            key_prefix: format!("{}code:", config.key_prefix(&redis)),
            redis,
            delivery,
            country_codes: config.country_codes.clone(),
        })
    }

    /// Stores and delivers a new code, unless the cooldown or `check_quota` refuses. If delivery fails, the code is
    /// deleted.
    pub(super) async fn send(
        &self,
        phone: &Phone,
        check_quota: impl Future<Output = Result<()>>,
    ) -> Result<Option<LogDelivery>> {
        if !self.country_codes.is_empty() && !self.country_codes.iter().any(|&code| phone.has_country_code(code)) {
            return Err(OTHER_COUNTRY.into());
        }
        let (keys, redis) = (self.keys(phone), &mut self.redis.clone());
        if redis::cmd("EXISTS").arg(&keys.cooldown).query_async(redis).await? {
            return Err(TOO_SOON.into());
        }
        check_quota.await?;

        let code = format!("{:06}", rand::random_range(0..1_000_000));
        let mut store = STORE.key(&keys.code);
        store.key(&keys.tries).key(&keys.cooldown).arg(&code).arg(LIFETIME_SECONDS).arg(COOLDOWN_SECONDS);
        if !store.arg(rand::random::<u64>()).invoke_async::<bool>(redis).await? {
            return Err(TOO_SOON.into());
        }
        let delivered = self.deliver(phone, &code).await;
        if delivered.is_err() {
            redis::cmd("DEL").arg(&keys.code).arg(&keys.cooldown).exec_async(redis).await?;
        }
        delivered
    }

    pub(super) async fn redeem(&self, phone: &Phone, guess: &str) -> Result<()> {
        let keys = self.keys(phone);
        let mut redeem = REDEEM.key(&keys.code);
        redeem.key(&keys.tries).arg(guess.trim()).arg(MAX_WRONG_TRIES).arg(LIFETIME_SECONDS);
        if redeem.invoke_async(&mut self.redis.clone()).await? { Ok(()) } else { Err(BAD_CODE.into()) }
    }

    async fn deliver(&self, phone: &Phone, code: &str) -> Result<Option<LogDelivery>> {
        match &self.delivery {
            Delivery::Webhook { client, url, token } => {
                let mut request = client.post(url).json(&json!({ "phone": phone.as_str(), "code": code }));
                if let Some(token) = token {
                    request = request.bearer_auth(token);
                }
                // Keep the URL out of the error, since it may contain an API key.
                let failed = |error: reqwest::Error| format!("{:#}", anyhow::Error::new(error.without_url()));
                match request.send().await.map_err(|error| Error::unavailable(SMS, failed(error)))?.status() {
                    status if status.is_success() => Ok(None),
                    status => Err(Error::unavailable(SMS, format!("the webhook answered {status}"))),
                }
            }
            Delivery::Log => {
                tracing::info!("login code for {phone} is {code}");
                Ok(Some(LogDelivery { delivery: "log" }))
            }
            Delivery::Disabled => Err(Error::unavailable(SMS, "set login.sms_webhook")),
        }
    }

    fn keys(&self, phone: &Phone) -> Keys {
        let code = format!("{}{phone}", self.key_prefix);
        let same_slot = |name| self.redis.key(&format!("login:{name}:{{{code}}}"));
        Keys { tries: same_slot("tries"), cooldown: same_slot("pause"), code }
    }
}
