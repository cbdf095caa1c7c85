//! The console in Chromium.

use levee_tests::backend::ADMIN_TOKEN;
use levee_tests::browser::{Browser, key};
use levee_tests::sale::{Buyer, Sale};
use serde_json::json;

use super::market::Market;

const NAME: &str = "<img src=x onerror=alert(1)>";

/// Presses a row's button, types into its dialog, and waits for the outcome.
async fn act(browser: &Browser, button: &str, inputs: &[(&str, &str)], outcome: &str) {
    browser.click(&format!("main [value='{button}']")).await;
    for (name, text) in inputs {
        browser.fill(&format!("dialog [name={name}]"), text).await;
    }
    browser.click("dialog .primary").await;
    browser.wait_for_text("#outcome", outcome).await;
}

#[tokio::test]
async fn an_operator_runs_a_sale_from_start_to_end() {
    let (market, browser) = tokio::join!(Market::start(), Browser::start());
    let Market { backend, gateway, .. } = &market;
    for hidden in ["/internal/console/", "/api/internal/console/", "/api/internal/console/main.js"] {
        assert_eq!(gateway.get(hidden).await.status, 404);
    }
    browser.open(&backend.url("/internal/console")).await;
    browser.fill("#token", &format!("wrong{}", key::ENTER)).await;
    browser.wait_for_text("#outcome", "That token was refused").await;
    browser.fill("#token", &format!("{ADMIN_TOKEN}{}", key::ENTER)).await;

    browser.click("[value='New sale']").await;
    for (name, text) in [
        ("title", NAME),
        ("shopId", "2"),
        ("payValue", "19.999"),
        ("actualValue", "30"),
        ("currency", "eur"),
        ("stock", "5"),
    ] {
        browser.fill(&format!("dialog [name={name}]"), text).await;
    }
    browser.run("const form = document.querySelector('dialog form'); form.beginTime.value = '2022-01-01T10:00'; form.endTime.value = '2037-01-01T10:00'").await;
    browser.click("dialog .primary").await;
    browser.wait_for_text("dialog .failed", "more than the 2 decimals").await;
    browser.fill("dialog [name=payValue]", &format!("19.99{}", key::ENTER)).await;
    let first_row = async |part: &str| browser.wait_for_text("tbody tr:first-child", part).await;
    assert!(first_row(NAME).await.contains("€19.99"));

    let token =
        backend.admin.post("/internal/logins").json(&json!({ "externalId": "c-7", "nickName": NAME })).await.data();
    let (sale, buyer) = (Sale::existing(&backend.admin, "", 5), Buyer { id: 1, token: token.as_str().unwrap().into() });
    sale.buy(&backend.client, &buyer).await.data();
    browser.click("[value=Pause]").await;
    first_row("Paused").await;
    act(&browser, "Edit", &[("payValue", "25")], "is saved").await;
    assert!(first_row("€25").await.contains("Paused"));
    act(&browser, "Stock", &[("units", "3")], "Added 3").await;
    first_row("\t7").await;
    browser.click("[value=Resume]").await;
    first_row("On sale").await;
    act(&browser, "End", &[], "has ended").await;
    first_row("Ended").await;
    browser.click("[value=Audit]").await;
    browser.wait_for_text("#outcome", "All 8 units are accounted for").await;

    browser.click("tbody a").await;
    act(&browser, "Mark as paid", &[("reference", "till 1")], "is paid").await;
    assert!(first_row("till 1").await.contains("€19.99"));
    let own = backend.get("/voucher-order/of/me").header("authorization", &buyer.token).await.data();
    act(&browser, "Redeem a code", &[("code", own[0]["code"].as_str().unwrap())], "Redeemed").await;
    first_row("used").await;
    browser.resize(360, 740).await;
    assert_eq!(browser.run("return document.documentElement.scrollWidth").await, 360);
    browser.click("tbody a").await;
    act(&browser, "Ban", &[], "is banned").await;
    assert_eq!(sale.buy(&backend.client, &buyer).await.status, 401);

    browser.click("[href='#shops']").await;
    act(&browser, "New type", &[("name", "Pots")], "is saved").await;
    browser.wait_for_text("tbody", "Pots").await;
    for (file, outcome) in
        [("name,type,x,y\nKiln,Pans,1,2", "Line 2: type"), ("name,type,x,y\nKiln,Pots,1,2", "Imported 1 shop")]
    {
        let choose = "const files = new DataTransfer(); files.items.add(new File([TEXT], 'shops.csv')); document.querySelector('#shops-file').files = files.files; scrollTo(0, 0)";
        browser.run(&choose.replace("TEXT", &json!(file).to_string())).await;
        browser.click("[value=Import]").await;
        browser.wait_for_text("#outcome", outcome).await;
    }
    assert_eq!(browser.problems().await, [""; 0]);
}
