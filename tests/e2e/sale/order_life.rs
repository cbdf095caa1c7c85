//! Paying, cancelling, refunding and redeeming an order, and its deadline.

use futures::future::join_all;
use levee_tests::eventually;

use super::*;

on_both_databases!(
    an_order_is_paid_once_and_redeemed_once_by_its_code,
    a_cancelled_or_refunded_unit_is_on_sale_again,
    only_unpaid_orders_with_a_deadline_expire,
    of_a_payment_a_cancellation_and_a_deadline_exactly_one_wins,
    an_order_keeps_its_price,
    a_plain_voucher_can_be_ordered,
);

async fn an_order_is_paid_once_and_redeemed_once_by_its_code(engine: Engine) {
    let shop = Shop::open(engine).await;
    let terms = json!({ "payWithin": 3600, "currency": "eur", "payUrl": "https://pay.test/?shop=1" });
    let (sale, buyer) = (shop.sale_with(5, terms).await, shop.buyer(1).await);
    let order = shop.order(&sale, &buyer).await;
    let unpaid = shop.stored(&buyer, &order).await;
    let facts = ["status", "price", "currency", "shopId", "shopName", "payUrl", "code"].map(|name| &unpaid[name]);
    let pay_url = format!("https://pay.test/?shop=1&orderId={order}");
    assert_eq!(json!(facts), json!(["unpaid", 100, "EUR", 1, "The shop", pay_url, null]));
    assert!(unpaid["payBy"].as_str() > unpaid["createTime"].as_str());

    let as_buyer = |step| shop.step(&order, step).header("authorization", &buyer.token);
    assert_eq!([as_buyer("payment").await.status, as_buyer("pretend-payment").await.status], [401, 404]);
    for wrong in
        [json!({ "reference": "a", "amount": 99 }), json!({ "reference": "a", "amount": 100, "currency": "USD" })]
    {
        assert_eq!(shop.step(&order, "payment").json(&wrong).await.error_code(), "wrong_amount");
    }
    for early in ["refund", "redeem"] {
        assert_eq!(shop.step(&order, early).await.error_code(), "order_unpaid");
    }
    let paid = shop.pay(&order, "pi_1").await.data();
    assert_eq!(
        (&paid["status"], &paid["code"], &paid),
        (&json!("paid"), &Value::Null, &shop.pay(&order, "pi_1").await.data())
    );
    assert_eq!(
        [shop.pay(&order, "pi_2").await.error_code(), as_buyer("cancel").await.error_code()],
        ["already_paid"; 2]
    );
    assert_eq!(shop.pay("404", "pi_3").await.error_code(), "order_not_found");

    let code = shop.stored(&buyer, &order).await["code"].as_str().unwrap().to_owned();
    let redeem = |code: &str| shop.backend.admin.post("/voucher-order/redeem").json(&json!({ "code": code }));
    assert_eq!(redeem("0000-0000-0000").await.error_code(), "wrong_code");
    assert_eq!(shop.step(&order, "redeem").json(&json!({ "code": "1" })).await.error_code(), "wrong_code");
    assert_eq!(redeem(&code.to_lowercase().replace('-', " ").replace('0', "o")).await.data()["status"], "used");
    assert_eq!([redeem(&code).await.error_code(), shop.step(&order, "refund").await.error_code()], ["already_used"; 2]);
    assert_eq!(shop.database.number("SELECT status FROM tb_voucher_order WHERE use_time >= pay_time").await, 3);
    shop.backend.process.wait_for_log("refused=\"already_used\"").await;
    assert!(!shop.backend.process.logs().contains(&code));
}

