//! Keeps the tests that need much CPU time from all running at once.
//!
//! Most tests only wait for timers and sockets, so `./dev test` runs several for each core. A test that keeps a core
//! busy reserves it first. So does one that would fail if its servers were starved, such as by losing a lease.

use std::cell::OnceCell;
use std::sync::LazyLock;
use std::thread;

use tokio::sync::{Semaphore, SemaphorePermit};

/// One permit is half a core.
static PERMITS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(2 * thread::available_parallelism().map_or(1, usize::from)));

thread_local! {
    /// Each test runs on a thread of its own, so this is released when the test ends, even by a panic.
    static RESERVED: OnceCell<SemaphorePermit<'static>> = const { OnceCell::new() };
}

#[derive(Clone, Copy)]
pub enum Cpu {
    HalfCore = 1,
    Core = 2,
}

impl Cpu {
    /// Waits until this much is unreserved, and keeps it until the test ends. Call it before starting any server.
    ///
    /// Only a test's first call counts, since two tests that each waited for a second share could deadlock.
    pub async fn reserve(self) {
        if RESERVED.with(|reserved| reserved.get().is_none()) {
            let permit = PERMITS.acquire_many(self as u32).await.expect("the semaphore is never closed");
            RESERVED.with(|reserved| drop(reserved.set(permit)));
        }
    }
}
