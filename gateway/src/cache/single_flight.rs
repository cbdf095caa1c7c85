//! Runs one operation for all the callers that ask for the same key at the same time.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

type Flights<T> = HashMap<Box<[u8]>, Arc<OnceCell<T>>>;

/// A key is in the map only while somebody waits for it.
#[derive(Default)]
pub(super) struct SingleFlight<T>(Mutex<Flights<T>>);

/// Removes the key when a caller has its result, or the last one is cancelled.
struct Caller<'a, T> {
    flights: &'a SingleFlight<T>,
    key: &'a [u8],
    result: Option<Arc<OnceCell<T>>>,
}

impl<T: Clone> SingleFlight<T> {
    /// If the caller that runs the operation is cancelled, one of those that wait runs its own.
    pub(super) async fn run<F: Future<Output = T>>(&self, key: &[u8], operation: impl FnOnce() -> F) -> T {
        let result = self.0.lock().entry(key.into()).or_default().clone();
        let mut caller = Caller { flights: self, key, result: None };
        caller.result.insert(result).get_or_init(operation).await.clone()
    }
}

impl<T> Drop for Caller<'_, T> {
    fn drop(&mut self) {
        let mut flights = self.flights.0.lock();
        // Give up this reference while the lock is held, so that exactly one caller finds itself the last.
        let Some(result) = self.result.take() else { return };
        let is_over = result.initialized() || Arc::strong_count(&result) == 2;
        // The key may already belong to a later flight.
        if is_over && flights.get(self.key).is_some_and(|current| Arc::ptr_eq(current, &result)) {
            flights.remove(self.key);
        }
    }
}
