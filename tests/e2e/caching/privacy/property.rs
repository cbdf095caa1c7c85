//! Promise 4 as a property: one client's response reaches another only where "Who may get an entry" in
//! docs/caching.md says that it may.

mod case;
mod rules;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use levee_tests::redis::TestRedis;
use levee_tests::{Barrier, Client, Gateway, MockResponse, Origin, ReceivedRequest, Response};
use parking_lot::Mutex;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::case::{Case, ROUTES, Timing, case};
use crate::site::{Handler, every_way, route, send_each};

const CASES: usize = 1200;

/// Answers `/ROUTE/N` as case `N` says, once its gate is open, and marks every part of the response with its owner.
fn origin(cases: Arc<[(Case, Barrier)]>) -> impl Handler {
    let logged_in = Mutex::new(HashMap::<usize, String>::new());
    move |request: &ReceivedRequest| {
        let (case, barrier) = &cases[request.path().rsplit('/').next().unwrap().parse::<usize>().unwrap()];
        let client = request.header("x-client").unwrap();
        if request.header("authorization").is_some_and(|value| value.starts_with("NTLM")) {
            logged_in.lock().insert(request.connection, client.to_owned());
        }
        let owner = logged_in.lock().get(&request.connection).map_or(client, String::as_str).to_owned();
        // The validator is the same for everybody, so a careless revalidation would confirm another client's page.
        let is_confirmed = case.has_validator && request.header("if-modified-since").is_some();
        let page = MockResponse::status(case.status).header("X-Owner", &owner);
        let response = match case.timing {
            _ if is_confirmed => MockResponse::status(304).after(barrier),
            Timing::DuringBody => page.body_held("page of ", barrier, owner.clone()),
            _ => page.body(format!("page of {owner}")).after(barrier),
        };
        let headers = case.response_headers(&owner).into_iter().filter(|(name, _)| !(is_confirmed && *name == "Vary"));
        headers.fold(response, |response, (name, value)| response.header(name, value))
    }
}

struct Fleet {
    origin: Origin,
    nodes: [Gateway; 2],
    /// Alice's connections to the first node.
    alice: Client,
}

impl Fleet {
    /// Alice asks, and then Bob. Returns what Bob gets.
    async fn run(&self, number: usize, case: &Case, barrier: &Barrier) -> Response {
        let target = format!("/{}/{number}", case.route.name);
        let alice = case.alice.request(&self.alice, &target, "alice").spawn();
        if matches!(case.timing, Timing::DuringFetch | Timing::DuringBody) {
            self.origin.wait_for(&target, 1).await;
            if case.timing == Timing::DuringBody {
                // Long enough for the gateway to start sharing the body. The rules are the same if it has not.
                tokio::time::sleep(Duration::from_millis(150)).await;
            }
            let mut bob = send_each(&self.nodes[0], [case.bob.head(&target, "bob")]).await;
            barrier.open();
            alice.await;
            return bob[0].read(case.bob.method == "HEAD").await.unwrap();
        }
        barrier.open();
        alice.await;
        if case.timing == Timing::AfterRevalidation {
            case.alice.request(&self.alice, &target, "alice").append_header("cache-control", "no-cache").await;
        }
        let node = &self.nodes[usize::from(case.timing == Timing::OnAnotherNode)];
        case.bob.request(&node.client, &target, "bob").await
    }
}

#[tokio::test]
async fn a_response_reaches_another_client_only_where_the_manual_allows() {
    every_way(async |way| {
        let (mut runner, strategy) =
            (TestRunner::new(Config { rng_seed: RngSeed::Fixed(4), ..Config::default() }), case());
        let cases: Arc<[_]> =
            (0..CASES).map(|_| (strategy.new_tree(&mut runner).unwrap().current(), Barrier::new())).collect();
        let (origin, redis) = (Origin::start(origin(cases.clone())).await, TestRedis::plain().await);
        let routes = ROUTES.map(|one| route(&format!("/{}/{{n}}", one.name), one.keys)).concat();
        let start = || way.builder(&format!("{routes}{}timeout = '10s'\n", redis.toml()), &origin).start();
        let nodes = [start().await, start().await];
        let fleet = Fleet { alice: nodes[0].client.separate(), origin, nodes };

        let runs = cases
            .iter()
            .enumerate()
            .map(async |(number, (case, barrier))| (case, fleet.run(number, case, barrier).await));
        let results: Vec<_> = futures::stream::iter(runs).buffer_unordered(16).collect().await;

        let (mut leaks, mut shared) = (Vec::new(), Vec::new());
        for (case, bob) in results {
            let is_alices =
                |name: &str| bob.headers.get_all(name).iter().any(|value| value.to_str().unwrap().contains("alice"));
            if is_alices("set-cookie") || is_alices("x-secret") {
                leaks.push(format!("Bob got a header that was for Alice alone: {case:?}"));
            }
            if is_alices("x-owner") || bob.text().contains("alice") {
                shared.push(case.timing);
                if let Err(rule) = rules::may_share(case) {
                    leaks.push(format!("Bob got Alice's page despite {rule}: {case:?}"));
                }
            }
        }
        assert!(leaks.is_empty(), "{} leaks:\n{}", leaks.len(), leaks.join("\n"));
        for timing in Timing::ALL {
            let count = shared.iter().filter(|shared| **shared == timing).count();
            assert!(count >= 20, "only {count} pages were shared {timing:?}, which tests too little");
        }
    })
    .await;
}
