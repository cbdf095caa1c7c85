//! File operations that succeed only if the kernel needs no disk for them, so that a worker thread may use them.
//!
//! Any error means "not without waiting". The caller then does the same on a blocking thread, and gets the real result.

#[cfg(not(target_os = "linux"))]
pub(crate) use self::elsewhere::*;
#[cfg(target_os = "linux")]
pub(crate) use self::linux::*;

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io::{self, IoSliceMut};
    use std::ops::Range;
    use std::os::fd::{AsRawFd, BorrowedFd};
    use std::path::Path;
    use std::sync::OnceLock;

    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, sendfile};
    use rustix::io::{Errno, ReadWriteFlags, pread, preadv2};
    use rustix::net::SendFlags;
    use rustix::net::sockopt::tcp_congestion;

    /// The number of `cachestat` on every architecture but MIPS, where this one is not in use. It came with Linux 6.5.
    const SYS_CACHESTAT: libc::c_long = 451;

    /// For a file of this process's user.
    pub(crate) fn open(path: &Path) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOATIME;
        Ok(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::CACHED)?.into())
    }

    /// It may read less than is there.
    pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match preadv2(file, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) {
            // Some file systems, such as tmpfs, do not have the flag.
            Err(Errno::OPNOTSUPP) if holds(file, &(offset..offset + buffer.len() as u64))? => {
                Ok(pread(file, buffer, offset)?)
            }
            read => Ok(read?),
        }
    }

    /// Whether all of `range`, which must not be empty, is in the page cache.
    pub(crate) fn holds(file: &File, range: &Range<u64>) -> io::Result<bool> {
        // The kernel's `cachestat_range` and `cachestat`. The first figure of the latter counts the cached pages.
        let (asked, mut figures) = ([range.start, range.end - range.start], [0u64; 5]);
        // SAFETY: both pointers are to live arrays with the size and layout of the structs that the call takes.
        #[expect(unsafe_code, reason = "no crate wraps it, and `sendfile` has no flag that forbids waiting")]
        let result = unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), asked.as_ptr(), figures.as_mut_ptr(), 0) };
        if result != 0 {
            return Err(io::Error::last_os_error());
        }
        let page = rustix::param::page_size() as u64;
        Ok(figures[0] >= range.end.div_ceil(page) - range.start / page)
    }

    /// Sends a head that [`send`] will follow. Both go out in one packet, unless the system's congestion control is BBR:
    /// that paces the rest of such a packet with a timer, which costs more than the packet saves.
    pub(crate) fn send_head(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
        static IS_PACED: OnceLock<bool> = OnceLock::new();
        let is_paced = IS_PACED.get_or_init(|| tcp_congestion(socket).is_ok_and(|name| name.starts_with("bbr")));
        Ok(rustix::net::send(socket, bytes, if *is_paced { SendFlags::empty() } else { SendFlags::MORE })?)
    }

    /// Sends as much of `range` as the socket takes, without copying it. It waits for the disk unless [`holds`] is true.
    pub(crate) fn send(socket: BorrowedFd<'_>, file: &File, range: &Range<u64>) -> io::Result<usize> {
        Ok(sendfile(socket, file, Some(&mut range.start.clone()), (range.end - range.start) as usize)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::fs::File;
    use std::io::{self, ErrorKind::Unsupported};
    use std::ops::Range;
    use std::os::fd::BorrowedFd;
    use std::path::Path;

    pub(crate) fn open(_: &Path) -> io::Result<File> {
        Err(Unsupported.into())
    }

    pub(crate) fn read_at(_: &File, _: &mut [u8], _: u64) -> io::Result<usize> {
        Err(Unsupported.into())
    }

    pub(crate) fn holds(_: &File, _: &Range<u64>) -> io::Result<bool> {
        Err(Unsupported.into())
    }

    pub(crate) fn send_head(_: BorrowedFd<'_>, _: &[u8]) -> io::Result<usize> {
        Err(Unsupported.into())
    }

    pub(crate) fn send(_: BorrowedFd<'_>, _: &File, _: &Range<u64>) -> io::Result<usize> {
        Err(Unsupported.into())
    }
}
