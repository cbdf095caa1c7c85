//! Keeps logins alive while their requests are answered from the cache.
