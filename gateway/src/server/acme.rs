//! `[acme]`: gets and renews one certificate for the whole fleet (RFC 8555).
//!
//! Every node runs the `keeper`. Through Redis they agree on the newest certificate, and on who places the next order
//! with the `authority`. Each also keeps the certificate in its own `storage`.

mod authority;
mod config;
mod http_client;
mod issued;
mod keeper;
mod renewal;
mod storage;

use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use levee_shared::supervise;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::authority::Authority;
pub(crate) use self::config::AcmeConfig;
use self::keeper::{Keeper, Parts};
use self::storage::Storage;
use crate::app::cache::SecretStore;
use crate::app::downstream::tls::Certificates;
use crate::app::proxy::Node;

#[derive(Default)]
pub(super) struct Acme {
    /// What the TLS listeners serve.
    pub certificate: Arc<ArcSwapOption<Certificates>>,
    running: Option<(Arc<Parts>, AbortOnDropHandle<()>)>,
}

/// All that can fail about a new `[acme]`, done before anything changes.
pub(super) struct Prepared(Parts);

impl Acme {
    pub(super) fn prepare(&self, config: &AcmeConfig, node: &Arc<Node>) -> anyhow::Result<Prepared> {
        let fleet = node.redis().map(|redis| {
            let secret = config.secret(node.token()).context("acme.secret is needed with Redis")?;
            anyhow::Ok(SecretStore::new(redis.clone(), &secret))
        });
        Ok(Prepared(Parts {
            config: config.clone(),
            storage: Storage::open(config)?,
            authority: Authority::new(config).context("acme.ca_file")?,
            fleet: fleet.transpose()?,
            node: node.clone(),
            served: self.certificate.clone(),
            retry: Notify::new(),
        }))
    }

    /// Once this returns, a certificate on disk is being served. After a reload, a failed order is tried again at once.
    pub(super) fn apply(&mut self, prepared: Option<Prepared>, node: &Node) {
        match (prepared, &self.running) {
            (Some(Prepared(new)), Some((old, _))) if new.config == old.config => {
                old.authority.connect_like(&new.authority);
                old.retry.notify_one();
            }
            (Some(Prepared(parts)), old) => {
                old.iter().for_each(|_| parts.retry.notify_one());
                let parts = Arc::new(parts);
                // The keeper that replaces one after a panic starts from the disk too.
                let (mut first, shared) = (Some(Keeper::new(parts.clone())), parts.clone());
                let keeping =
                    supervise("ACME", move || first.take().unwrap_or_else(|| Keeper::new(shared.clone())).run());
                self.running = Some((parts, AbortOnDropHandle::new(tokio::spawn(keeping))));
            }
            (None, _) => {
                self.running = None;
                self.certificate.store(None);
                node.observer().certificates.lock().acme = None;
            }
        }
    }
}
