use std::sync::Arc;

use arc_swap::ArcSwap;
use levee_shared::{AdminToken, PurgeLog, Redis};

use super::config::Config;
pub use crate::app::cache::MemoryStatus;
use crate::app::observe::Observer;
pub use crate::app::proxy::{Explanation, PurgeRequestError as PurgeFailure};
use crate::app::proxy::{Node, Purge, Question};
use crate::app::route::guard::Guards;
use crate::app::upstream::Upstream;

/// A [`Node`], and the whole configuration, of which a node keeps only a part.
pub struct Gateway {
    pub(super) node: Arc<Node>,
    config: ArcSwap<Config>,
}

impl Gateway {
    pub async fn start(config: Config, token: Option<AdminToken>) -> anyhow::Result<Arc<Self>> {
        let node = Node::start(config.current().proxy_config(), token).await?;
        Ok(Arc::new(Self { node, config: ArcSwap::from_pointee(config) }))
    }

    pub async fn reload(&self, config: Config) -> anyhow::Result<()> {
        self.node.reload(config.current().proxy_config()).await?;
        let previous = self.config();
        self.config.store(Arc::new(Config {
            memory: previous.memory.clone(),
            redis: previous.redis.clone(),
            ..config
        }));
        Ok(())
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    pub fn is_ready(&self) -> bool {
        self.node.is_ready()
    }

    pub fn drain(&self) {
        self.node.drain();
    }

    pub fn is_draining(&self) -> bool {
        self.node.is_draining()
    }

    pub fn in_flight(&self) -> usize {
        self.node.in_flight()
    }

    pub async fn stop(&self) {
        self.node.stop().await;
    }

    pub async fn purge(&self, urls: &[String], groups: &[String], all: bool) -> Result<(), PurgeFailure> {
        let purge = Purge { urls: urls.to_vec(), groups: groups.to_vec(), all, ..Purge::default() };
        self.node.purge(&purge, [127, 0, 0, 1].into(), "Rust interface").await
    }

    pub async fn add_ids(&self, name: &str, ids: &[String]) -> Result<(), PurgeFailure> {
        self.node.add_ids(name, ids).await
    }

    pub async fn explain(&self, url: &str) -> Result<Explanation, String> {
        Ok(self.node.explain(&Question { url: url.into(), ..Question::default() }).await?.base)
    }

    pub fn upstreams(&self) -> Vec<Arc<Upstream>> {
        self.node.upstreams()
    }

    pub fn memory(&self) -> MemoryStatus {
        self.node.memory()
    }

    pub fn log(&self) -> &PurgeLog {
        self.node.log()
    }

    pub fn redis(&self) -> Option<&Redis> {
        self.node.redis()
    }

    pub fn guards(&self) -> &Arc<Guards> {
        self.node.guards()
    }

    pub fn observer(&self) -> &Observer {
        self.node.observer()
    }

    pub fn token(&self) -> Option<&AdminToken> {
        self.node.token()
    }
}
