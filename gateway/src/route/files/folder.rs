//! Opens the file for a path. Neither `..` nor a symlink can lead outside the root folder.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Component, Path};

use mime_guess::Mime;

pub(crate) const INDEX: &str = "index.html";

pub(super) struct OpenFile {
    pub file: File,
    pub metadata: Metadata,
    pub mime_type: Mime,
    /// The path named a folder, and this is its index page.
    pub is_index: bool,
}

pub(super) fn find(folder: &Path, path: &str, fallback: Option<&str>) -> io::Result<Option<OpenFile>> {
    let path = path.trim_start_matches('/');
    if path.contains('\0') || !is_public(Path::new(path)) {
        return Ok(None);
    }
    // Resolved for each request, because deployments switch a symlink such as `current`.
    let folder = folder.canonicalize()?;
    let wanted = folder.join(path);
    let is_index = wanted.is_dir();
    let found = open(&folder, &if is_index { wanted.join(INDEX) } else { wanted }, is_index)?;
    match (found, fallback) {
        (None, Some(fallback)) => open(&folder, &folder.join(fallback.trim_start_matches('/')), false),
        (found, _) => Ok(found),
    }
}

fn open(folder: &Path, path: &Path, is_index: bool) -> io::Result<Option<OpenFile>> {
    let real = match path.canonicalize() {
        Ok(real) => real,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
        // The path is missing, has a file as a parent, is too long, or has a symlink loop.
        Err(_) => return Ok(None),
    };
    // Only regular files are opened, because opening a named pipe would block indefinitely.
    if !real.strip_prefix(folder).map(outside_volume_folder).is_ok_and(is_public) || !real.is_file() {
        return Ok(None);
    }
    let file = File::open(real)?;
    let mime_type = mime_guess::from_path(path).first_or_octet_stream();
    Ok(Some(OpenFile { metadata: file.metadata()?, file, mime_type, is_index }))
}

/// Kubernetes mounts a ConfigMap as symlinks into a folder such as `..2027_01_01_10_00_00.123`. A request cannot name
/// that folder itself.
fn outside_volume_folder(real: &Path) -> &Path {
    let mut rest = real.components();
    match rest.next() {
        Some(Component::Normal(name)) if name.as_encoded_bytes().starts_with(b"..") && real != name => rest.as_path(),
        _ => real,
    }
}

/// Whether a relative path stays in its folder and has no hidden component (a dotfile). `.well-known` is allowed (RFC
/// 8615).
fn is_public(path: &Path) -> bool {
    path.components().all(|part| match part {
        Component::Normal(name) => name == ".well-known" || !name.as_encoded_bytes().starts_with(b"."),
        _ => false,
    })
}
