//! Every certificate of Levee's own that a configuration names.

use std::path::PathBuf;

use super::Config;
use crate::app::http::pem::{self, Validity};

/// Each has its key in the configuration, and its file. One that cannot be read has already failed validation.
pub(crate) fn all(config: &Config) -> Vec<(String, &PathBuf, Validity)> {
    let of_listener = config.tls.iter().flat_map(|tls| &tls.certificates).enumerate();
    let of_listener = of_listener.map(|(index, files)| (format!("tls.certificates.{index}"), &files.certificate));
    let for_upstreams = config.upstreams.iter().filter_map(|(name, upstream)| {
        Some((format!("upstreams.{name}.tls.certificate"), upstream.base.tls.certificate.as_ref()?))
    });
    let for_redis =
        config.redis.iter().filter_map(|redis| Some(("redis.cert_file".into(), redis.base.cert_file.as_ref()?)));
    let files = of_listener.chain(for_upstreams).chain(for_redis);
    files.filter_map(|(key, file)| Some((key, file, Validity::of(pem::certificates(file).ok()?.first()?)?))).collect()
}
