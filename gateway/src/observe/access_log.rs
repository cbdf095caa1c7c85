//! The access log. Workers append lines to buffers, and a separate thread writes them to standard error or a file. If
//! that blocks, lines are dropped and requests are not delayed.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{mem, thread};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::config::AccessFormat;
use super::counts::RequestOutcome;
use super::line::Line;
use super::shards::Shards;
use crate::app::http::Request;

const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
const MAX_BUFFER_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct AccessLog {
    enabled: AtomicBool,
    shared: Arc<Shared>,
    writer: OnceLock<()>,
}

#[derive(Default)]
struct Shared {
    buffers: Shards<Mutex<Vec<u8>>>,
    /// The format, and the file that takes the place of standard error.
    output: ArcSwap<(AccessFormat, Option<File>)>,
    /// Held throughout a flush, so that the one at exit waits for lines that the writer has taken but not yet written.
    flushing: Mutex<()>,
    dropped: AtomicU64,
}

impl AccessLog {
    pub(super) fn configure(&self, enabled: bool, format: AccessFormat, file: Option<File>) {
        self.shared.output.store(Arc::new((format, file)));
        self.enabled.store(enabled, Relaxed);
        if enabled {
            self.writer.get_or_init(|| {
                let shared = Arc::downgrade(&self.shared);
                thread::spawn(move || {
                    while let Some(shared) = shared.upgrade() {
                        thread::sleep(FLUSH_INTERVAL);
                        shared.flush();
                    }
                });
            });
        }
    }

    #[inline]
    pub(super) fn is_enabled(&self) -> bool {
        self.enabled.load(Relaxed)
    }

    pub(super) fn append(&self, route: &str, request: &Request<'_>, outcome: &RequestOutcome<'_>) {
        let (line, format) = (Line::new(route, request, outcome), self.shared.output.load().0);
        let mut buffer = self.shared.buffers.local().lock();
        if buffer.len() >= MAX_BUFFER_BYTES || line.write(&mut buffer, format).is_err() {
            self.shared.dropped.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn flush(&self) {
        self.shared.flush();
    }

    pub(super) fn dropped(&self) -> u64 {
        self.shared.dropped.load(Relaxed)
    }
}

impl Shared {
    fn flush(&self) {
        let _flushing = self.flushing.lock();
        for buffer in self.buffers.iter() {
            let lines = mem::take(&mut *buffer.lock());
            let written = match self.output.load_full().1.as_ref() {
                Some(mut file) => file.write_all(&lines),
                None => io::stderr().write_all(&lines),
            };
            if written.is_err() {
                self.dropped.fetch_add(memchr::memchr_iter(b'\n', &lines).count() as u64, Relaxed);
            }
        }
    }
}
