use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::gateway::Gateway;
use crate::app::server::admin;
pub use crate::app::server::admin::check_exposure;

pub async fn serve(listener: TcpListener, gateway: Arc<Gateway>, stop: CancellationToken) {
    admin::serve(listener, gateway.node.clone(), gateway.config().current().first_port(), stop).await;
}
