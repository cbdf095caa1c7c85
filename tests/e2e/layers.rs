//! The gateway's source tree keeps its shape: imports go one way, and Pingora stays at the edges.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each folder may import only from those after it.
const LAYERS: [&str; 8] = ["server", "downstream", "proxy", "route", "cache", "upstream", "observe", "http"];

struct Module {
    /// Such as `["proxy", "fill", "tee"]`.
    path: Vec<String>,
    /// Without its comment lines.
    code: String,
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../gateway/src")
}

/// Every module in the eight folders.
fn modules() -> Vec<Module> {
    let (mut modules, mut unread) = (Vec::new(), LAYERS.map(|layer| vec![layer.to_owned()]).to_vec());
    while let Some(path) = unread.pop() {
        let folder = source().join(path.join("/"));
        for file in fs::read_dir(&folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
            if file.extension().is_some_and(|extension| extension == "rs") {
                unread.push([path.clone(), vec![file.file_stem().unwrap().to_str().unwrap().to_owned()]].concat());
            }
        }
        let text = fs::read_to_string(folder.with_extension("rs")).unwrap();
        modules.push(Module { path, code: text.lines().filter(|line| !line.trim_start().starts_with("//")).collect() });
    }
    modules
}

impl Module {
    /// The names that directly follow `prefix`: `a` for `PREFIXa::b`, and `a` and `c` for `PREFIX{a::b, c}`.
    fn names_after(&self, prefix: &str) -> Vec<&str> {
        let mut names = Vec::new();
        for rest in self.code.split(prefix).skip(1) {
            let items =
                rest.strip_prefix('{').map_or(vec![rest], |list| list.split(';').next().unwrap().split(',').collect());
            names.extend(
                items.iter().filter_map(|item| item.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next()),
            );
        }
        names
    }
}

#[test]
fn the_source_has_only_the_eight_folders_and_the_crate_root() {
    let stems = fs::read_dir(source()).unwrap().map(|entry| entry.unwrap().path().file_stem().unwrap().to_owned());
    let expected = LAYERS.into_iter().chain(["compat", "fuzzing", "lib", "main"]).map(Into::into);
    assert_eq!(BTreeSet::from_iter(stems), BTreeSet::from_iter(expected));
}

#[test]
fn a_folder_imports_only_from_those_below_it_and_never_from_compat() {
    let mut imports = 0;
    for module in modules() {
        let below = &LAYERS[LAYERS.iter().position(|layer| *layer == module.path[0]).unwrap()..];
        for layer in module.names_after("crate::app::") {
            assert!(below.contains(&layer), "{:?} imports from {layer}, which is above it", module.path);
            imports += 1;
        }
        // Every other name at the crate's root is one of `compat`'s.
        for name in module.names_after("crate::") {
            assert!(["app", "seeded"].contains(&name), "{:?} uses crate::{name}", module.path);
        }
        // Either of these could reach another folder without being seen above.
        let climbs_out =
            module.code.contains("super::super") || module.path.len() == 1 && module.code.contains("super::");
        assert!(!climbs_out, "{:?} should name other folders by `crate::app::`", module.path);
    }
    assert!(imports > 100, "only {imports} imports were found");
}

#[test]
fn modules_side_by_side_import_each_other_without_a_cycle() {
    let modules = modules();
    let mut imports = BTreeMap::<Vec<String>, BTreeSet<Vec<String>>>::new();
    for module in &modules {
        // An import by a module also counts as one by each of its parents.
        for depth in 1..module.path.len() {
            let (parent, own) = (&module.path[..depth], &module.path[..=depth]);
            let mut names = module.names_after(&format!("crate::app::{}::", parent.join("::")));
            if own == module.path {
                names.extend(module.names_after("super::"));
            }
            let siblings = names.into_iter().map(|name| [parent, &[name.to_owned()]].concat());
            imports.entry(own.to_vec()).or_default().extend(siblings.filter(|sibling| sibling != own));
        }
    }
    assert!(imports.values().flatten().count() > 100, "too few imports were found");
    // Remove modules that import nothing that is left. Whatever remains is in a cycle, or imports one.
    while let Some(leaf) =
        imports.keys().find(|module| imports[*module].iter().all(|to| !imports.contains_key(to))).cloned()
    {
        imports.remove(&leaf);
    }
    assert!(imports.is_empty(), "there is a cycle among {:?}", imports.keys());
}

#[test]
fn only_downstream_and_upstream_use_pingora() {
    let users = modules().into_iter().filter(|module| module.code.contains("pingora::"));
    let layers: BTreeSet<_> = users.map(|module| module.path[0].clone()).collect();
    assert_eq!(Vec::from_iter(layers), ["downstream", "upstream"]);
}
