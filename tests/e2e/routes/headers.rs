//! Variables in header values, and headers that are added instead of replaced.

use levee_tests::{MockResponse, ReceivedRequest};

use crate::site::{every_way, route};

#[tokio::test]
async fn variables_have_each_requests_own_values_on_a_hit_too() {
    let keys = r#"request_headers = { X-Real-IP = '{client_ip}', X-Trace = '{scheme}://{host} {request_id}' }
        response_headers = { X-Id = '{request_id}', X-You = '{"ip":"{client_ip}","a":{other}}' }"#;
    let page = |request: &ReceivedRequest| {
        MockResponse::cacheable("").header("X-Id", "stored").header("Vary", &request.path()[1..])
    };
    every_way(async |way| {
        let config = format!("trusted_proxies = ['127.0.0.1']\n{}", route("/{*rest}", keys));
        let (origin, gateway) = way.config(&config, page).await;
        let get = |target, client| gateway.get(target).header("x-forwarded-for", client).header("x-real-ip", "forged");

        let (miss, hit) = (get("/accept", "10.0.0.1").await, get("/accept", "10.0.0.2").await);

        let (sent, id) = (origin.last(), miss.header("x-id").unwrap());
        assert!(sent.headers.get_all("x-real-ip").iter().eq(["10.0.0.1"]));
        assert_eq!(sent.header("x-trace").unwrap(), format!("{}://levee.test {id}", way.scheme()));
        assert_eq!((hit.source(), hit.header("x-you")), ("memory", Some(r#"{"ip":"10.0.0.2","a":{other}}"#)));
        assert!(hit.headers.get_all("x-id").iter().map(|other| other.len() == 32 && other != id).eq([true]));
        assert_eq!(get("/x-real-ip", "10.0.0.1").await.cache_parameter("detail"), Some("vary"));
    })
    .await;
}

#[tokio::test]
async fn a_plus_adds_a_line_and_a_replaced_vary_still_names_the_coding() {
    let page = |_: &ReceivedRequest| {
        let page = MockResponse::cacheable("a".repeat(2000)).header("Content-Type", "text/html");
        page.header("Set-Cookie", "a=1").header("Vary", "Accept")
    };
    let config = route("/add", "response_headers = { '+Set-Cookie' = 'b=2' }\nrequest_headers = { '+X-A' = '2' }")
        + &route("/replace", "compress = true\nresponse_headers = { Vary = 'Origin' }");
    every_way(async |way| {
        let (origin, gateway) = way.config(&config, page).await;

        assert!(gateway.get("/add").header("x-a", "1").await.headers.get_all("set-cookie").iter().eq(["a=1", "b=2"]));
        assert!(origin.last().headers.get_all("x-a").iter().eq(["1", "2"]));
        assert!(gateway.get("/add").await.headers.get_all("set-cookie").iter().eq(["b=2"]));
        for _ in 0..2 {
            let response = gateway.get("/replace").header("accept-encoding", "br").await;
            assert!(response.headers.get_all("vary").iter().eq(["Origin", "Accept-Encoding"]), "{response:?}");
        }
    })
    .await;
}
