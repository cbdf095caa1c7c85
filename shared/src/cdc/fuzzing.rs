//! What must hold for any input to the parsers of the databases' logs. The `levee-fuzz` crate calls these.

use super::batch::Batch;
use super::mysql::statement::{self, Statement};
use super::postgres::pgoutput::{Decoder, Followed};

/// The input is messages, each after one byte with its length. A row must have one value for each followed column.
pub fn pgoutput(mut input: &[u8]) -> Option<()> {
    let mut decoder = Decoder::new(vec![Followed { relations: vec![7], columns: Some(vec!["b".into()]) }]);
    let mut batch = Batch::new(1);
    while let Some(&length) = input.split_off_first() {
        decoder.decode(input.split_off(..usize::from(length))?, &mut batch)?;
    }
    let changes = batch.take()?.changes;
    assert!(changes.rows.iter().flat_map(|change| change.rows()).all(|row| row.len() == 1));
    Some(())
}

/// Any text is classified without a panic, and counts for a table that it names.
pub fn statement(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    Statement::parse(text);
    assert!(statement::is_in_schema(&format!("{text} shop.product"), "other", "shop"));
    statement::may_redefine(text, "shop", "product");
    Some(())
}
