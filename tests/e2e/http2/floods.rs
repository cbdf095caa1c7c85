//! One connection cannot exhaust the gateway or its origin with floods of frames.

use std::time::Duration;

use h2::Reason;
use levee_tests::{Barrier, Cpu, MockResponse, Origin};

use super::frames::{
    CONTINUATION, END_STREAM, FrameConnection, GOAWAY, HEADERS, PING, SETTINGS, WINDOW_UPDATE, cancellation, frame,
    header_block, request,
};
use super::site::{Site, Transport};

on_both_transports!(
    a_flood_of_resets_ends_the_connection,
    writes_that_are_reset_one_by_one_do_not_pile_up_at_the_origin,
    a_flood_of_continuations_ends_the_connection,
    a_client_that_never_reads_does_not_grow_memory,
);

/// The most requests that one connection may leave running at the origin, cancelled ones included.
const MAX_RUNNING: usize = 256;
const MIB: u64 = 1 << 20;

/// The origin never answers under `/held/`. No timeout ends a connection within a test.
async fn start() -> (Origin, Site) {
    let origin = Origin::start(|request| match request.path() {
        "/hit" => MockResponse::cacheable(vec![b'a'; 1024]),
        path if path.starts_with("/held/") => MockResponse::ok("").after(&Barrier::new()),
        _ => MockResponse::ok("served"),
    })
    .await;
    let timeouts = "[client]\nheader_timeout = '10m'\nidle_timeout = '10m'\nsend_timeout = '10m'";
    let site = Site::start(&format!("{timeouts}\n{}", origin.upstream())).await;
    (origin, site)
}

fn held_requests(origin: &Origin) -> usize {
    origin.total() - origin.count("/other")
}

async fn assert_others_are_served(site: &Site, transport: Transport) {
    assert_eq!(site.client(transport).await.get("/other").await.content.body, "served");
}

async fn assert_ended_for_excess(connection: &mut FrameConnection) {
    let payload = connection.read_until(GOAWAY).await.expect("the gateway sends GOAWAY");
    assert_eq!(Reason::from(u32::from_be_bytes(payload[4..8].try_into().unwrap())), Reason::ENHANCE_YOUR_CALM);
    assert_eq!(connection.read_until(HEADERS).await, None);
}

async fn a_flood_of_resets_ends_the_connection(transport: Transport) {
    let (origin, site) = start().await;
    let mut connection = FrameConnection::open(&site, transport).await;
    let pair = |nth| [request(nth, &header_block(transport, "GET", &format!("/held/{nth}"))), cancellation(nth)];
    connection.send(&(0..1000).flat_map(pair).flatten().collect::<Vec<u8>>()).await;

    assert_ended_for_excess(&mut connection).await;
    assert_others_are_served(&site, transport).await;
    assert!(held_requests(&origin) <= MAX_RUNNING, "the origin has {} requests", held_requests(&origin));
}

/// `h2` counts only the resets of streams that the gateway has not yet taken up, and a write goes on after its reset.
async fn writes_that_are_reset_one_by_one_do_not_pile_up_at_the_origin(transport: Transport) {
    let (origin, site) = start().await;
    let mut connection = FrameConnection::open(&site, transport).await;
    for nth in 0..2 * MAX_RUNNING as u32 {
        let write = request(nth, &header_block(transport, "DELETE", &format!("/held/{nth}")));
        connection.send(&[write, frame(PING, 0, 0, &[0; 8])].concat()).await;
        if connection.read_until(PING).await.is_none() {
            break;
        }
        connection.send(&cancellation(nth)).await;
    }

    origin.wait_for("/held/0", 1).await;
    assert_others_are_served(&site, transport).await;
    assert!(held_requests(&origin) <= MAX_RUNNING, "the origin has {} requests", held_requests(&origin));
}

async fn a_flood_of_continuations_ends_the_connection(transport: Transport) {
    let (origin, site) = start().await;
    let mut connection = FrameConnection::open(&site, transport).await;
    connection.send(&frame(HEADERS, END_STREAM, 1, &header_block(transport, "GET", "/held/0"))).await;
    assert_others_are_served(&site, transport).await;
    // They are empty, so no limit on the size of a head stops them.
    connection.send(&frame(CONTINUATION, 0, 1, &[]).repeat(5000)).await;

    assert_ended_for_excess(&mut connection).await;
    assert_others_are_served(&site, transport).await;
    assert_eq!(held_requests(&origin), 0);
}

/// Sends frames 50 at a time, until the gateway stops reading or hangs up, or has read 64 MiB.
async fn send_without_reading(connection: &mut FrameConnection, nth_frame: impl Fn(u32) -> Vec<u8>) {
    let (mut frames, mut sent) = ((0..).map(nth_frame), 0);
    while sent < 64 * MIB {
        let batch = frames.by_ref().take(50).collect::<Vec<_>>().concat();
        let Ok(Ok(())) = tokio::time::timeout(Duration::from_secs(1), connection.try_send(&batch)).await else { break };
        sent += batch.len() as u64;
    }
}

async fn a_client_that_never_reads_does_not_grow_memory(transport: Transport) {
    Cpu::Core.reserve().await;
    let (_origin, site) = start().await;
    assert_eq!(site.client(transport).await.get("/hit").await.head.status, 200);
    let before = site.gateway.process.resident_bytes();

    let hit = header_block(transport, "GET", "/hit");
    type NthFrame<'a> = &'a dyn Fn(u32) -> Vec<u8>;
    let floods: [(&str, NthFrame); 3] = [
        ("PING", &|_| frame(PING, 0, 0, &[0; 8])),
        ("SETTINGS", &|_| frame(SETTINGS, 0, 0, &[])),
        ("requests", &|nth| request(nth, &hit)),
    ];
    for (what, nth_frame) in floods {
        let mut connection = FrameConnection::open(&site, transport).await;
        // Opens the window, so that flow control is not what holds the responses back.
        connection.send(&frame(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes())).await;
        send_without_reading(&mut connection, nth_frame).await;

        let added = site.gateway.process.resident_bytes().saturating_sub(before);
        assert!(added < 24 * MIB, "a flood of {what} added {} MiB", added / MIB);
        assert_others_are_served(&site, transport).await;
    }
}
