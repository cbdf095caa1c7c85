//! `config/magento.toml`, in front of a mock of Magento 2.

use levee_tests::{MockResponse, Origin, ReceivedRequest};

use super::{Fleet, Nodes};
use crate::site::version;

/// The session `trade` belongs to a customer group with its own prices, which `X-Magento-Vary=g2` stands for.
fn magento(request: &ReceivedRequest) -> MockResponse {
    let cookies = request.header("cookie").unwrap_or_default();
    let is_trade = cookies.contains("PHPSESSID=trade");
    let html = |body: String| MockResponse::ok(body).header("Content-Type", "text/html; charset=UTF-8");
    let public =
        |body, tags| html(body).cache_control("max-age=86400, public, s-maxage=86400").header("X-Magento-Tags", tags);
    let products = Vec::from_iter((1..4000).map(|id| format!("cat_p_{id}"))).join(",");
    let menu = r#"<esi:include src="http://levee.test/page_cache/block/esi/blocks/%5B%22menu%22%5D/" />"#;
    let response = match request.path() {
        "/bags.html" => public(
            format!("{menu} {} prices {}", if is_trade { "trade" } else { "retail" }, version(request)),
            products,
        ),
        "/about" => public(format!("about {}", version(request)), "cms_p_1".into()),
        "/static/app.css" => MockResponse::cacheable("css"),
        "/wishlist/" => html(cookies.into()).cache_control("no-store, no-cache, must-revalidate, max-age=0"),
        path if path.starts_with("/page_cache/") => public(format!("menu {},", version(request)), "cat_c_2".into()),
        // As if an extension had wrongly made the customer's pages public.
        _ => public(cookies.into(), String::new()),
    };
    if is_trade { response.header("Set-Cookie", "X-Magento-Vary=g2; path=/") } else { response }
}

async fn purge(fleet: &Fleet, pattern: &str) {
    let request = fleet.a.request("PURGE", "/").header("host", "127.0.0.1").header("x-magento-tags-pattern", pattern);
    assert_eq!(request.await.status, 200);
}

#[tokio::test]
async fn pages_are_shared_within_a_customer_group_and_purged_by_tag() {
    let origin = Origin::start(magento).await;
    let fleet = Nodes::new(include_str!("../../../config/magento.toml")).await.start(&origin.url()).await;
    let get = async |target: &str, cookies: &str| fleet.b.get(target).header("cookie", cookies).await;

    // The first page after logging in sets the cookie, and must not become the guests' page.
    let first = get("/bags.html", "PHPSESSID=trade").await;
    assert_eq!((first.text(), first.cache_parameter("detail")), ("menu v1, trade prices v1", Some("key_cookie")));
    assert_eq!(first.header("set-cookie"), Some("X-Magento-Vary=g2; path=/"));
    assert_eq!(fleet.cached("/bags.html").await, "menu v2, retail prices v2");
    for source in ["origin", "memory"] {
        let page = get("/bags.html", "PHPSESSID=trade; X-Magento-Vary=g2").await;
        assert_eq!((page.text(), page.source()), ("menu v3, trade prices v3", source));
    }
    for target in [
        "/customer/account/",
        "/checkout",
        "/checkout/cart/",
        "/wishlist/",
        "/graphql",
        "/graphql/",
        "/index.php/graphql",
    ] {
        for session in ["PHPSESSID=ann", "PHPSESSID=bob"] {
            assert_eq!(get(target, session).await.text(), session, "{target}");
        }
    }
    for target in ["/about", "/bags.html"] {
        let page = get(target, "").await;
        assert!(page.header("cache-control").unwrap().contains("no-store") && page.header("x-magento-tags").is_none());
    }
    fleet.cached("/static/app.css").await;
    assert_eq!(get("/static/app.css", "").await.header("cache-control"), Some("public, max-age=3600"));

    purge(&fleet, "((^|,)cat_c_2(,|$))").await;
    assert_eq!(fleet.cached("/bags.html").await, "menu v4, retail prices v2");
    purge(&fleet, "((^|,)cat_p_3999(,|$))|((^|,)cms_p_11(,|$))").await;
    assert_eq!(fleet.cached("/bags.html").await, "menu v4, retail prices v4");
    assert_eq!(fleet.cached("/about").await, "about v1");
    purge(&fleet, ".*").await;
    assert_eq!(fleet.cached("/about").await, "about v2");
}
