//! The ids that a guard knows: a bloom filter, plus the ids added since that filter's download began.

use std::time::Instant;

use foldhash::HashMap;

use super::bloom::Bloom;

/// The most added ids that are kept outside the filter.
const MAX_ADDED: usize = 100_000;

pub(super) struct Filter {
    pub bloom: Bloom,
    pub ids: u64,
    pub built: Instant,
}

/// The sequence number of a download.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct DownloadId(u64);

/// The result of adding an id.
#[derive(Debug, PartialEq)]
pub(super) enum AddOutcome {
    Added,
    /// The added ids have just reached half of [`MAX_ADDED`], so it is time to rebuild the filter.
    HalfFull,
    /// The added ids exceeded [`MAX_ADDED`], so the whole set was invalidated.
    Overflowed,
}

#[derive(Default)]
pub(super) struct IdSet {
    filter: Option<Filter>,
    /// Each added id, with the latest download that had begun when it was added. That download may not contain the id,
    /// but later ones will.
    added: HashMap<u64, DownloadId>,
    /// The only download that may still be installed.
    latest: DownloadId,
}

impl IdSet {
    pub(super) fn is_absent(&self, id: u64) -> bool {
        self.filter.as_ref().is_some_and(|filter| !filter.bloom.contains(id) && !self.added.contains_key(&id))
    }

    pub(super) fn add(&mut self, id: u64) -> AddOutcome {
        let is_new = self.added.insert(id, self.latest).is_none();
        if self.added.len() > MAX_ADDED {
            self.invalidate();
            AddOutcome::Overflowed
        } else if is_new && self.added.len() == MAX_ADDED / 2 {
            AddOutcome::HalfFull
        } else {
            AddOutcome::Added
        }
    }

    /// Drops the filter, for when added ids may have been missed. No id counts as absent until a download that begins
    /// after this call is installed.
    pub(super) fn invalidate(&mut self) {
        *self = IdSet { latest: self.begin_download(), ..IdSet::default() };
    }

    pub(super) fn begin_download(&mut self) -> DownloadId {
        self.latest.0 += 1;
        self.latest
    }

    /// Installs a downloaded filter. Returns `false`, and changes nothing, if the download has been superseded or
    /// invalidated.
    pub(super) fn install(&mut self, download: DownloadId, filter: Filter) -> bool {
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
        let filter = self.filter.as_ref().map_or(0, |filter| filter.bloom.bytes());
        filter + self.added.capacity() * size_of::<(u64, DownloadId)>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter_of(ids: &[u64]) -> Filter {
        let mut bloom = Bloom::new(1000, 0.000_001);
        bloom.insert(ids.iter().copied());
        Filter { bloom, ids: ids.len() as u64, built: Instant::now() }
    }

    fn loaded(ids: &[u64]) -> IdSet {
        let mut id_set = IdSet::default();
        let download = id_set.begin_download();
        assert!(id_set.install(download, filter_of(ids)));
        id_set
    }

    #[test]
    fn a_rebuild_keeps_the_ids_added_since_it_began_and_no_others() {
        let mut id_set = loaded(&[1]);
        id_set.add(2);
        let download = id_set.begin_download();
        id_set.add(3);
        assert_eq!([1, 2, 3, 4].map(|id| id_set.is_absent(id)), [false, false, false, true]);
        assert!(id_set.install(download, filter_of(&[4])));
        assert_eq!([1, 2, 3, 4].map(|id| id_set.is_absent(id)), [true, true, false, false]);
    }

    #[test]
    fn a_download_that_began_before_a_gap_is_not_installed() {
        let mut id_set = loaded(&[1]);
        let before = id_set.begin_download();
        id_set.invalidate();
        assert!(!id_set.install(before, filter_of(&[1])));
        assert!(!id_set.is_absent(2));
        let after = id_set.begin_download();
        assert!(id_set.install(after, filter_of(&[1])));
        assert!(id_set.is_absent(2));
    }

    #[test]
    fn added_ids_past_the_bound_open_the_guard_instead_of_being_refused() {
        let mut id_set = loaded(&[]);
        let ids = 0..=MAX_ADDED as u64;
        let outcomes: Vec<_> =
            ids.clone().map(|id| id_set.add(id)).filter(|outcome| *outcome != AddOutcome::Added).collect();
        assert_eq!(outcomes, [AddOutcome::HalfFull, AddOutcome::Overflowed]);
        assert_eq!(id_set.bytes(), 0);
        assert!(ids.into_iter().all(|id| !id_set.is_absent(id)));
    }
}
