//! A running Redis.
