//! `include`: finds the other files of a configuration, and merges them into the main one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use levee_shared::{ConfigDocument, ConfigError, ConfigFiles};
use toml::de::{DeTable, DeValue};

use super::defaults;

const MAX_FILES: usize = 10_000;
/// Several files may each add to these. Any other key may be in one file only.
const NAMED_TABLES: [&str; 5] = ["upstreams", "guards", "limits", "databases", "rooms"];

/// Reads the main file, and those that it includes.
pub(super) fn read(path: &Path) -> Result<ConfigFiles, ConfigError> {
    let mut files = ConfigFiles::read(path)?;
    let main = files.main()?;
    let included = list(&main.table, files.folder()).map_err(|cause| main.error_at("include", cause))?;
    let mut seen = BTreeSet::from_iter(path.canonicalize());
    for file in included.iter().filter(|file| file.canonicalize().map_or(true, |real| seen.insert(real))) {
        files.add(file)?;
    }
    Ok(files)
}

/// Each pattern's files are in alphabetical order. A pattern may match none, as in an empty folder of sites.
fn list(main: &DeTable<'_>, folder: &Path) -> Result<Vec<PathBuf>, String> {
    let Some(value) = main.get("include") else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    for item in value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items) {
        let pattern = item.get_ref().as_str().ok_or("expected a path such as \"sites/*.toml\", or a list of them")?;
        let Some(wildcard) = pattern.find(['*', '?', '[']) else {
            found.push(folder.join(pattern));
            continue;
        };
        let parent = folder.join(&pattern[..pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1)]).join(".");
        parent.read_dir().map_err(|error| format!("cannot read the folder of {pattern:?}: {error}"))?;
        let whole = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(pattern);
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let files = glob::glob_with(&whole.to_string_lossy(), options)
            .map_err(|error| format!("{pattern:?}: {}", error.msg))?;
        for file in files.take(MAX_FILES + 1) {
            found.push(file.map_err(|error| error.to_string())?);
        }
    }
    if found.len() > MAX_FILES { Err(format!("at most {MAX_FILES} files may be included")) } else { Ok(found) }
}

/// One document of all the files, in which the routes have their defaults.
pub(super) fn merge(files: &ConfigFiles) -> Result<ConfigDocument<'_>, ConfigError> {
    let mut document = files.main()?;
    document.table.remove("include");
    let common = defaults::take(&mut document.table, &DeTable::new(), files)?;
    defaults::apply(&mut document.table, &common);
    for mut table in files.added()? {
        let own = defaults::take(&mut table, &common, files)?;
        defaults::apply(&mut table, &own);
        add(&mut document.table, table, "").map_err(|(position, key)| {
            let cause = if key == "include" { "works only in the main file" } else { "is already set in another file" };
            files.error(Some(position), Some(key), cause)
        })?;
    }
    Ok(document)
}

/// The error is the position and the name of a key that cannot be added.
fn add<'a>(to: &mut DeTable<'a>, from: DeTable<'a>, parent: &str) -> Result<(), (usize, String)> {
    for (key, value) in from {
        let (name, span) = (format!("{parent}{}", key.get_ref()), value.span());
        match (to.get_mut(&key).map(|known| known.get_mut()), value.into_inner()) {
            (None, value) if name != "include" => drop(to.insert(key, toml::Spanned::new(span, value))),
            (Some(DeValue::Array(known)), DeValue::Array(more)) if name == "routes" => {
                more.into_iter().for_each(|route| known.push(route));
            }
            (Some(DeValue::Table(known)), DeValue::Table(more)) if NAMED_TABLES.contains(&name.as_str()) => {
                add(known, more, &format!("{name}."))?;
            }
            _ => return Err((key.span().start, name)),
        }
    }
    Ok(())
}
