//! The `[disk]` table.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde::Deserialize;

use super::folder;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(crate) struct DiskConfig {
    /// A folder for this node alone. It is created if it is missing.
    pub path: PathBuf,
    /// What its files may take, each rounded up to a block.
    pub size: ByteSize,
    #[serde(default = "default_max_files")]
    pub max_files: u32,
}

fn default_max_files() -> u32 {
    5_000_000
}

impl DiskConfig {
    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.size < ByteSize::mib(2) {
            return Err(("size", "must be at least 2 MiB. To have no disk tier, leave out [disk]".into()));
        }
        if self.max_files < 10 {
            return Err(("max_files", "must be at least 10".into()));
        }
        folder::check(&self.path).map_err(|cause| ("path", cause))
    }
}
