//! Fills an empty database with invented shops and a running sale.

use serde::Deserialize;

use crate::{
    app::App,
    db::{Int, sql},
    outbox::Purge,
    sale,
    shops::{self, ShopFields},
};

#[derive(Deserialize)]
struct Demo {
    /// Each type's name and icon.
    types: Vec<(String, String)>,
    shops: Vec<ShopFields>,
}

/// Does nothing if the database already has shops, shop types or vouchers.
pub(crate) async fn fill(app: &App) -> anyhow::Result<()> {
    let mut tx = app.db.begin().await?;
    // If two backends start together, the second waits for this lock and then finds the data.
    let lock = tx.dialect("SELECT 1", "SELECT 1 FROM _sqlx_migrations WHERE version = 1 FOR UPDATE");
    sql!(tx, |conn| sqlx::query(lock).execute(conn).await.map(drop)?);
    let used = "SELECT EXISTS (SELECT 1 FROM tb_shop) OR EXISTS (SELECT 1 FROM tb_shop_type)
                    OR EXISTS (SELECT 1 FROM tb_voucher)";
    if sql!(tx, |conn| sqlx::query_scalar::<_, Int>(used).fetch_one(conn).await?) != Int(0) {
        return Ok(());
    }

    let demo: Demo = toml::from_str(include_str!("demo.toml"))?;
    for (id, (name, icon)) in (1..).zip(&demo.types) {
        let insert = "INSERT INTO tb_shop_type (id, name, icon, sort) VALUES (?, ?, ?, ?)";
        sql!(tx, |conn| sqlx::query(insert).bind(id).bind(name).bind(icon).bind(id).execute(conn).await.map(drop)?);
    }
    // Redis and the gateways may still cache responses from an earlier database.
    let mut purge = Purge::everything();
    for shop in &demo.shops {
        purge = purge.with_guard_id("shops", shops::insert(&mut tx, shop).await?);
    }
    let purge = sale::add_demo(&mut tx, app.zones, purge).await?;
    app.outbox.commit(tx, purge).await?;
    tracing::info!("added {} demo shops", demo.shops.len());
    Ok(())
}
