//! Values in Redis that only the nodes can read or forge: JSON, encrypted with ChaCha20-Poly1305.

use std::time::Duration;

use levee_shared::Redis;
use redis::RedisResult;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Clone)]
pub(crate) struct SecretStore {
    pub redis: Redis,
    key: [u8; 32],
}

impl SecretStore {
    pub(crate) fn new(redis: Redis, secret: &str) -> Self {
        Self { redis, key: blake3::derive_key("levee 2026-12 secrets in Redis", secret.as_bytes()) }
    }

    /// A short name for `text`, which differs between nodes whose secrets differ.
    pub(crate) fn name_for(&self, text: &str) -> String {
        let key = blake3::derive_key("levee 2026-12 names in Redis", &self.key);
        blake3::keyed_hash(&key, text.as_bytes()).to_hex()[..16].into()
    }

    /// `None` also for a value that was written with another secret, or tampered with.
    pub(crate) async fn get<T: DeserializeOwned>(&self, name: &str) -> RedisResult<Option<T>> {
        let sealed: Option<Vec<u8>> =
            redis::cmd("GET").arg(self.redis.key(name)).query_async(&mut self.redis.clone()).await?;
        Ok(sealed.and_then(|sealed| open(&self.key, name, sealed)))
    }

    pub(crate) async fn set(&self, name: &str, value: &impl Serialize, lifetime: Duration) -> RedisResult<()> {
        let sealed =
            seal(&self.key, name, value).ok_or_else(|| std::io::Error::other("a value cannot be encrypted"))?;
        let mut set = redis::cmd("SET");
        set.arg(self.redis.key(name)).arg(sealed).arg("PX").arg(lifetime.as_millis().max(1) as u64);
        set.query_async(&mut self.redis.clone()).await
    }
}

fn cipher(key: &[u8; 32]) -> Option<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, key).ok().map(LessSafeKey::new)
}

/// The ciphertext, and then its random nonce. It opens only under the same name.
fn seal(key: &[u8; 32], name: &str, value: &impl Serialize) -> Option<Vec<u8>> {
    let (nonce, mut sealed) = (rand::random::<[u8; NONCE_LEN]>(), serde_json::to_vec(value).ok()?);
    cipher(key)?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(name), &mut sealed).ok()?;
    sealed.extend(nonce);
    Some(sealed)
}

fn open<T: DeserializeOwned>(key: &[u8; 32], name: &str, mut sealed: Vec<u8>) -> Option<T> {
    let (text, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
    serde_json::from_slice(
        cipher(key)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), text).ok()?,
    )
    .ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_opens_only_unchanged_and_with_its_key_and_name(value: String, place: prop::sample::Index) {
            let open = |key, name, sealed: &[u8]| open::<String>(&[key; 32], name, sealed.to_vec());
            let mut sealed = seal(&[1; 32], "a", &value).unwrap();
            prop_assert_eq!([open(1, "a", &sealed), open(2, "a", &sealed), open(1, "b", &sealed)], [Some(value), None, None]);
            let place = place.index(sealed.len());
            sealed[place] ^= 1;
            prop_assert_eq!([open(1, "a", &sealed), open(1, "a", &sealed[..place])], [None, None]);
        }
    }
}
