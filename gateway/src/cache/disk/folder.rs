//! The tier's folder: a lock file, and 256 subfolders of files whose names only Levee would choose.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

const LOCK: &str = ".levee-lock";
const SUFFIX: &str = ".levee";

/// A file's name: the start of its key's hash. The file holds the whole key, so a collision is only a miss.
pub(super) type FileId = u64;

pub(super) fn id_of(key: &[u8]) -> FileId {
    blake3::hash(key).as_bytes().first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

pub(super) fn subfolder_of(id: FileId) -> u8 {
    id.to_be_bytes()[0]
}

pub(super) struct Folder {
    pub path: PathBuf,
    /// The name of this process's temporary files. Another process may be writing in the same folder.
    temporary: String,
    user: u32,
}

enum Name {
    Entry(FileId),
    Temporary,
}

fn parse(name: &str) -> Option<Name> {
    let (hex, rest) = name.strip_suffix(SUFFIX)?.split_at_checked(16)?;
    let id = u64::from_str_radix(hex, 16).ok().filter(|id| format!("{id:016x}") == hex)?;
    match rest {
        "" => Some(Name::Entry(id)),
        ".tmp" => Some(Name::Temporary),
        _ => None,
    }
}

/// Refuses a folder that holds anything but a disk tier. One that cannot be read passes: that costs only hits.
pub(super) fn check(path: &Path) -> Result<(), String> {
    let items = match fs::read_dir(path) {
        Ok(items) => Vec::from_iter(items.flatten()),
        Err(error) if error.kind() == ErrorKind::NotADirectory => return Err(format!("{path:?} is not a folder")),
        Err(_) => return Ok(()),
    };
    let was_used = items.iter().any(|item| item.file_name() == LOCK);
    let is_own_file = |item: fs::DirEntry| item.file_name().to_str().and_then(parse).is_some();
    for item in items.iter().filter(|item| item.file_name() != LOCK && item.file_name() != "lost+found") {
        let name = item.file_name().to_string_lossy().into_owned();
        let is_subfolder = u8::from_str_radix(&name, 16).is_ok_and(|number| format!("{number:02x}") == name)
            && item.file_type().is_ok_and(|kind| kind.is_dir());
        // Other caches have subfolders with such names too.
        let mut files = fs::read_dir(item.path()).into_iter().flatten().flatten().take(8);
        if !is_subfolder || !was_used && !files.all(is_own_file) {
            return Err(format!("{path:?} holds {name:?}, which is not Levee's. Name a new or empty folder"));
        }
    }
    Ok(())
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    // Opening a named pipe would otherwise block for ever.
    options.mode(0o600).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed());
    options
}

impl Folder {
    pub(super) fn new(path: PathBuf) -> Self {
        let temporary = format!("{:016x}.tmp{SUFFIX}", rand::random::<u64>());
        Self { path, temporary, user: rustix::process::geteuid().as_raw() }
    }

    /// Creates whatever is missing, and returns the lock file.
    pub(super) fn prepare(&self) -> io::Result<File> {
        check(&self.path).map_err(io::Error::other)?;
        let create = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        create(&self.path)?;
        let lock = private().write(true).create(true).open(self.path.join(LOCK))?;
        for subfolder in (0..=u8::MAX).map(|number| self.subfolder(number)) {
            create(&subfolder)?;
            if !self.owns(&fs::symlink_metadata(&subfolder)?) {
                return Err(io::Error::other(format!("{subfolder:?} belongs to another user")));
            }
        }
        Ok(lock)
    }

    /// False after the folder was deleted or replaced.
    pub(super) fn has(&self, lock: &File) -> bool {
        let found = fs::symlink_metadata(self.path.join(LOCK));
        found.and_then(|found| Ok(found.ino() == lock.metadata()?.ino())).unwrap_or(false)
    }

    pub(super) fn owns(&self, metadata: &fs::Metadata) -> bool {
        metadata.uid() == self.user
    }

    fn subfolder(&self, number: u8) -> PathBuf {
        self.path.join(format!("{number:02x}"))
    }

    pub(super) fn path_of(&self, id: FileId) -> PathBuf {
        self.path.join(format!("{:02x}/{id:016x}{SUFFIX}", subfolder_of(id)))
    }

    pub(super) fn open(&self, id: FileId) -> io::Result<File> {
        private().read(true).open(self.path_of(id))
    }

    /// A reader sees the old file or the new one, never a part. Nothing is synced: a file that a power cut has damaged
    /// fails its checksum.
    pub(super) fn replace(
        &self,
        id: FileId,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<fs::Metadata> {
        let temporary = self.subfolder(subfolder_of(id)).join(&self.temporary);
        let written = private().write(true).create_new(true).open(&temporary).and_then(|mut file| {
            write(&mut file)?;
            fs::rename(&temporary, self.path_of(id))?;
            file.metadata()
        });
        written.inspect_err(|_| drop(fs::remove_file(&temporary)))
    }

    pub(super) fn delete(&self, id: FileId) {
        let _ = fs::remove_file(self.path_of(id));
    }

    /// The entries in one subfolder, with their sizes. With `is_alone`, it deletes what dead processes were writing.
    pub(super) fn list(&self, number: u8, is_alone: bool) -> Vec<(FileId, u64)> {
        let items = fs::read_dir(self.subfolder(number)).into_iter().flatten().flatten();
        let entries = items.filter_map(|item| match parse(item.file_name().to_str()?)? {
            Name::Entry(id) => Some((id, item.metadata().ok().filter(fs::Metadata::is_file)?.len())),
            Name::Temporary => {
                if is_alone && item.file_name() != *self.temporary {
                    let _ = fs::remove_file(item.path());
                }
                None
            }
        });
        entries.filter(|(id, _)| subfolder_of(*id) == number).collect()
    }
}
