//! The `[memory]` table.

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryConfig {
    /// What the memory tier may hold. Zero turns it off.
    pub size: ByteSize,
    /// A larger body is stored in slices on disk, if it can be, and otherwise streams through.
    pub max_object_size: ByteSize,
}

impl Default for MemoryConfig {
    fn default() -> Self {
        Self { size: ByteSize::mib(256), max_object_size: ByteSize::mib(8) }
    }
}

impl MemoryConfig {
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.max_object_size > ByteSize::gib(1) {
            return Err(("max_object_size", "must be at most 1 GiB".into()));
        }
        Ok(())
    }
}
