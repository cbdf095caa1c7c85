//! Purges by prefix and by host. Every entry belongs to one group for each folder that its URL is in, and a host is its
//! root folder. So such a purge is one group in one record, however many entries it ends.

use std::fmt;

use levee_shared::Group;

use super::path;
use crate::app::http::Request;

/// A folder that is deeper than this counts as its ancestor at this depth.
const MAX_DEPTH: usize = 8;

/// All the URLs under one folder of one host, with any scheme and port.
pub(crate) struct Folder {
    host: String,
    /// Normalised, and with a slash at each end.
    path: String,
}

impl Folder {
    /// The smallest folder that holds every URL whose path starts with `prefix`. A `*` in it stands for any text.
    pub(crate) fn around(prefix: &Request<'_>) -> Self {
        let literal = prefix.path().split('*').next().unwrap_or_default();
        let path = path::normalise(&literal[..literal.rfind('/').map_or(0, |slash| slash + 1)]);
        Self { host: prefix.host_name().to_ascii_lowercase(), path: ancestors(&path).last().unwrap_or("/").into() }
    }

    /// What a record needs in order to purge it.
    pub(crate) fn groups(&self) -> [Group; 2] {
        [Group::folder(&self.host, &self.path), Group::UNKNOWN_TO_0_1]
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.host, self.path)
    }
}

/// The groups of the folders that the request's URL is in. `normalised` is its path.
pub(super) fn groups_of(request: &Request<'_>, normalised: &str) -> Vec<Group> {
    let host = request.host_name().to_ascii_lowercase();
    let mut groups: Vec<_> = ancestors(normalised).map(|folder| Group::folder(&host, folder)).collect();
    if normalised != request.path() {
        // An origin that does not decode `%2F` takes `/files/..%2Fa` to be in `/files/`.
        for as_sent in ancestors(request.path()) {
            let group = Folder::around(&Request { target: as_sent, ..*request }).groups()[0];
            groups.extend((!groups.contains(&group)).then_some(group));
        }
    }
    groups
}

/// `/`, `/a/` and `/a/b/` for `/a/b/c`.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').take(1 + MAX_DEPTH).map(|(slash, _)| &path[..=slash])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn around(host: &str, prefix: &str) -> Folder {
        Folder::around(&Request::plain("http", host, prefix))
    }

    #[test]
    fn a_prefix_stands_for_the_folder_in_which_it_ends() {
        for (prefix, folder) in [
            ("/img/", "/img/"),
            ("/img/logo", "/img/"),
            ("/img", "/"),
            ("/img/*", "/img/"),
            ("/a/*/b/", "/a/"),
            ("/a/b?next=/c/", "/a/"),
            ("//caf%C3%A9/./", "/café/"),
            ("/1/2/3/4/5/6/7/8/9/", "/1/2/3/4/5/6/7/8/"),
        ] {
            assert_eq!(around("Shop.test.:8080", prefix).to_string(), format!("shop.test{folder}"), "{prefix}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_prefix_of_a_url_purges_it(raw in "(/(a|b|\\*|\\.|\\.\\.|%2e%2E%2fa|%2f|%61|)){1,8}", cut: prop::sample::Index) {
            let groups = groups_of(&Request::plain("http", "a", &raw), &path::normalise(&raw));
            let prefix = &raw[..=cut.index(raw.len())];
            prop_assert!(groups.contains(&around("a", prefix).groups()[0]), "{}", prefix);
        }
    }
}
