//! Buyers, and a storm of them.
