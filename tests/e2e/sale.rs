//! Flash sales.
