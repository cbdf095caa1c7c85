//! Responses that are ready to send.

mod fixed;

pub use fixed::Fixed;