async fn a_cancelled_or_refunded_unit_is_on_sale_again(engine: Engine) {
    let shop = Shop::open(engine).await;
    let (sale, buyers) = (shop.sale(1).await, shop.buyers(1..4).await);
    let first = shop.order(&sale, &buyers[0]).await;
    assert_eq!(shop.refusal(&sale, &buyers[1]).await, "sold_out");
    let cancel = |buyer: &Buyer| shop.step(&first, "cancel").header("authorization", &buyer.token);
    assert_eq!(cancel(&buyers[1]).await.error_code(), "order_not_found");
    assert_eq!(shop.backend.post(&format!("/voucher-order/{first}/cancel")).await.status, 401);
    assert_eq!(cancel(&buyers[0]).await.data()["cancelledBy"], "buyer");
    assert_eq!(
        [cancel(&buyers[0]).await.error_code(), shop.pay(&first, "late").await.error_code()],
        ["order_cancelled"; 2]
    );
    assert_eq!(shop.refusal(&sale, &buyers[0]).await, "already_bought");

    let second = shop.order(&sale, &buyers[1]).await;
    shop.pay(&second, "pi").await.data();
    assert_eq!(shop.refusal(&sale, &buyers[2]).await, "sold_out");
    assert_eq!(shop.step(&second, "refund").await.data()["status"], "refunded");
    assert_eq!(shop.step(&second, "refund").await.error_code(), "already_refunded");
    assert_eq!(shop.stored(&buyers[1], &second).await["code"], Value::Null);
    shop.order(&sale, &buyers[2]).await;
    let units = json!({ "total": 1, "inStock": 0, "unpaid": 1, "paid": 0, "used": 0, "cancelled": 1, "refunded": 1, "balanced": true });
    assert_eq!(sale.settled().await["units"], units);
    shop.database.execute("UPDATE tb_voucher_order SET status = 2 WHERE status = 4").await;
    assert_eq!(sale.audit().await["units"]["balanced"], false);
}

async fn only_unpaid_orders_with_a_deadline_expire(engine: Engine) {
    let shop = Shop::open(engine).await;
    let [quick, slow, never] = [json!({ "payWithin": 1 }), json!({ "payWithin": 3600 }), json!({})];
    let sales = [shop.sale_with(2, quick).await, shop.sale_with(2, slow).await, shop.sale_with(2, never).await];
    let buyers = shop.buyers(1..3).await;
    let [paid, _] = [shop.order(&sales[1], &buyers[0]).await, shop.order(&sales[1], &buyers[1]).await];
    shop.pay(&paid, "pi").await.data();
    let lasting = shop.order(&sales[2], &buyers[0]).await;
    shop.stored(&buyers[0], &lasting).await;
    let deadline = json!({ "payWithin": 1 });
    shop.backend.admin.request("PUT", &format!("/voucher/{}", sales[2].id)).json(&deadline).await.data();

    let late = shop.order(&sales[0], &buyers[0]).await;
    eventually("it expires", async || shop.stored(&buyers[0], &late).await["cancelledBy"] == "deadline").await;
    assert_eq!(shop.pay(&late, "pi").await.error_code(), "order_cancelled");
    assert_eq!(sales[0].settled().await["redis"]["stock"], 2);

    // A backlog of several batches, with one paid order among them.
    let rows = |row: &dyn Fn(u64) -> String| Vec::from_iter((10..2510).map(row)).join(",");
    let [orders, deadlines] = [rows(&|id| format!("({id},{id},2)")), rows(&|id| format!("({id},2,'CNY')"))];
    let backlog = format!(
        "INSERT INTO tb_voucher_order (id, user_id, voucher_id) VALUES {orders};
         INSERT INTO levee_order (order_id, voucher_id, currency) VALUES {deadlines};
         UPDATE levee_order SET pay_by = 1, due_at = 1 WHERE voucher_id = 2"
    );
    shop.database.execute(&backlog).await;
    eventually("all are released", async || sales[1].audit().await["redis"]["stock"] == 2501).await;
    assert_eq!(shop.stored(&buyers[0], &paid).await["status"], "paid");
    assert_eq!(shop.stored(&buyers[0], &lasting).await["status"], "unpaid");
}

