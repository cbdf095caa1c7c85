//! Managing shops: their types, an import from a spreadsheet, and the lists that they are on.

use levee_tests::database::Engine;
use serde_json::json;

use super::{SHIPPED_GATEWAY, Site, ids};

on_both_databases!(
    an_import_is_all_or_nothing_and_names_each_mistake,
    types_are_managed_and_shops_are_sorted_and_found
);

async fn an_import_is_all_or_nothing_and_names_each_mistake(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().start().await;
    let gateway = site.gateway(SHIPPED_GATEWAY, &backend).start().await;
    backend.admin.post("/shop-type").json(&json!({ "name": "Tea" })).await.data();
    let import = |file: Vec<u8>| backend.admin.post("/internal/shops/import").body(file);

    let faulty = "Name;Type;Longitude;Latitude;Avg price\r\nGood;tea;1;2;3\r\n\r\nFar;1;181;2\r\n;Tea;1;2;1,5\r\nOdd;Cake;1;2\r\nGood;1;1;2\r\nLong;1;1;2;3;4";
    let refused = import(faulty.into()).await.json();
    let mistakes = refused["mistakes"].as_array().unwrap().iter();
    let mistakes = mistakes
        .map(|it| format!("{} {}", it["line"], it["cause"].as_str().unwrap().split([':', '.']).next().unwrap()));
    assert_eq!(
        Vec::from_iter(mistakes),
        ["4 x", "5 avgPrice", "5 name", "6 type", "7 name", "8 cell 6 has no heading"]
    );
    for (file, cause) in [
        (&b"name,type,x,y\n\xb2\xe8,1,1,2"[..], "Line 2: the text is not UTF-8"),
        (b"name,type,x\na,1,1", "the column y is missing"),
        (b"name,type,x,y,adress\na,1,1,2,b", "is none of the columns"),
        (b"name,type,x,y\n", "no shop follows"),
        (b"type,x,y,name\n1,1,2,\"a\n1,1,3,b", "Line 2: name"),
        (b"", "no row names the columns"),
    ] {
        let refused = import(file.into()).await;
        assert!(refused.status == 400 && refused.text().contains(cause), "{}", refused.text());
    }
    assert_eq!(site.database.number("SELECT COUNT(*) FROM tb_shop").await, 0);

    let as_unicode_text =
        "\u{feff}Our shops\r\nname\ttypeId\tx\ty\r\n茶舍\t1\t120,5\t30\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let id = import(as_unicode_text.collect()).await.data()[0].take();
    let shop = gateway.get(&format!("/api/shop/{id}")).await.data();
    assert_eq!((&shop["name"], &shop["x"]), (&json!("茶舍"), &json!(120.5)));
    let many = |count| {
        (0..count)
            .fold("name,type,x,y\n".to_owned(), |file, nth| file + &format!("s{nth},1,1,{}\n", f64::from(nth) / 100.0))
    };
    assert!(import(many(5001).into()).await.text().contains("Line 5002: one file may have 5000 shops"));
    let last = import(many(300).into()).await.data()[299].take();
    assert_eq!(gateway.get(&format!("/api/shop/{last}")).await.data()["name"], "s299");
}

async fn types_are_managed_and_shops_are_sorted_and_found(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().start().await;
    let (admin, types) = (&backend.admin, async || backend.get("/shop-type/list").await.data());
    let create = |fields: serde_json::Value| admin.post("/shop").json(&fields);
    let orphan = create(json!({ "name": "Café Ölmühle [1]", "typeId": 1, "x": 0, "y": 0, "score": 10, "comments": 5 }))
        .await
        .json();
    assert!(orphan["data"] == 1 && orphan["warning"].as_str().unwrap().contains("no type 1"));
    assert_eq!(create(json!([{ "name": "a" }])).await.json()["errorMsg"], "body: must be one JSON object");

    assert_eq!(types().await, json!([]));
    for name in ["Tea", "Cake"] {
        admin.post("/shop-type").json(&json!({ "name": name })).await.data();
    }
    admin.request("PUT", "/shop-type/1").json(&json!({ "sort": 5 })).await.data();
    assert_eq!(ids(types().await), [2, 1]);
    let delete = async |id| admin.request("DELETE", &format!("/shop-type/{id}")).await.error_code();
    assert_eq!([delete(1).await, delete(2).await, delete(2).await], ["type_in_use", "", "type_not_found"]);
    assert_eq!(ids(types().await), [1]);

    for (y, score, comments) in [(0.01, 50, 1), (0.04, 30, 9), (9.0, 40, 7)] {
        let created =
            create(json!({ "name": "a", "typeId": 1, "x": 0, "y": y, "score": score, "comments": comments })).await;
        assert_eq!(created.json().get("warning"), None);
    }
    for (query, expected) in [
        ("type?typeId=1&sortBy=score", &[2, 4, 3, 1][..]),
        ("type?typeId=1&sortBy=comments&x=0&y=0", &[3, 1, 2]),
        ("type?typeId=1&sortBy=id;--", &[1, 2, 3, 4]),
        ("name?name=CAFE%20olmuhle%20[", &[1]),
        ("name?name=caf%C3%89", &[1]),
        ("name?name=*", &[]),
    ] {
        assert_eq!(ids(backend.get(&format!("/shop/of/{query}")).await.data()), expected, "{query}");
    }
}
