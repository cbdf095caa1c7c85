//! gRPC between a real client and a real server. The scenarios and their assertions are in `tests/grpc/client.js`.
//!
//! Each runs once in cleartext on both sides of the gateway, and once over TLS on both.

use std::path::Path;
use std::process::Command;

use levee_tests::{Cpu, HOST, Process, command, free_address, run};

use super::site::{AUTHORITY, ORIGIN_NAME, Site, Transport};

/// Makes a test on both transports of each scenario.
macro_rules! scenarios {
    ($($test:ident: $scenario:literal),+ $(,)?) => {$(
        async fn $test(transport: Transport) {
            run_scenario($scenario, transport).await;
        }

        on_both_transports!($test);
    )+};
}

scenarios!(
    a_unary_call_keeps_its_metadata: "unary",
    the_server_streams: "serverStreaming",
    the_client_streams: "clientStreaming",
    both_sides_stream_in_turns: "pingPong",
    an_error_keeps_its_message_and_trailing_metadata: "lateError",
    a_response_of_only_trailers_stays_one: "trailersOnly",
    a_cancellation_reaches_the_server: "cancellation",
    a_deadline_reaches_the_server_and_ends_the_call: "deadline",
    a_message_of_several_mebibytes_arrives_whole: "largeMessage",
    nothing_is_cached: "repeatedCall",
);

fn node(script: &str) -> Command {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(folder.join("../node_modules/@grpc/grpc-js").exists(), "gRPC is missing: run `npm ci`, or use ./dev test");
    let mut node = command("node");
    node.arg(folder.join("grpc").join(script));
    node
}

async fn run_scenario(scenario: &str, transport: Transport) {
    Cpu::HalfCore.reserve().await;
    let (mut server, mut client, address) = (node("server.js"), node("client.js"), free_address());
    server.arg(address.to_string());
    if transport == Transport::Tls {
        server.args(AUTHORITY.issue(ORIGIN_NAME));
    }
    let server = Process::spawn("the gRPC server", &mut server);
    server.wait_for_log("listening").await;
    // The route would cache and compress whatever it may.
    let site = Site::start(&format!("ttl = '1h'\ncompress = true\n{}", transport.upstream(address))).await;

    client.args([scenario, &site.address(transport).to_string(), HOST]);
    if transport == Transport::Tls {
        client.arg(AUTHORITY.pem());
    }
    let finished = run(client).await;
    assert_eq!((finished.code, finished.stdout.trim()), (Some(0), "passed"), "{}", finished.stderr);
}
