//! Upstreams: the servers behind the gateway.
