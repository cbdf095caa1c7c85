//! Hashes and checks passwords with Argon2id, away from the async threads. hmdp's MD5 hashes are read, never written.

use std::{num::NonZero, sync::Arc, thread, time::Duration};

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier, password_hash::SaltString};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use crate::error::{Error, Result};

const MAX_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Wrong,
    Right,
    /// Right, by an MD5 hash. This Argon2id hash should replace it.
    Outdated(String),
}

/// A hash takes a core and 19 MiB, so only half the cores may hash at once.
pub struct Passwords(Arc<Semaphore>);

impl Default for Passwords {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get).div_ceil(2))))
    }
}

impl Passwords {
    pub async fn hash(&self, password: String) -> Result<String> {
        self.run(move || hash(&password)).await
    }

    /// `stored` is empty for a user without a password, and for no user at all.
    pub async fn check(&self, password: String, stored: String) -> Result<Verdict> {
        self.run(move || check(&password, &stored)).await
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let turn = timeout(MAX_WAIT, self.0.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| Error::unavailable("checking passwords", "too many are waiting"))?;
        let in_turn = move || {
            let _turn = turn;
            work()
        };
        spawn_blocking(in_turn).await.map_err(Error::internal)?
    }
}

fn hash(password: &str) -> Result<String> {
    let salt = SaltString::encode_b64(&rand::random::<[u8; 16]>()).map_err(Error::internal)?;
    Ok(Argon2::default().hash_password(password.as_bytes(), &salt).map_err(Error::internal)?.to_string())
}

fn check(password: &str, stored: &str) -> Result<Verdict> {
    if let Ok(stored) = PasswordHash::new(stored) {
        let right = Argon2::default().verify_password(password.as_bytes(), &stored).is_ok();
        return Ok(if right { Verdict::Right } else { Verdict::Wrong });
    }
    // Hashed whatever the verdict, so that the time taken does not tell which phones have an account.
    let replacement = hash(password)?;
    let right = stored.split_once('@').is_some_and(|(salt, digest)| {
        let expected = hex::encode(Md5::new().chain_update(password).chain_update(salt).finalize());
        expected.as_bytes().ct_eq(digest.as_bytes()).into()
    });
    Ok(if right { Verdict::Outdated(replacement) } else { Verdict::Wrong })
}
