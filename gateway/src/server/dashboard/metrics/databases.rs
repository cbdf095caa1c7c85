//! The metrics of the databases that are followed.

use levee_shared::cdc::FollowerStatus;

use super::encoder::TextEncoder;

pub(super) fn write(out: &mut TextEncoder, databases: &[FollowerStatus]) {
    let each = |value: fn(&FollowerStatus) -> u64| databases.iter().map(move |it| (&it.name, value(it)));
    out.gauge("levee_database_following", "Whether the leader reads the log, and this node can ask the database.")
        .each("database", each(|it| it.is_following.into()));
    out.gauge("levee_database_leader", "Whether this node is the one that reads the log.")
        .each("database", each(|it| it.is_leader.into()));
    out.gauge("levee_database_lag_seconds", "For how long a commit may have gone unpurged.")
        .each("database", databases.iter().map(|it| (&it.name, it.lag_seconds)));
    out.gauge("levee_database_lag_bytes", "The size of the log that is yet to be followed.")
        .each("database", databases.iter().filter_map(|it| Some((&it.name, it.lag_bytes?))));
    out.counter("levee_database_rows_total", "Changed rows that this node has purged.")
        .each("database", each(|it| it.rows));
    out.counter("levee_database_table_purges_total", "Purges of a whole table, whose changed rows could not be named.")
        .each("database", each(|it| it.table_purges));
    out.counter("levee_database_syncs_total", "Syncs that succeeded.").each("database", each(|it| it.syncs));
    out.counter("levee_database_sync_failures_total", "Syncs that failed or took too long.")
        .each("database", each(|it| it.failed_syncs));
}
