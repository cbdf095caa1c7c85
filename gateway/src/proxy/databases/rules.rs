//! Works out what changed rows purge. No I/O.

use std::collections::BTreeSet;
use std::sync::Once;

use levee_shared::cdc::{Changes, Row};
use levee_shared::{Group, Record};

use super::template::Template;
use crate::app::proxy::url::split_url;
use crate::app::route::Router;
use crate::app::route::guard::Guards;

/// A `[[databases.NAME.tables]]` table, with its templates parsed.
pub(crate) struct TableRules {
    pub(super) groups: Vec<Template>,
    pub(super) urls: Vec<Template>,
    /// A guard's name, and the id.
    pub(super) guard: Option<(String, Template)>,
    pub(super) table_groups: Vec<String>,
    /// Limits the warning about an id of the wrong kind to one.
    pub(super) unfit_id: Once,
}

/// Each name is kept once, however many rows give it.
#[derive(Default)]
struct Names {
    groups: BTreeSet<String>,
    urls: BTreeSet<String>,
}

impl TableRules {
    fn name_row(&self, row: &Row, names: &mut Names) {
        // A header cannot carry every character, so an origin may have encoded the value in its group's name.
        names.groups.extend(self.groups.iter().flat_map(|group| [group.fill(row), group.fill_encoded(row)]).flatten());
        names.urls.extend(self.urls.iter().filter_map(|url| url.fill_encoded(row)));
    }

    /// Returns false if nothing less than the whole cache covers the table's pages.
    fn name_table(&self, names: &mut Names) -> bool {
        names.groups.extend(
            self.groups.iter().filter_map(Template::constant).map(String::from).chain(self.table_groups.clone()),
        );
        names.urls.extend(self.urls.iter().filter_map(Template::constant).map(String::from));
        !self.table_groups.is_empty()
            || self.groups.iter().chain(&self.urls).all(|template| template.constant().is_some())
    }
}

pub(super) fn to_record(tables: &[TableRules], changes: &Changes, router: &Router, guards: &Guards) -> Record {
    let (mut record, mut names, mut purges_everything) = (Record::default(), Names::default(), false);
    for rules in changes.tables.iter().map(|&table| &tables[table]) {
        purges_everything |= !rules.name_table(&mut names);
        rules.guard.iter().for_each(|(guard, _)| record.open_guard(guard));
    }
    for change in &changes.rows {
        let rules = &tables[change.table];
        change.rows().filter(|_| !purges_everything).for_each(|row| rules.name_row(row, &mut names));
        if let Some((name, template)) = &rules.guard
            && let [old, Some(new)] = [&change.old, &change.new].map(|row| template.fill(row.as_ref()?))
            && old.as_ref() != Some(&new)
            && let Some(guard) = guards.get(name)
        {
            match guard.canonical(&new) {
                Some(id) => record.added.push((name.clone(), id.into())),
                None => rules.unfit_id.call_once(|| {
                    tracing::warn!(guard = name, id = ?new, "a row's id is not of the kind that the guard's `ids` names");
                }),
            }
        }
    }
    record.groups.extend(names.groups.iter().map(Group::named).chain(purges_everything.then_some(Group::ALL)));
    // No request can have a URL that does not parse, such as one that is far too long.
    for (_, host, target) in names.urls.iter().filter_map(|url| split_url(url).ok()) {
        record.groups.extend(router.groups_of_url(&host, &target));
    }
    record
}
