//! Threads that each run a runtime of their own.

use std::io;

use tokio::runtime::{Builder, Handle};

/// The thread lasts as long as the process. Its sockets and timers wake no other thread.
pub fn start(name: String) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name(name).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
