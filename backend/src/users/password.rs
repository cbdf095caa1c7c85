//! Hashes and verifies passwords with Argon2id, on the blocking thread pool. hmdp's MD5 hashes are accepted, but never
//! written.

use std::{num::NonZero, sync::Arc, thread, time::Duration};

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier, password_hash::SaltString};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use crate::error::{Error, Result};

const MAX_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub(super) enum Verification {
    Invalid,
    Valid,
    /// The password matches an old MD5 hash, which should be replaced by this Argon2id hash.
    NeedsRehash(String),
}

/// Limits concurrent hashing to half the cores, since each hash occupies a core and 19 MiB.
pub(super) struct Passwords(Arc<Semaphore>);

impl Default for Passwords {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get).div_ceil(2))))
    }
}

impl Passwords {
    pub(super) async fn hash(&self, password: String) -> Result<String> {
        self.run(move || hash(&password)).await
    }

    /// Pass an empty `stored` if the user has no password or does not exist.
    pub(super) async fn check(&self, password: String, stored: String) -> Result<Verification> {
        self.run(move || check(&password, &stored)).await
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let permit = timeout(MAX_WAIT, self.0.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| Error::unavailable("checking passwords", "too many are waiting"))?;
        let with_permit = move || {
            let _permit = permit;
            work()
        };
        spawn_blocking(with_permit).await.map_err(Error::internal)?
    }
}

fn hash(password: &str) -> Result<String> {
    let salt = SaltString::encode_b64(&rand::random::<[u8; 16]>()).map_err(Error::internal)?;
    Ok(Argon2::default().hash_password(password.as_bytes(), &salt).map_err(Error::internal)?.to_string())
}

fn check(password: &str, stored: &str) -> Result<Verification> {
    if let Ok(stored) = PasswordHash::new(stored) {
        let matches = Argon2::default().verify_password(password.as_bytes(), &stored).is_ok();
        return Ok(if matches { Verification::Valid } else { Verification::Invalid });
    }
    // Always compute a hash, so that the response time does not reveal which phones have an account.
    let replacement = hash(password)?;
    let matches = stored.split_once('@').is_some_and(|(salt, digest)| {
        let expected = hex::encode(Md5::new().chain_update(password).chain_update(salt).finalize());
        expected.as_bytes().ct_eq(digest.as_bytes()).into()
    });
    Ok(if matches { Verification::NeedsRehash(replacement) } else { Verification::Invalid })
}
