//! Listeners, upstreams, signals and the admin API.
