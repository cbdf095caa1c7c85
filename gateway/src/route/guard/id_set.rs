//! What a guard knows: a filter, and the ids added since that filter's download began.

use std::time::Instant;

use bloomfilter::Bloom;
use foldhash::HashMap;

/// The most ids that are kept beside the filter.
const MAX_ADDED: usize = 100_000;

pub(super) struct Filter {
    pub bloom: Bloom<u64>,
    pub ids: u64,
    pub built: Instant,
}

/// A download's place in the order of downloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct Download(u64);

/// The room that is left for added ids.
#[derive(Debug, PartialEq)]
pub(super) enum Room {
    Enough,
    /// This id took up half of it.
    HalfGone,
    /// This id did not fit, and everything was forgotten.
    Overflowed,
}

#[derive(Default)]
pub(super) struct Members {
    filter: Option<Filter>,
    /// Each with the last download that began before it was added, and so may lack it.
    added: HashMap<u64, Download>,
    /// The only download that may still be installed.
    latest: Download,
}

impl Members {
    pub(super) fn lacks(&self, id: u64) -> bool {
        self.filter.as_ref().is_some_and(|filter| !filter.bloom.check(&id) && !self.added.contains_key(&id))
    }

    pub(super) fn add(&mut self, id: u64) -> Room {
        let is_new = self.added.insert(id, self.latest).is_none();
        if self.added.len() > MAX_ADDED {
            self.forget();
            Room::Overflowed
        } else if is_new && self.added.len() == MAX_ADDED / 2 {
            Room::HalfGone
        } else {
            Room::Enough
        }
    }

    /// Some ids may have been missed: nothing is lacking until a download that begins after this is installed.
    pub(super) fn forget(&mut self) {
        *self = Members { latest: self.begin_download(), ..Members::default() };
    }

    pub(super) fn begin_download(&mut self) -> Download {
        self.latest.0 += 1;
        self.latest
    }

    /// Returns whether the filter was taken.
    pub(super) fn install(&mut self, download: Download, filter: Filter) -> bool {
        if download != self.latest {
            return false;
        }
        self.filter = Some(filter);
        self.added.retain(|_, added_during| *added_during >= download);
        self.added.shrink_to_fit();
        true
    }

    pub(super) fn filter(&self) -> Option<&Filter> {
        self.filter.as_ref()
    }

    pub(super) fn added(&self) -> usize {
        self.added.len()
    }

    pub(super) fn bytes(&self) -> usize {
        let filter = self.filter.as_ref().map_or(0, |filter| filter.bloom.as_slice().len());
        filter + self.added.capacity() * size_of::<(u64, Download)>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter_of(ids: &[u64]) -> Filter {
        let mut bloom = Bloom::new_with_seed(1024, 100, &std::array::from_fn(|at| at as u8)).unwrap();
        ids.iter().for_each(|id| bloom.set(id));
        Filter { bloom, ids: ids.len() as u64, built: Instant::now() }
    }

    fn loaded(ids: &[u64]) -> Members {
        let mut members = Members::default();
        let download = members.begin_download();
        assert!(members.install(download, filter_of(ids)));
        members
    }

    #[test]
    fn a_rebuild_keeps_the_ids_added_since_it_began_and_no_others() {
        let mut members = loaded(&[1]);
        members.add(2);
        let download = members.begin_download();
        members.add(3);
        assert_eq!([1, 2, 3, 4].map(|id| members.lacks(id)), [false, false, false, true]);
        assert!(members.install(download, filter_of(&[4])));
        assert_eq!([1, 2, 3, 4].map(|id| members.lacks(id)), [true, true, false, false]);
    }

    #[test]
    fn a_download_that_began_before_a_gap_is_not_installed() {
        let mut members = loaded(&[1]);
        let before = members.begin_download();
        members.forget();
        assert!(!members.install(before, filter_of(&[1])));
        assert!(!members.lacks(2));
        let after = members.begin_download();
        assert!(members.install(after, filter_of(&[1])));
        assert!(members.lacks(2));
    }

    #[test]
    fn added_ids_past_the_bound_open_the_guard_instead_of_being_refused() {
        let mut members = loaded(&[]);
        let ids = 0..=MAX_ADDED as u64;
        let alarms: Vec<_> = ids.clone().map(|id| members.add(id)).filter(|room| *room != Room::Enough).collect();
        assert_eq!(alarms, [Room::HalfGone, Room::Overflowed]);
        assert_eq!(members.bytes(), 0);
        assert!(ids.into_iter().all(|id| !members.lacks(id)));
    }
}
