//! A program written against release 0.1 still gets the same results.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use levee_shared::{Group, Networks, PurgeLog, Record};

use crate::cache::directives::Directives;
use crate::cache::policy::{self, Credentials, Receipt};
use crate::cache::{Cache, Lookup, Stored, format, groups};
use crate::config::Config;
use crate::gateway::{Gateway, PurgeFailure};
use crate::guard::Guards;
use crate::observe::{Observer, Source};
use crate::reply::pages::NOT_FOUND;
use crate::reply::{Head, Reply};
use crate::request::Request;
use crate::route::{Parts, Pattern, Route, RouteConfig, Routed};

fn route(toml: &str) -> Arc<Route> {
    let config: RouteConfig = toml::from_str(toml).unwrap();
    let parts = Parts {
        upstreams: &BTreeMap::new(),
        limits: &BTreeMap::new(),
        touches: &[],
        guards: &Guards::new(None),
        observer: &Observer::new(),
        trusted_proxies: &Networks::default(),
    };
    Arc::new(Route::new(&config, &Pattern::parse(&config.path).unwrap(), &parts).unwrap())
}

#[test]
fn the_policy_gives_its_terms_under_their_released_names() {
    let head = Head::new(200, &[("Cache-Control", "max-age=60, stale-while-revalidate=7, stale-if-error=9")]);
    let receipt =
        Receipt { credentials: Credentials::default(), delay: Duration::ZERO, at: SystemTime::now(), jitter: 0.0 };
    let terms = policy::decide(&head, &RouteConfig::default(), || receipt).unwrap().terms;
    let spans = [terms.lifetime, terms.while_revalidating, terms.if_error, terms.if_unreachable, terms.kept];
    assert_eq!(spans.map(|span| span.as_secs()), [60, 7, 9, 9, 69]);
    assert_eq!(terms.open_to, Credentials { cookie: true, authorization: false });
    assert!(Directives::of(&Head::new(200, &[("Cache-Control", "proxy-revalidate")])).must_revalidate);
}

#[test]
fn an_entry_can_be_decoded_served_and_encoded_again() {
    let (now, ttl) = (Instant::now(), Duration::from_secs(60));
    let current = crate::app::cache::Stored::Entry(crate::app::cache::Entry::example(b"body".to_vec(), "a", now));
    let bytes = crate::app::cache::format::encode(&current, ttl, now).unwrap();

    let stored = format::decode(&bytes, Some(ttl), now).unwrap();
    assert_eq!(format::encode(&stored, ttl, now).unwrap(), bytes);
    let Stored::Entry(entry) = stored else { panic!("it is an entry") };
    let answer = entry.hit(&Request::plain("http", "shop.test", "/"), Source::Redis, now);
    assert_eq!(&answer.reply.body[answer.span("GET")], b"body");
}

#[tokio::test]
async fn a_released_route_works_with_the_cache() {
    let route = route("repeat_refusals = true\ndrop_query = ['utm_*']");
    assert_eq!(route.keyed("/buy?utm_source=a&id=1"), "/buy?id=1");
    let request = Request { method: "POST", ..Request::plain("http", "shop.test", "/buy?id=1") };
    let routed = Routed { request, route: &route, path: "/buy".into(), began: Instant::now() };
    let log = PurgeLog::in_memory(drop);
    let cache = Cache::new(log.clone(), None, 1 << 20, 1 << 20);
    assert!(Lookup::new(&cache, &routed).is_err(), "a POST does not use the cache");

    let head = Head::new(409, &[("Levee-Repeat", "30"), ("Cache-Groups", "sale")]);
    assert!(groups::of_entry(&routed, &head).unwrap().contains(&groups::of_url(&route, "shop.test", request.target)));
    let mut answer = super::answer::Answer::of(crate::app::http::Response::refusal(NOT_FOUND));
    answer.reply = Reply::new(&head, "sold out".into()).into();
    cache.keep_repeat(&routed, cache.attempt().repeat(&routed, &head).unwrap(), &mut answer).await.unwrap();
    assert_eq!(cache.repeated(&routed).unwrap().status(), 409);
    log.purge(&Record { groups: vec![Group::named("sale")], added: Vec::new() }).await.unwrap();
    assert!(cache.repeated(&routed).is_none());
}

#[tokio::test]
async fn a_gateway_starts_reloads_and_purges() {
    let config = Config::for_upstream("http://127.0.0.1:1").unwrap();
    let gateway = Gateway::start(config.clone(), None).await.unwrap();
    gateway.reload(Config { threads: Some(3), ..config }).await.unwrap();
    assert_eq!(gateway.config().threads, Some(3));
    assert!(gateway.is_ready());
    gateway.purge(&["http://shop.test/".into()], &[], false).await.unwrap();
    assert!(matches!(gateway.add_ids("none", &["1".into()]).await, Err(PurgeFailure::UnknownGuard(_))));
}
