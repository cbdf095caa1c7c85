//! Reads a CSV file of shops, as spreadsheets save it. No I/O.

use csv::{ReaderBuilder, StringRecord, Trim};
use serde::Serialize;
use serde_json::{Map, Value};

const MAX_SHOPS: usize = 5000;
/// A title, a `sep=;` and blank lines may come before the header, which has to be among this many rows.
const ROWS_SEARCHED: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Whole,
    Degrees,
}

/// Each column's field, its other name, and its kind. `type` is a type's name or its id.
const COLUMNS: [(&str, &str, Kind); 12] = [
    ("name", "", Kind::Text),
    ("type", "typeId", Kind::Text),
    ("x", "longitude", Kind::Degrees),
    ("y", "latitude", Kind::Degrees),
    ("images", "", Kind::Text),
    ("area", "", Kind::Text),
    ("address", "", Kind::Text),
    ("avgPrice", "", Kind::Whole),
    ("sold", "", Kind::Whole),
    ("comments", "", Kind::Whole),
    ("score", "", Kind::Whole),
    ("openHours", "", Kind::Text),
];
const REQUIRED: usize = 4;

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Mistake {
    pub line: usize,
    pub cause: String,
}

/// A row's line, and its filled cells by field or else why they cannot be read.
pub(super) type Row = (usize, Result<Map<String, Value>, Vec<String>>);

/// The error is a mistake that makes the whole file unreadable.
pub(super) fn read(file: &[u8]) -> Result<Vec<Row>, Mistake> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(file);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_garbled {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        return Err(Mistake { line, cause: "the text is not UTF-8: save the file as \"CSV UTF-8\"".into() });
    }
    let is_header = |record: &StringRecord| record.iter().filter_map(column).count() >= 2;
    let with_header = b",;\t".iter().find_map(|&separator| {
        let mut rows = records(&text, separator);
        let header = rows.by_ref().take(ROWS_SEARCHED).find(|(_, record)| is_header(record))?;
        Some((header, rows))
    });
    let no_header = || Mistake { line: 1, cause: "no row names the columns, such as name,type,x,y".into() };
    let ((line, header), rows) = with_header.ok_or_else(no_header)?;
    let columns = columns(&header).map_err(|cause| Mistake { line, cause })?;
    let rows = Vec::from_iter(rows.take(MAX_SHOPS + 1).map(|(line, record)| (line, fields(&columns, &record))));
    match rows.get(MAX_SHOPS) {
        Some(&(line, _)) => Err(Mistake { line, cause: format!("one file may have {MAX_SHOPS} shops: split it here") }),
        None if rows.is_empty() => Err(Mistake { line, cause: "no shop follows the header".into() }),
        None => Ok(rows),
    }
}

/// The rows that are not blank, each with the line on which it starts.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut reader = ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(Trim::All).delimiter(separator);
    let rows = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    rows.filter(|record| record.iter().any(|cell| !cell.is_empty())).filter_map(|record| {
        // The reader's position is before any empty lines that it skipped.
        let position = record.position()?;
        let skipped = text.bytes().skip(position.byte() as usize).take_while(|&byte| byte == b'\n').count();
        Some((position.line() as usize + skipped, record))
    })
}

/// Case, spaces and underscores in a heading make no difference.
fn column(heading: &str) -> Option<usize> {
    let heading = heading.replace([' ', '_', '-'], "");
    let is_named = |name: &str| !name.is_empty() && name.eq_ignore_ascii_case(&heading);
    COLUMNS.iter().position(|(name, other, _)| is_named(name) || is_named(other))
}

/// For each cell of the header, its index in `COLUMNS`. `None` for a cell that is blank.
fn columns(header: &StringRecord) -> Result<Vec<Option<usize>>, String> {
    let mut columns = Vec::new();
    for heading in header {
        match column(heading) {
            None if !heading.is_empty() => {
                return Err(format!("{heading:?} is none of the columns {}", COLUMNS.map(|it| it.0).join(", ")));
            }
            found @ Some(_) if columns.contains(&found) => return Err(format!("{heading:?} is there twice")),
            found => columns.push(found),
        }
    }
    match (0..REQUIRED).find(|index| !columns.contains(&Some(*index))) {
        Some(missing) => Err(format!("the column {} is missing", COLUMNS[missing].0)),
        None => Ok(columns),
    }
}

fn fields(columns: &[Option<usize>], record: &StringRecord) -> Result<Map<String, Value>, Vec<String>> {
    let (mut fields, mut causes) = (Map::new(), Vec::new());
    for (index, cell) in record.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        let Some((name, _, kind)) = columns.get(index).copied().flatten().map(|column| COLUMNS[column]) else {
            causes.push(format!("cell {} has no heading. Text with the separator in it needs quotes", index + 1));
            continue;
        };
        let value = match kind {
            // Most likely a quote that is never closed, which swallows the rows after it.
            Kind::Text if cell.contains('\n') => Err("on one line"),
            Kind::Text if cell.contains(|it: char| it.is_control() && it != '\t') => Err("free of control characters"),
            // Pasted text often has no-break spaces, which a search for the same words would not match.
            Kind::Text => Ok(cell.replace(['\u{a0}', '\u{202f}'], " ").into()),
            Kind::Whole => {
                cell.strip_suffix(".0").unwrap_or(cell).parse::<u32>().map(Value::from).or(Err("a whole number"))
            }
            // Degrees never reach a thousand, so a comma can only be a decimal one.
            Kind::Degrees => {
                cell.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite()).map(Value::from).ok_or("a number")
            }
        };
        match value {
            Ok(value) => drop(fields.insert(name.into(), value)),
            Err(expected) => {
                causes.push(format!("{name}: {:?} is not {expected}", String::from_iter(cell.chars().take(40))))
            }
        }
    }
    let is_blank = |index| columns.iter().zip(record).all(|(column, cell)| *column != Some(index) || cell.is_empty());
    causes.extend(
        (0..REQUIRED).filter(|&index| is_blank(index)).map(|index| format!("{}: is required", COLUMNS[index].0)),
    );
    if causes.is_empty() { Ok(fields) } else { Err(causes) }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_name_and_its_line_survive_any_way_of_saving(
            name in r#"[a-z茶][a-z ,;\t"'é=]{0,12}[a-z"]"#,
            separator in r"[,;\t]",
            end in r"\n|\r\n|\r",
            (has_mark, blank_lines) in (any::<bool>(), 0..3_usize),
        ) {
            let quoted = format!("\"{}\"", name.replace('"', "\"\""));
            let [header, row] = [["Name", "Type", "X", "Y"], [&quoted, "1", "\"120,5\"", "30"]].map(|it| it.join(&separator));
            let (mark, gap) = (if has_mark { "\u{feff}" } else { "" }, end.repeat(1 + blank_lines));
            let (line, fields) = read(format!("{mark}Our shops{end}{header}{gap}{row}{gap}").as_bytes()).unwrap().remove(0);
            let fields = fields.unwrap();
            prop_assert_eq!((line, fields["name"].as_str(), fields["x"].as_f64()), (3 + blank_lines, Some(&*name), Some(120.5)));
        }
    }
}
