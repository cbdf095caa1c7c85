//! The response to bytes that cannot be read as a request.

use std::time::Instant;

use super::connection::Connection;
use crate::app::downstream::peer::Peer;
use crate::app::http::Response;
use crate::app::http::pages::Problem;
use crate::app::proxy::{ConfigSnapshot, Pipeline};

/// Sends the problem and closes the connection, so it always returns `None`.
pub(super) async fn send(
    snapshot: &ConfigSnapshot,
    mut connection: Connection,
    peer: Peer,
    problem: Problem,
) -> Option<()> {
    let pipeline = Pipeline::unrouted(snapshot, peer.request("-", "-", "-", &[]), Instant::now());
    let response = Response::refusal(problem);
    pipeline.write_head(&response, &mut connection.out);
    pipeline.record(&response, response.prepared.body.len() as u64, None);
    connection.send(&response.prepared.body, true, pipeline.client_config()).await
}
