//! Reading shops.

use futures::future::join_all;
use levee_tests::Cpu;
use levee_tests::database::Engine;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::{Site, ids};

on_both_databases!(
    a_shop_comes_with_the_headers_that_a_gateway_needs,
    lists_and_searches_come_in_pages,
    special_characters_in_a_search_or_a_name_are_literal,
    nearby_shops_come_nearest_first_within_five_kilometres,
    the_id_list_has_every_id_once,
);

async fn a_shop_comes_with_the_headers_that_a_gateway_needs(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().config("time_zone = 'Asia/Shanghai'").start().await;
    site.insert_shops([("茶 🍵".to_owned(), 3, 120.5, 30.25)]).await;
    site.database
        .execute("UPDATE tb_shop SET create_time = '2022-10-08 16:00:00', update_time = '2022-10-08 16:00:00'")
        .await;

    let shop = backend.get("/shop/1").header("authorization", "0".repeat(32)).await;
    let expected = json!({
        "id": 1, "name": "茶 🍵", "typeId": 3, "images": "", "address": "", "x": 120.5, "y": 30.25, "sold": 0,
        "comments": 0, "score": 0, "createTime": "2022-10-09T00:00:00", "updateTime": "2022-10-09T00:00:00",
    });
    assert_eq!(shop.json(), json!({ "success": true, "data": expected }));
    assert_eq!(shop.header("cache-control"), Some("no-cache"));
    assert_eq!(shop.header("cache-groups"), Some(r#""shop-1", "shops""#));
    let control = "public, max-age=300, stale-while-revalidate=60, stale-if-error=3600";
    assert_eq!(shop.header("levee-cache-control"), Some(control));

    let etag = shop.header("etag").unwrap();
    let again = backend.get("/shop/001").header("if-none-match", format!(r#""other", W/{etag}"#)).await;
    assert_eq!((again.status, again.text(), again.header("levee-cache-control")), (304, "", Some(control)));
    assert_eq!(backend.get("/shop/1").header("if-none-match", r#""other""#).await.status, 200);

    let absent = backend.get("/shop/2").await;
    assert_eq!(absent.text(), r#"{"success":false,"errorMsg":"店铺不存在","errorCode":"shop_not_found"}"#);
    assert_eq!((absent.status, absent.header("cache-groups")), (200, Some(r#""shop-2", "shops""#)));
}

async fn lists_and_searches_come_in_pages(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().start().await;
    site.insert_shops((1..=24).map(|id| (format!("Tea {id}"), 2 - id % 2, 120.0, 30.0))).await;
    site.database.execute("INSERT INTO tb_shop_type (name, sort) VALUES ('late', 9), ('early', 1)").await;
    let list = async |target| ids(backend.get(target).await.data());

    assert_eq!(list("/shop/of/type?typeId=1").await, [1, 3, 5, 7, 9]);
    assert_eq!(list("/shop/of/type?&typeId=1&current=3&sortBy=&x=&y=&other=1").await, [21, 23]);
    assert_eq!(list("/shop/of/type?typeId=1&current=4").await, [0; 0]);
    assert_eq!(list("/shop/of/name?name=tea+2").await, [2, 20, 21, 22, 23, 24]);
    assert_eq!(list("/shop/of/name?name=&current=2").await, Vec::from_iter(11..=20));
    let types = json!([{ "id": 2, "name": "early", "sort": 1 }, { "id": 1, "name": "late", "sort": 9 }]);
    assert_eq!(backend.get("/shop-type/list").await.data(), types);
}

async fn special_characters_in_a_search_or_a_name_are_literal(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().start().await;
    let names = ["<script>alert(1)</script>", "100% tea", "Otter's", "a_b", "wow!", r"back\slash"];
    for name in names {
        backend.create_shop(name).await;
    }
    for (search, name) in ["%3Cscript", "%25", "'", "_", "!", "%5C"].into_iter().zip(names) {
        let found = backend.get(&format!("/shop/of/name?name={search}")).await;
        assert_eq!(found.header("content-type"), Some("application/json"));
        assert_eq!((found.data()[0]["name"].as_str(), ids(found.data()).len()), (Some(name), 1), "{search}");
    }
}

fn haversine((x0, y0): (f64, f64), (x1, y1): (f64, f64)) -> f64 {
    let half = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
    let chord = half(y1 - y0) + y0.to_radians().cos() * y1.to_radians().cos() * half(x1 - x0);
    2.0 * 6_372_797.560_856 * chord.sqrt().asin()
}

async fn nearby_shops_come_nearest_first_within_five_kilometres(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().start().await;
    let mut random = StdRng::seed_from_u64(1);
    let mut first_id = 1;
    // Hangzhou, far north, and astride the date line.
    for (kind, centre) in (1..).zip([(120.15, 30.33), (18.95, 69.65), (179.99, -16.8)]) {
        let mut scatter = |spread: f64| {
            let mut offset = || random.random_range(-spread..spread);
            ((centre.0 + offset() + 540.0) % 360.0 - 180.0, centre.1 + offset())
        };
        let places: Vec<_> = (0..60).map(|nth| scatter([0.001, 0.01, 0.08][nth % 3])).collect();
        site.insert_shops(places.iter().map(|&(x, y)| ("shop".to_owned(), kind, x, y))).await;
        let mut expected: Vec<_> = (first_id..).zip(places.iter().map(|&place| haversine(centre, place))).collect();
        first_id += 60;
        expected.retain(|(_, metres)| *metres <= 5000.0);
        expected.sort_by(|a, b| a.1.total_cmp(&b.1));
        assert!((41..60).contains(&expected.len()));

        for (page, expected) in (1..).zip(expected.chunks(5).chain([&[][..]])) {
            let target = format!("/shop/of/type?typeId={kind}&current={page}&x={}&y={}", centre.0, centre.1);
            let found = backend.get(&target).await.data();
            assert_eq!(ids(found.clone()), Vec::from_iter(expected.iter().map(|(id, _)| *id)), "{target}");
            for (nth, (_, metres)) in expected.iter().enumerate() {
                assert!((found[nth]["distance"].as_f64().unwrap() - metres).abs() < 0.1, "{metres} in {found}");
            }
        }
    }
}

async fn the_id_list_has_every_id_once(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().start().await;
    assert_eq!(backend.admin.get("/internal/ids/shops").await.text(), "");

    site.insert_shops((0..20_001).map(|_| (String::new(), 1, 0.0, 0.0))).await;
    site.database.execute("DELETE FROM tb_shop WHERE id = 7").await;
    let list = backend.admin.get("/internal/ids/shops").await;
    let expected: String = (1..=20_001).filter(|&id| id != 7).map(|id| format!("{id}\n")).collect();
    assert!(list.text() == expected);
    assert_eq!(list.header("cache-control"), Some("no-store"));
    assert_eq!(backend.get("/internal/ids/shops").await.status, 401);
}

#[tokio::test]
async fn the_local_cache_loads_a_present_and_an_absent_shop_once_each() {
    Cpu::HalfCore.reserve().await;
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().start().await;
    let id = backend.create_shop("Tea").await;
    let stat = async |name| backend.admin.get("/internal/stats").await.json()["cache"][name].as_u64().unwrap();

    join_all((0..200).map(|nth| backend.get(&format!("/shop/{}", id + nth % 2)).spawn())).await;

    assert_eq!((stat("misses").await, stat("hits").await, stat("entries").await), (2, 198, 2));
}

#[tokio::test]
async fn a_malformed_read_names_its_field_and_is_not_cacheable() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().start().await;
    let long_name = format!("/shop/of/name?name={}", "a".repeat(129));
    let cases = [
        ("/shop/seven", "id"),
        ("/shop/-1", "id"),
        ("/shop/99999999999999999999", "id"),
        ("/shop/of/type", "typeId"),
        ("/shop/of/type?typeId=tea", "typeId"),
        ("/shop/of/type?typeId=1&current=0", "current"),
        ("/shop/of/type?typeId=1&current=4294967295", "current"),
        ("/shop/of/type?typeId=1&x=120", "y:"),
        ("/shop/of/type?typeId=1&x=NaN&y=30", "x:"),
        ("/shop/of/type?typeId=1&x=120&y=91", "y:"),
        ("/shop/of/name?name=%00", "name"),
        (&long_name, "name"),
    ];
    for (target, field) in cases {
        let response = backend.get(target).await;
        assert_eq!((response.status, response.header("cache-control")), (400, Some("no-store")), "{target}");
        assert!(response.json()["errorMsg"].as_str().unwrap().contains(field), "{target}: {}", response.text());
    }
    assert_eq!(backend.get("/nothing").await.error_code(), "not_found");
    assert_eq!(backend.post("/shop/1").await.status, 405);
}
