//! Sales behind a gateway.

use std::{net::SocketAddr, time::Duration};

use levee_tests::{Cpu, Gateway, GatewayBuilder, backend::ADMIN_TOKEN, eventually, redis::Link};

use super::*;

on_both_databases!(sold_out_stops_at_the_gateway_until_a_restock_returns);

impl Shop {
    async fn gateway(&self, upstream: SocketAddr) -> Gateway {
        let config = format!(
            r#"{redis}
            timeout = "10s"

            [upstreams.backend]
            servers = ["{upstream}"]

            [guards.vouchers]
            source = "{ids}"
            ids = "integer"
            send_admin_token = true
            rebuild_every = "1s"

            [[routes]]
            path = "/voucher-order/seckill/{{id}}"
            upstream = "backend"
            cache = false
            repeat_refusals = true
            guard = "vouchers"
            guard_methods = ["POST"]
            "#,
            redis = self.redis.toml(),
            ids = self.backend.url("/internal/ids/vouchers"),
        );
        GatewayBuilder::config(&config).token(ADMIN_TOKEN).start().await
    }
}

async fn sold_out_stops_at_the_gateway_until_a_restock_returns(engine: Engine) {
    Cpu::HalfCore.reserve().await;
    let shop = Shop::open(engine).await;
    let gateway = shop.gateway(shop.backend.address).await;
    let clients = [gateway.client.clone()];
    let (sale, buyers) = (shop.sale(20).await, shop.buyers(1..501).await);
    let winners = buy_all(&clients, &sale, &buyers[..40]).await;
    shop.assert_orders_and_stock(&sale, 20, 0).await;

    // One refusal from the backend is enough for the gateway to repeat.
    assert_eq!(sale.buy(&gateway.client, &buyers[100]).await.error_code(), "sold_out");
    let losers = buy_all(&clients, &sale, &buyers).await;
    assert_eq!(losers.refused["sold_out"], 1000);
    assert!(losers.cache_hits > 990, "only {} of 1,000 refusals came from the gateway", losers.cache_hits);

    for buyer in &buyers[490..] {
        assert_eq!(sale.restock(1).await.status, 200);
        assert!(sale.buy(&gateway.client, buyer).await.data().is_string());
        assert_eq!(sale.buy(&gateway.client, &buyers[100]).await.error_code(), "sold_out");
    }
    shop.assert_orders_and_stock(&sale, 30, 0).await;
    shop.assert_stored(&winners).await;
}

#[tokio::test]
async fn a_sold_out_that_a_restock_overtakes_is_not_repeated() {
    let shop = Shop::open(Engine::Sqlite).await;
    let link = Link::to(shop.backend.address).await;
    let gateway = shop.gateway(link.address).await;
    let (sale, buyer) = (shop.sale(0).await, shop.buyer(1).await);

    link.slow(Duration::from_secs(2));
    let late = sale.buy(&gateway.client, &buyer).spawn();
    let refused = async || shop.backend.get("/metrics").await.text().contains(r#"outcome="sold_out"} 1"#);
    eventually("the backend has answered", refused).await;
    assert_eq!(sale.restock(1).await.status, 200);
    assert_eq!(late.await.error_code(), "sold_out");
    link.restore();

    assert!(sale.buy(&gateway.client, &buyer).await.data().is_string());
}

#[tokio::test]
async fn a_sale_inserted_straight_into_the_database_passes_the_guard_after_its_rebuild() {
    let shop = Shop::open(Engine::Sqlite).await;
    let gateway = shop.gateway(shop.backend.address).await;
    let (sale, buyer) = (Sale::existing(&shop.backend.admin, "", 7), shop.buyer(1).await);
    eventually("the guard refuses it", async || sale.buy(&gateway.client, &buyer).await.source() == "bloom").await;

    shop.database
        .execute(
            "INSERT INTO tb_voucher (id, shop_id, title, pay_value, actual_value, type) VALUES (7, 1, 'new', 1, 2, 1);
             INSERT INTO tb_seckill_voucher (voucher_id, stock, end_time) VALUES (7, 3, '2037-01-01 00:00:00')",
        )
        .await;

    let bought = async || sale.buy(&gateway.client, &buyer).await.text().contains(r#""success":true"#);
    eventually("it is bought", bought).await;
    shop.assert_orders_and_stock(&sale, 1, 2).await;
}
