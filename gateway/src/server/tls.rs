//! Puts a configuration's certificates to use, in two steps so that a failed reload changes nothing.

use std::sync::Arc;

use anyhow::anyhow;

use super::acme::{Acme, Prepared};
use super::config::{Config, certificates};
use crate::app::downstream::Workers;
use crate::app::proxy::Node;

pub(super) struct Tls {
    for_listeners: Option<rustls::ServerConfig>,
    acme: Option<Prepared>,
}

impl Tls {
    pub(super) fn read(config: &Config, acme: &Acme, node: &Arc<Node>) -> anyhow::Result<Self> {
        let for_listeners = config.tls.as_ref().map(|tls| tls.server_config(acme.certificate.clone())).transpose();
        Ok(Self {
            for_listeners: for_listeners.map_err(|cause| anyhow!("tls.certificates: {cause}"))?,
            acme: config.acme.as_ref().map(|wanted| acme.prepare(wanted, node)).transpose()?,
        })
    }

    pub(super) fn apply(self, config: &Config, acme: &mut Acme, workers: &Workers, node: &Node) {
        self.for_listeners.into_iter().for_each(|tls| workers.use_tls(tls));
        acme.apply(self.acme, node);
        let files = certificates::all(config).into_iter().map(|(key, _, validity)| (key, validity)).collect();
        node.observer().certificates.lock().files = files;
    }
}
