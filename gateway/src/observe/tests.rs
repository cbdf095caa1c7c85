use std::net::{IpAddr, Ipv4Addr};
use std::thread;

use httparse::Header;
use proptest::prelude::*;

use super::config::AccessFormat::{self, Combined, Json, Text};
use super::line::Line;
use super::mask::Masked;
use super::*;
use crate::app::http::Source;

fn get<'a>(target: &'a str, headers: &'a [Header<'a>]) -> Request<'a> {
    let peer = IpAddr::V4(Ipv4Addr::LOCALHOST);
    Request { method: "GET", scheme: "http", host: "shop.test", target, headers, peer, client: peer }
}

fn outcome(source: Source) -> RequestOutcome<'static> {
    RequestOutcome {
        source,
        status: 200,
        bytes: 10,
        elapsed: Duration::from_micros(30),
        protocol: "HTTP/1.1",
        trace: None,
        reason: None,
    }
}

fn line(request: &Request<'_>, format: AccessFormat) -> String {
    let mut out = Vec::new();
    Line::new("/{*rest}", request, &outcome(Source::Memory)).write(&mut out, format).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn more_threads_than_shards_lose_no_count() {
    let observer = Observer::new();
    thread::scope(|scope| {
        for source in Source::ALL {
            let (observer, route) = (&observer, observer.route("/"));
            scope.spawn(move || (0..20_000).for_each(|_| observer.finished(&route, &get("/", &[]), outcome(source))));
        }
    });
    let counts = observer.route("/").counts();
    assert_eq!(Source::ALL.map(|source| counts.of(source)), [20_000; 11]);
    assert_eq!((counts.classes[1], counts.latency.buckets[2], counts.bytes), (220_000, 220_000, 2_200_000));
}

#[test]
fn a_few_hundred_samples_estimate_the_share_of_a_key_in_a_cycle() {
    let (observer, mut hot, mut all) = (Observer::new(), 0, 0);
    let route = observer.route("/");
    for _ in 0..20 {
        for target in ["/hot", "/a", "/b", "/c"].iter().cycle().take(20_000) {
            observer.finished(&route, &get(target, &[]), outcome(Source::Memory));
        }
        let samples = observer.take_samples();
        assert!(samples.len() < 700, "{} samples", samples.len());
        hot += samples
            .iter()
            .filter(|sample| sample.key == "http://shop.test/hot")
            .map(|sample| sample.weight)
            .sum::<u64>();
        all += samples.iter().map(|sample| sample.weight).sum::<u64>();
    }
    assert!((380_000..420_000).contains(&all), "{all} of 400,000");
    assert!((75_000..125_000).contains(&hot), "{hot} of 100,000");
}

#[test]
fn quantiles_are_interpolated_within_a_bucket() {
    let mut histogram = Histogram::default();
    assert_eq!(histogram.quantile(0.5), None);
    (0..98).for_each(|_| histogram.observe(Duration::from_micros(70)));
    (0..2).for_each(|_| histogram.observe(Duration::from_secs(100)));
    assert_eq!(histogram.quantile(0.49), Some(75e-6));
    assert_eq!(histogram.quantile(0.99), Some(30.0));
}

#[test]
fn secrets_in_a_query_are_masked_and_the_rest_is_kept() {
    let masked = Masked("/a?&keyword=tea&access_token=1&API%5FKey=2&author=me&X-Amz-Signature=3&code").to_string();
    assert_eq!(masked, "/a?&keyword=tea&access_token=***&API%5FKey=***&author=me&X-Amz-Signature=***&code");
    let ordinary = "/?zipcode=1&design=2&monkey=3&billing_zip_code=4&countryCode=5";
    assert_eq!(Masked(ordinary).to_string(), ordinary);
    assert_eq!(Masked("/?resetkey=1&code=2&zip_key=3").to_string(), "/?resetkey=***&code=***&zip_key=***");
}

#[test]
fn no_credential_reaches_the_access_log() {
    let headers = [
        Header { name: "Authorization", value: b"Bearer hunter2" },
        Header { name: "Cookie", value: b"session=hunter2" },
        Header { name: "Referer", value: b"http://shop.test/reset?token=hunter2" },
    ];
    for format in [Text, Json, Combined] {
        let line = line(&get("/login?password=hunter2", &headers), format);
        assert!(line.contains("/login?password=***") && !line.contains("hunter2"), "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_a_client_sends_stays_on_one_line(target in "/[\\x00-\\x3e\\\\é]{0,40}", agent: Vec<u8>) {
        let headers = [Header { name: "user-agent", value: &agent }];
        let text = line(&get(&target, &headers), Text);
        prop_assert!(!text.strip_suffix('\n').unwrap().contains(char::is_control));
        let combined = line(&get(&target, &headers), Combined);
        prop_assert!(!combined.strip_suffix('\n').unwrap().contains(char::is_control) && combined.matches('"').count() == 10);
        let json = line(&get(&target, &headers), Json);
        prop_assert_eq!(json.matches('\n').count(), 1);
        prop_assert_eq!(&serde_json::from_str::<serde_json::Value>(&json).unwrap()["uri"], &target);
    }
}
