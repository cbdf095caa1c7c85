//! A fragment is a request like any other: it stays on the page's host, and passes its route's rules.

use levee_tests::{MockResponse, Origin, ReceivedRequest};

use super::{fragment, include, page_around, public};
use crate::site::{Way, every_way, route};

fn site(request: &ReceivedRequest) -> MockResponse {
    page_around(request).unwrap_or_else(|| fragment(request))
}

#[tokio::test]
async fn only_the_pages_own_host_is_included() {
    let other = Origin::start(fragment).await;
    let sources = [other.url() + "/a", "//other.test/a".into(), "http://levee.test@other.test/a".into()];
    let handler =
        move |request: &ReceivedRequest| public(include(&sources[request.path()[1..].parse::<usize>().unwrap()]));
    let (origin, gateway) = Way::HitLane.route("esi = true", handler).await;

    for target in ["/0", "/1", "/2"] {
        let response = gateway.get(target).await;
        assert!(response.status == 502 && response.text().contains("own host"), "{response:?}");
    }
    assert_eq!((origin.total(), other.total()), (3, 0));
}

#[tokio::test]
async fn an_http_include_on_an_https_site_takes_the_https_route() {
    let config =
        route("/{*rest}", "esi = true\nscheme = 'https'") + "[[routes]]\nredirect.to = 'https://{host}{target}'";
    let handler = |request: &ReceivedRequest| match request.path() {
        "/" => public(include("http://levee.test/a")),
        _ => fragment(request),
    };
    let (origin, gateway) = Way::Http2.config(&config, handler).await;

    assert_eq!(gateway.get("/").await.text(), "a:v1");
    assert_eq!(origin.last().header("x-forwarded-proto"), Some("https"));
}

#[tokio::test]
async fn a_cached_fragment_reaches_only_the_addresses_that_its_route_allows() {
    every_way(async |way| {
        let config = route("/{*rest}", "esi = true") + &route("/office", "allow = ['127.0.0.1']");
        let (_origin, gateway) = way.config(&config, site).await;
        let outsider = gateway.client.separate_from(Some([127, 0, 0, 2].into()));

        for target in ["/page/office", "/page/%6Fffice", "/page//levee.test//office"] {
            let inside = gateway.get(target).await;
            assert!(inside.text().ends_with("ffice:v1]"), "{inside:?}");
            assert_eq!(inside.header("cache-control"), Some("private, no-cache"));
            let outside = outsider.get(target).await;
            assert_eq!(
                (outside.status, outside.text()),
                (502, "The page cannot be assembled: a fragment was answered with 403.\n")
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_fragment_is_charged_to_its_own_limits_but_not_twice_to_the_pages() {
    let limits = "[limits.site]\nrate = '5/1h'\n[limits.search]\nrate = '1/1h'\n";
    let config = route("/{*rest}", "esi = true\nlimits = ['site']") + &route("/search", "limits = ['site', 'search']");
    let (_origin, gateway) = Way::HitLane.config(&(config + limits), site).await;

    let mut statuses = Vec::new();
    for target in ["/page/search", "/page/search", "/page/a", "/page/a", "/page/a", "/page/a"] {
        statuses.push(gateway.get(target).await.status);
    }

    assert_eq!(statuses, [200, 502, 200, 200, 200, 429]);
}

#[tokio::test]
async fn a_fragment_may_be_a_file_or_a_fixed_response_and_is_refused_by_its_guard() {
    let ids = Origin::start(|_| MockResponse::ok("1\n")).await;
    let config = format!(
        "{}{}[[routes]]\npath = '/fixed'\nrespond.body = 'fixed'\n[[routes]]\npath = '/footer.html'\nroot = 'html'\n\
         [guards.items]\nsource = '{}'\n",
        route("/{*rest}", "esi = true"),
        route("/item/{id}", "guard = 'items'"),
        ids.url()
    );
    let origin = Origin::start(site).await;
    let gateway = Way::HitLane.builder(&config, &origin).file("html/footer.html", "footer").start().await;

    for (src, page) in [("fixed", "[fixed]"), ("footer.html", "[footer]"), ("item/1", "[item/1:v1]")] {
        assert_eq!(gateway.get(&format!("/page/{src}")).await.text(), page);
    }
    assert_eq!((gateway.get("/page/item/2").await.status, origin.count("/item/2")), (502, 0));
}
