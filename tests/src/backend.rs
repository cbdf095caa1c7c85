//! A running backend.
