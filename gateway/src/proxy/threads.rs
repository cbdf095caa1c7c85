//! Threads that each run their own single-threaded Tokio runtime.

use std::io;

use tokio::runtime::{Builder, Handle};

/// The thread lasts as long as the process. It polls its own sockets and timers, so no other thread has to wake it.
pub(crate) fn start(name: String) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name(name).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
