//! Replaces `{ env = "NAME" }` and `{ file = "path" }` with the text that they stand for.

use std::io::Read;
use std::path::Path;
use std::{env, fs};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MAX_FILE_SIZE: u64 = 1 << 20;
/// In these tables, `env` or `file` is an ordinary key, such as the name of a header.
const WITH_OWN_KEYS: [&str; 5] = ["request_headers", "response_headers", "headers", "cookies", "log"];

/// Adds each text to `secrets`. The error is a position and the cause.
pub(super) fn in_table(
    table: &mut DeTable<'_>,
    folder: &Path,
    secrets: &mut Vec<String>,
) -> Result<(), (usize, String)> {
    table.iter_mut().try_for_each(|(key, value)| match value.get_mut() {
        DeValue::Table(inner) if WITH_OWN_KEYS.contains(&&**key.get_ref()) => in_table(inner, folder, secrets),
        _ => in_value(value, folder, secrets),
    })
}

fn in_value(value: &mut Spanned<DeValue<'_>>, folder: &Path, secrets: &mut Vec<String>) -> Result<(), (usize, String)> {
    let position = value.span().start;
    match value.get_mut() {
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| in_value(item, folder, secrets)),
        DeValue::Table(table) => {
            let Some(text) = look_up(table, folder) else { return in_table(table, folder, secrets) };
            let text = text.map_err(|cause| (position, cause))?;
            secrets.push(text.clone());
            *value.get_mut() = DeValue::String(text.into());
            Ok(())
        }
        _ => Ok(()),
    }
}

/// `None` for an ordinary table. Empty text is an error, since it would remove a header or turn a password off.
fn look_up(table: &DeTable<'_>, folder: &Path) -> Option<Result<String, String>> {
    let (kind, name) = table.iter().next().filter(|_| table.len() == 1)?;
    let name = name.get_ref().as_str()?;
    let (what, text) = match &**kind.get_ref() {
        "env" => (format!("the variable {name}"), env::var(name).map_err(|_| "it is not set".to_owned())),
        "file" => (folder.join(name).display().to_string(), read(&folder.join(name))),
        _ => return None,
    };
    let text = text.and_then(|text| if text.is_empty() { Err("it is empty".into()) } else { Ok(text) });
    Some(text.map_err(|cause| format!("cannot use {what}: {cause}")))
}

/// Leaves out the byte-order mark and the final white space that an editor adds.
fn read(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = fs::File::open(path).and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_string(&mut text));
    if read.map_err(|error| error.to_string())? as u64 > MAX_FILE_SIZE {
        return Err("it is larger than 1 MiB".into());
    }
    Ok(text.trim_start_matches('\u{feff}').trim_end().to_owned())
}
