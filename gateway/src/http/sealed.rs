//! Large bodies in sealed (immutable) memory files, which Linux can send with `sendfile`, without copying them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::page_cache;

/// For a smaller body, the extra system call costs more than the copy that it saves.
pub(super) const MIN_SIZE: usize = 32 << 10;
const MAX_FILES: u64 = 4096;

/// These files use at most an eighth of the process's file descriptors, which leaves the rest for connections.
static PERMITS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| {
    let limit = rlimit::Resource::NOFILE.get_soft().unwrap_or_default();
    Arc::new(Semaphore::new(MAX_FILES.min(limit / 8) as usize))
});

#[derive(Debug)]
pub struct SealedFile {
    file: File,
    _permit: OwnedSemaphorePermit,
}

impl SealedFile {
    /// Copies `body` to a file. Also returns a mapping of that file, to replace `body` so that it is in memory only once.
    pub fn copy(body: &[u8]) -> Option<(Self, Bytes)> {
        let permit = PERMITS.clone().try_acquire_owned().ok()?;
        let (file, view) = system::seal(body).ok()?;
        Some((Self { file, _permit: permit }, view))
    }

    /// Sends `head` and then `span` of the file to a plain TCP socket without blocking, and returns the bytes sent.
    /// Errors are ignored here: the ordinary write that sends the remainder will report them.
    pub fn send(&self, socket: BorrowedFd<'_>, head: &[u8], span: Range<usize>) -> usize {
        let sent = page_cache::send_head(socket, head).unwrap_or(0);
        if sent < head.len() {
            return sent;
        }
        sent + page_cache::send(socket, &self.file, &(span.start as u64..span.end as u64)).unwrap_or(0)
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::io::Write;

    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

    use super::*;

    pub(super) fn seal(body: &[u8]) -> io::Result<(File, Bytes)> {
        let mut file = File::from(memfd_create("levee-body", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.write_all(body)?;
        fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        // SAFETY: a mapping is sound while its file does not change, and the seals forbid any process to change it.
        #[expect(unsafe_code, reason = "docs/performance.md has what it gains")]
        let view = unsafe { memmap2::MmapOptions::new().populate().map_copy_read_only(&file) }?;
        Ok((file, Bytes::from_owner(view)))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    pub fn seal(_: &[u8]) -> io::Result<(File, Bytes)> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
