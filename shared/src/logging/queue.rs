//! A bounded buffer between the code that logs and standard error, which a thread of its own empties.
//!
//! If standard error is closed, full or not being read, lines are dropped and counted. Nothing else is affected.

use std::io::{self, Write};
use std::sync::Once;
use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};

const MAX_BYTES: usize = 4 << 20;
/// How long an exit waits for the last lines.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { lines: Vec::new(), is_writing: false, dropped: 0 });
static CHANGED: Condvar = Condvar::new();
static WRITER: Once = Once::new();

struct Queue {
    lines: Vec<u8>,
    /// The thread has taken lines that it has not written yet.
    is_writing: bool,
    dropped: u64,
}

/// Each write must be one whole line.
pub(super) struct QueueWriter;

impl Write for QueueWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        WRITER.call_once(|| drop(thread::Builder::new().name("log".into()).spawn(write_forever)));
        let mut queue = QUEUE.lock();
        if queue.lines.len() < MAX_BYTES {
            queue.lines.extend_from_slice(line);
            CHANGED.notify_all();
        } else {
            queue.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits briefly until everything that was logged has been written.
pub fn flush_logs() {
    CHANGED.wait_while_for(&mut QUEUE.lock(), |queue| queue.is_writing || !queue.lines.is_empty(), FLUSH_TIMEOUT);
}

pub fn dropped_log_lines() -> u64 {
    QUEUE.lock().dropped
}

fn write_forever() {
    let mut queue = QUEUE.lock();
    loop {
        CHANGED.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let lines = mem::take(&mut queue.lines);
        queue.is_writing = true;
        if parking_lot::MutexGuard::unlocked(&mut queue, || io::stderr().write_all(&lines)).is_err() {
            queue.dropped += lines.split_inclusive(|&byte| byte == b'\n').count() as u64;
        }
        queue.is_writing = false;
        CHANGED.notify_all();
    }
}
