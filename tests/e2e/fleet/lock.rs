//! The lock, on a real Redis.

use std::time::Duration;

use levee_shared::Lock;
use levee_tests::redis::TestRedis;
use levee_tests::{WAIT_TIMEOUT, eventually};

#[tokio::test]
async fn a_lock_is_held_past_its_expiry_until_it_is_released() {
    let server = TestRedis::plain().await;
    let redis = server.client();
    let lock = Lock::try_acquire(&redis, "lock").await.unwrap().unwrap();
    assert!(Lock::acquire(&redis, "lock", Lock::EXPIRY + Duration::from_secs(1)).await.unwrap().is_none());
    lock.release().await;
    assert!(Lock::try_acquire(&redis, "lock").await.unwrap().is_some());
}

#[tokio::test]
async fn a_waiter_gets_the_lock_that_its_owner_drops() {
    let server = TestRedis::plain().await;
    let redis = server.client();
    let lock = Lock::try_acquire(&redis, "lock").await.unwrap().unwrap();
    let (waiter, ()) = tokio::join!(Lock::acquire(&redis, "lock", WAIT_TIMEOUT), async {
        eventually("the waiter has tried", async || {
            !server.servers[0].output_contains(&["INFO", "commandstats"], "set:calls=1,").await
        })
        .await;
        drop(lock);
    });
    assert!(waiter.unwrap().is_some());
}

#[tokio::test]
async fn an_owner_that_lost_its_lock_leaves_the_next_owners_alone() {
    let server = TestRedis::plain().await;
    let lost = Lock::try_acquire(&server.client(), "lock").await.unwrap().unwrap();
    server.run::<()>(&["SET", "lock", "next owner"]).await;
    lost.release().await;
    assert_eq!(server.run::<i64>(&["TTL", "lock"]).await, -1);
}
