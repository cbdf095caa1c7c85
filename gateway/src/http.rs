//! http

pub mod body;
pub mod cache_status;
pub mod client;
pub mod compress;
pub mod conditions;
pub mod fields;
pub mod fixed;
pub mod head;
pub mod pages;
pub mod pem;
pub mod prepared;
pub mod request;
pub mod response;
pub mod sealed;
