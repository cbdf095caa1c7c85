//! A position in the binary log as one number: the file's number, and below it the offset in that file.

use anyhow::Context;

const OFFSET_BITS: u32 = 40;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;
/// A file is closed after the transaction that takes it past 1 GiB, so no step back can look smaller than this.
const MAX_STEP: u32 = 3 << 30;

/// For a file such as `binlog.000012`, gives `binlog` and the position.
pub(super) fn parse(file: &str, offset: u64) -> anyhow::Result<(&str, u64)> {
    let parsed = file.rsplit_once('.').and_then(|(base_name, number)| Some((base_name, number.parse::<u64>().ok()?)));
    let (base_name, number) = parsed.with_context(|| format!("{file:?} is not the name of a binary log"))?;
    // After 16 million files the number wraps, which looks like a reset of the log and purges everything once.
    Ok((base_name, number << OFFSET_BITS | offset & OFFSET_MASK))
}

pub(super) fn file_and_offset(base_name: &str, position: u64) -> (String, u64) {
    (format!("{base_name}.{:06}", position >> OFFSET_BITS), position & OFFSET_MASK)
}

/// The position after an event whose header gives this offset. That has 32 bits, and wraps in a huge transaction.
///
/// An offset that is only a little lower belongs to an event that the server has repeated from the file's start.
pub(super) fn after_event(position: u64, end_offset: u32) -> u64 {
    match end_offset.wrapping_sub(position as u32) {
        step if step <= MAX_STEP => position + u64::from(step),
        _ => position,
    }
}

pub(in crate::cdc) fn is_same_file(one: u64, other: u64) -> bool {
    one >> OFFSET_BITS == other >> OFFSET_BITS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_rise_through_a_file_of_over_4_gib_and_into_the_next() {
        let (base_name, start) = parse("db.example-bin.999999", 4_294_967_000).unwrap();
        let wrapped = after_event(start, 100);
        assert_eq!(file_and_offset(base_name, wrapped), ("db.example-bin.999999".into(), (1 << 32) + 100));
        assert!(parse("db.example-bin.1000000", 4).unwrap().1 > wrapped);
    }
}
