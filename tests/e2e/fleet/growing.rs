//! A fill that is being read as it grows, and a purge through another node.

use levee_tests::Barrier;
use levee_tests::redis::TestRedis;

use super::site::{Site, assert_all_serve, purge_url};
use crate::proxy::site::read_first;
use crate::site::{head, send_each};

#[tokio::test]
async fn nobody_joins_a_growing_fill_after_another_node_has_purged_it() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let site = Site::with(move |request, page| match request.nth {
        1 => page.header("Content-Length", "2").body_held("v", &held, "1"),
        _ => page,
    })
    .await;
    let redis = TestRedis::plain().await;
    let [filling, other] = site.strict_gateways(&redis).await;
    let leader = read_first(filling.get("/a"), "v").await;

    site.write();
    purge_url(&other, "/a").await;
    let mut late = send_each(&filling, [head("GET", "/a", "")]).await;
    barrier.open();

    assert_eq!(leader.text().await.unwrap(), "1");
    assert_eq!(late[0].read(false).await.unwrap().text(), "v2");
    assert_all_serve([&filling, &other], "/a", "v2").await;
}
