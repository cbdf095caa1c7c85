//! The tier's two threads. One makes every change to the folder. The other reads the folder into the index, so that the
//! node can serve and store meanwhile.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::DiskTier;
use super::folder::FileId;
use super::index::Arrival;
use super::queue::Change;
use super::reader::fingerprint;
use super::record::Record;

/// How often the writer looks whether the folder is still there, and whether another process has left it.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

struct Writer {
    /// `None` while the folder cannot be used.
    lock: Option<File>,
    /// Whether this process holds the lock. During an upgrade, the old one does until it exits.
    is_alone: bool,
    checked: Instant,
    /// Asks the other thread to read the folder.
    scans: SyncSender<()>,
}

pub(super) fn start(tier: &Arc<DiskTier>) -> io::Result<()> {
    let ((scans, asked), for_writer, for_scans) = (sync_channel(1), Arc::downgrade(tier), Arc::downgrade(tier));
    thread::Builder::new().name("disk-index".into()).spawn(move || scan_when_asked(&for_scans, &asked))?;
    thread::Builder::new().name("disk-writer".into()).spawn(move || {
        let mut writer = Writer { lock: None, is_alone: false, checked: Instant::now(), scans };
        if let Some(tier) = for_writer.upgrade() {
            writer.check(&tier);
            // A folder that cannot be written may still have entries to read.
            if writer.lock.is_none() {
                let _ = writer.scans.try_send(());
            }
        }
        while let Some(tier) = for_writer.upgrade() {
            writer.step(&tier);
        }
    })?;
    Ok(())
}

impl Writer {
    fn step(&mut self, tier: &DiskTier) {
        if let Some((id, change)) = tier.queue.next(CHECK_INTERVAL) {
            let made = match self.make(tier, id, &change) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    self.prepare(tier);
                    self.make(tier, id, &change)
                }
                made => made,
            };
            if let Err(error) = made {
                tier.failed(format!("a file cannot be written: {error}"));
            }
            tier.queue.finish(id, &change);
        }
        if self.checked.elapsed() >= CHECK_INTERVAL {
            self.check(tier);
            make_room(tier, 0);
            tier.open_files.sweep();
        }
    }

    fn check(&mut self, tier: &DiskTier) {
        self.checked = Instant::now();
        match &self.lock {
            Some(lock) if tier.folder.has(lock) => {
                if !self.is_alone && lock.try_lock().is_ok() {
                    self.begin_scan(tier, true);
                }
            }
            _ => self.prepare(tier),
        }
    }

    fn prepare(&mut self, tier: &DiskTier) {
        self.lock = None;
        match tier.folder.prepare() {
            Ok(lock) => {
                self.begin_scan(tier, lock.try_lock().is_ok());
                self.lock = Some(lock);
            }
            Err(error) => tier.failed(format!("its folder cannot be used: {error}")),
        }
    }

    fn begin_scan(&mut self, tier: &DiskTier, is_alone: bool) {
        self.is_alone = is_alone;
        tier.is_shared.store(!is_alone, Relaxed);
        // It fails only if a scan is due already.
        let _ = self.scans.try_send(());
    }

    fn make(&self, tier: &DiskTier, id: FileId, change: &Change) -> io::Result<()> {
        let record = change.value.as_ref().and_then(|value| Record::new(&change.key, value));
        let Some(record) = record.filter(|record| self.lock.is_some() && tier.index.can_hold(record.size())) else {
            tier.index.remove(id);
            tier.delete(id);
            return Ok(());
        };
        make_room(tier, record.size());
        let written = tier.folder.replace(id, |file| record.write(file)).inspect_err(|error| {
            // An older version must not be found in its place.
            tier.index.remove(id);
            tier.delete(id);
            if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
                // The disk is smaller than `size`. Free as much as was needed, so that old entries still give way.
                make_room(tier, tier.config.size.as_u64().saturating_sub(tier.index.totals().0) + record.size());
            }
        })?;
        tier.index.insert(id, written.len(), fingerprint(&written), Arrival::Written);
        tier.open_files.close(id);
        Ok(())
    }
}

fn make_room(tier: &DiskTier, bytes: u64) {
    while let Some(id) = tier.index.evict(bytes) {
        tier.delete(id);
        tier.evictions.fetch_add(1, Relaxed);
    }
}

fn scan_when_asked(tier: &Weak<DiskTier>, asked: &Receiver<()>) {
    while let Some(tier) = asked.recv().ok().and_then(|()| tier.upgrade()) {
        let (began, is_alone) = (Instant::now(), !tier.is_shared.load(Relaxed));
        for subfolder in 0..=u8::MAX {
            // Taken first, so that a file which is written during the listing is not taken for one that has gone.
            let mut gone = HashSet::<FileId>::from_iter(tier.index.ids_in(subfolder));
            for (id, bytes) in tier.folder.list(subfolder, is_alone) {
                gone.remove(&id);
                tier.index.insert(id, bytes, 0, Arrival::Found);
            }
            gone.into_iter().filter(|&id| !tier.folder.path_of(id).exists()).for_each(|id| tier.index.remove(id));
            tier.scanned.fetch_max(u32::from(subfolder) + 1, Release);
        }
        let ((bytes, files), seconds) = (tier.index.totals(), began.elapsed().as_secs_f32());
        tracing::info!(files, bytes, seconds, "the disk tier's index is loaded");
    }
}
