//! Collects a body that is to be stored, within the memory [`Budget`].
//!
//! A large body gets a memory mapping of its own, which returns to the system as soon as the body is dropped. The
//! allocator would keep that memory for later use.

use std::mem::replace;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::MmapMut;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::budget::{Budget, LARGE_BODY, Reservation};

/// Linux allows a process 65,530 mappings by default. Bodies beyond this number use the allocator.
static MAPPINGS: Semaphore = Semaphore::const_new(16_384);

pub(crate) struct BodyBuffer {
    storage: Storage,
    max_size: usize,
    reservation: Reservation,
}

/// Why a body cannot be collected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Overflow {
    TooLarge,
    NoRoom,
}

enum Storage {
    Heap(Vec<u8>),
    /// Only the first `length` bytes have been touched, so only they take memory.
    Mapped {
        map: MmapMut,
        length: usize,
        _permit: SemaphorePermit<'static>,
    },
}

impl BodyBuffer {
    /// A body of known `length` reserves all of its room now.
    pub(crate) fn new(budget: &Arc<Budget>, length: Option<u64>, max_size: usize) -> Result<Self, Overflow> {
        let length = Some(length.unwrap_or(0)).filter(|&length| length <= max_size as u64).ok_or(Overflow::TooLarge)?;
        let counted = Some(length as usize).filter(|&length| length > LARGE_BODY);
        let reservation = budget.reserve(counted.unwrap_or(0)).ok_or(Overflow::NoRoom)?;
        Ok(Self {
            storage: Storage::with_capacity(length as usize),
            max_size: counted.unwrap_or(max_size),
            reservation,
        })
    }

    /// Adds nothing on an error.
    pub(crate) fn extend(&mut self, piece: &[u8]) -> Result<(), Overflow> {
        let (before, after) = (self.as_slice().len(), self.as_slice().len() + piece.len());
        if after > self.max_size {
            return Err(Overflow::TooLarge);
        }
        if after > LARGE_BODY && !self.reservation.grow_to(after) {
            return Err(Overflow::NoRoom);
        }
        if before <= LARGE_BODY && after > LARGE_BODY && matches!(self.storage, Storage::Heap(_)) {
            self.storage.move_to(self.max_size);
        }
        self.storage.extend(piece);
        Ok(())
    }

    pub(crate) fn as_slice(&self) -> &[u8] {
        self.storage.as_ref()
    }

    /// A large result stays counted in the budget until it is dropped.
    pub(crate) fn freeze(mut self) -> Bytes {
        let length = self.as_slice().len();
        if length > LARGE_BODY && length < self.max_size / 2 {
            self.storage.move_to(length);
        }
        let body = match self.storage {
            Storage::Heap(bytes) => bytes.into_boxed_slice().into(),
            mapped => Bytes::from_owner(mapped),
        };
        if length > LARGE_BODY { self.reservation.attach(body) } else { body }
    }
}

impl Storage {
    fn with_capacity(capacity: usize) -> Self {
        let permit = (capacity > LARGE_BODY).then(|| MAPPINGS.try_acquire().ok()).flatten();
        match permit.and_then(|permit| Some((MmapMut::map_anon(capacity).ok()?, permit))) {
            Some((map, _permit)) => Self::Mapped { map, length: 0, _permit },
            None => Self::Heap(Vec::with_capacity(capacity)),
        }
    }

    fn move_to(&mut self, capacity: usize) {
        let old = replace(self, Self::with_capacity(capacity));
        self.extend(old.as_ref());
    }

    fn extend(&mut self, piece: &[u8]) {
        match self {
            Self::Heap(bytes) => bytes.extend_from_slice(piece),
            Self::Mapped { map, length, .. } => {
                map[*length..][..piece.len()].copy_from_slice(piece);
                *length += piece.len();
            }
        }
    }
}

impl AsRef<[u8]> for Storage {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped { map, length, .. } => &map[..*length],
        }
    }
}