async fn of_a_payment_a_cancellation_and_a_deadline_exactly_one_wins(engine: Engine) {
    let shop = Shop::open(engine).await;
    let (other, sale) = (shop.another_backend().start().await, shop.sale_with(40, json!({ "payWithin": 3600 })).await);
    let results = buy_all(std::slice::from_ref(&shop.backend.client), &sale, &shop.buyers(1..41).await).await;
    sale.settled().await;
    // Only the sweep for deadlines goes by this column, so payments are still on time.
    let expire = shop.database.execute("UPDATE levee_order SET due_at = 1 WHERE order_id % 2 = 0 AND due_at > 0");
    let race = async |(_, order): &(Buyer, String)| {
        let cancel = other.admin.post(&format!("/voucher-order/{order}/cancel"));
        let (paid, cancelled) = tokio::join!(shop.pay(order, "pi").spawn(), cancel.spawn());
        let outcomes = [paid.error_code(), cancelled.error_code()];
        assert!(
            matches!(
                outcomes.each_ref().map(String::as_str),
                ["", "already_paid"] | ["order_cancelled", "" | "order_cancelled"]
            ),
            "{outcomes:?}"
        );
        outcomes[0].is_empty()
    };
    let (won, ()) = tokio::join!(join_all(results.accepted.iter().map(race)), expire);
    let paid = won.into_iter().filter(|won| *won).count();
    let audit = sale.settled().await;
    assert_eq!(
        json!([audit["units"]["paid"], audit["redis"]["stock"], audit["units"]["balanced"]]),
        json!([paid, 40 - paid, true])
    );
    assert_eq!(shop.database.number("SELECT COUNT(*) FROM levee_order_event").await, 80);
}

async fn an_order_keeps_its_price(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, NO_WRITERS).await;
    let (sale, buyers) = (shop.sale(5).await, shop.buyers(1..5).await);
    shop.database.execute("INSERT INTO tb_voucher_order (id, user_id, voucher_id) VALUES (7, 4, 1)").await;
    let mut orders = vec![shop.order(&sale, &buyers[0]).await];
    let change = json!({ "payValue": 250, "currency": "JPY" });
    shop.backend.admin.request("PUT", "/voucher/1").json(&change).await.data();
    orders.push(shop.order(&sale, &buyers[1]).await);
    shop.database.execute("UPDATE tb_voucher SET pay_value = 999").await;
    sale.settled().await;
    orders.extend([shop.order(&sale, &buyers[2]).await, "7".into()]);
    shop.backend.admin.post("/voucher/seckill/1/end").await.data();
    let read = join_all(buyers.iter().zip(&orders).map(|(buyer, order)| shop.stored(buyer, order))).await;
    let prices = Vec::from_iter(read.iter().map(|order| json!([order["price"], order["currency"]])));
    assert_eq!(json!(prices), json!([[100, "CNY"], [250, "JPY"], [999, "JPY"], [100, "CNY"]]));
    assert_eq!(shop.pay("7", "old").await.data()["status"], "paid");
}

async fn a_plain_voucher_can_be_ordered(engine: Engine) {
    let shop = Shop::open(engine).await;
    let fields = json!({ "shopId": 1, "title": "Daily", "payValue": 100, "actualValue": 200 });
    let id = shop.backend.admin.post("/voucher").json(&fields).await.data().as_u64().unwrap();
    let (voucher, buyer) = (Sale::existing(&shop.backend.admin, "", id), shop.buyer(1).await);
    let twice = join_all([(); 2].map(|()| voucher.buy(&shop.backend.client, &buyer).spawn())).await;
    assert_eq!(
        BTreeSet::from_iter(twice.iter().map(|it| it.error_code())),
        ["".into(), "already_bought".into()].into()
    );
    let first = shop.database.texts("SELECT id FROM tb_voucher_order").await.concat();
    shop.pay(&first, "pi").await.data();
    let second = shop.order(&voucher, &buyer).await;
    assert_eq!(shop.step(&second, "cancel").await.data()["cancelledBy"], "operator");
    shop.backend.admin.request("PUT", &format!("/voucher/{id}")).json(&json!({ "status": 2 })).await.data();
    assert_eq!(shop.refusal(&voucher, &buyer).await, "voucher_not_found");
}
