use super::*;

const NOW: &str = "Sun, 06 Nov 1994 08:00:00 GMT";
const IN_AN_HOUR: &str = "Sun, 06 Nov 1994 09:00:00 GMT";
const AN_HOUR_AGO: &str = "Sun, 06 Nov 1994 07:00:00 GMT";
const MINUTE: Duration = Duration::from_secs(60);
const ANONYMOUS: Credentials = Credentials { cookie: false, authorization: false };
const COOKIE: Credentials = Credentials { cookie: true, authorization: false };
const AUTHORIZED: Credentials = Credentials { cookie: false, authorization: true };

fn decision(
    policy: &CachePolicy,
    credentials: Credentials,
    status: u16,
    headers: &[(&str, &str)],
) -> Result<Storable, &'static str> {
    let context =
        FetchContext { credentials, delay: Duration::ZERO, at: httpdate::parse_http_date(NOW).unwrap(), jitter: 0.0 };
    decide(&ResponseHead::new(status, headers), policy, || context)
}

fn fresh_for(policy: &CachePolicy, credentials: Credentials, headers: &[(&str, &str)]) -> Result<u64, &'static str> {
    decision(policy, credentials, 200, headers)
        .map(|stored| stored.freshness.lifetime.saturating_sub(stored.age).as_secs())
}

#[test]
fn the_origins_headers_give_the_lifetime() {
    let cases: &[(&[(&str, &str)], _)] = &[
        (&[("Cache-Control", "MAX-AGE=\"60\"")], Ok(60)),
        (&[("Cache-Control", "max-age=60, s-maxage=5")], Ok(5)),
        (&[("Cache-Control", "max-age=60"), ("Cache-Control", "max-age=9")], Ok(9)),
        (&[("Cache-Control", "x=\"max-age=60, private\", max-age=7")], Ok(7)),
        (&[("Cache-Control", "max-age=60"), ("Age", "20, 0")], Ok(40)),
        (&[("Cache-Control", "max-age=60"), ("Age", "-20")], Ok(60)),
        (&[("Cache-Control", "max-age=3660"), ("Date", AN_HOUR_AGO)], Ok(60)),
        (&[("Cache-Control", "max-age=-1")], Err("expired")),
        (&[("Expires", IN_AN_HOUR)], Ok(3600)),
        (&[("Expires", "0")], Err("expired")),
        (&[("Last-Modified", AN_HOUR_AGO)], Ok(360)),
        (&[("ETag", "\"a\"")], Ok(0)),
        (&[], Err("no_lifetime")),
        (&[("Cache-Control", "no-store"), ("CDN-Cache-Control", "max-age=8")], Ok(8)),
        (&[("Levee-Cache-Control", "max-age=3"), ("CDN-Cache-Control", "max-age=8")], Ok(3)),
        (&[("Cache-Control", "max-age=4"), ("CDN-Cache-Control", "max-age =8")], Ok(4)),
        (&[("Expires", IN_AN_HOUR), ("CDN-Cache-Control", "public")], Err("no_lifetime")),
        (&[("Cache-Control", "max-age=60, private")], Err("private")),
        (&[("Cache-Control", "max-age=60"), ("Set-Cookie", "a=1")], Err("set_cookie")),
        (&[("Cache-Control", "max-age=60"), ("Vary", "a"), ("Vary", "*")], Err("vary")),
    ];
    for (headers, expected) in cases {
        assert_eq!(fresh_for(&CachePolicy::default(), ANONYMOUS, headers), *expected, "{headers:?}");
    }
}

#[test]
fn a_response_to_credentials_is_stored_only_if_the_origin_allows_it() {
    let with_ttl = &CachePolicy { ttl: Some(MINUTE), ..CachePolicy::default() };
    assert_eq!(fresh_for(with_ttl, ANONYMOUS, &[]), Ok(60));
    assert_eq!(fresh_for(with_ttl, COOKIE, &[]), Err("cookie"));
    assert_eq!(
        fresh_for(&CachePolicy::default(), COOKIE, &[("Cache-Control", "no-cache"), ("Last-Modified", NOW)]),
        Err("cookie")
    );
    assert_eq!(fresh_for(&CachePolicy::default(), COOKIE, &[("Cache-Control", "max-age=5")]), Ok(5));
    assert_eq!(fresh_for(&CachePolicy::default(), AUTHORIZED, &[("Cache-Control", "max-age=5")]), Err("authorization"));
    assert_eq!(fresh_for(&CachePolicy::default(), AUTHORIZED, &[("Cache-Control", "max-age=5, public")]), Ok(5));
}

#[test]
fn a_route_overrides_lifetimes_but_not_privacy() {
    let policy = &CachePolicy { ttl: Some(MINUTE), override_origin: true, ..CachePolicy::default() };
    assert_eq!(fresh_for(policy, ANONYMOUS, &[("Cache-Control", "no-cache, max-age=5"), ("Age", "9")]), Ok(60));
    assert_eq!(fresh_for(policy, ANONYMOUS, &[("Cache-Control", "private")]), Err("private"));
    assert_eq!(fresh_for(policy, ANONYMOUS, &[("Cache-Control", "no-store")]), Err("no_store"));
    assert_eq!(decision(policy, ANONYMOUS, 500, &[]).err(), Some("status"));
}

#[test]
fn must_revalidate_closes_every_stale_window() {
    let policy = CachePolicy {
        stale_if_error: Some(Duration::from_secs(9)),
        stale_if_unreachable: MINUTE,
        ..CachePolicy::default()
    };
    let windows = |directives| {
        let freshness = decision(&policy, ANONYMOUS, 200, &[("Cache-Control", directives)]).unwrap().freshness;
        [freshness.stale_while_revalidate, freshness.stale_if_error, freshness.stale_if_unreachable]
            .map(|window| window.as_secs())
    };
    assert_eq!(windows("max-age=5, stale-while-revalidate=7"), [7, 9, 9]);
    assert_eq!(windows("s-maxage=5, stale-while-revalidate=7"), [7, 0, 0]);
    assert_eq!(windows("max-age=5, stale-while-revalidate=7, must-revalidate"), [0, 0, 0]);
    assert_eq!(windows("max-age=5, stale-while-revalidate=7, proxy-revalidate"), [0, 0, 0]);
}
