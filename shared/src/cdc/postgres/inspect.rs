//! Checks PostgreSQL's settings, the role and the tables, and creates the publication if the role may.

use anyhow::Context;
use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::catalog::{Definition, Relation};
use super::client::{APPLICATION, Client};
use crate::cdc::finding::Finding;
use crate::cdc::finding::Severity::{Error, Fatal, Warning};
use crate::cdc::source::{Source, Table};

const OLDEST_VERSION: u32 = 13;

pub(super) async fn run(client: &mut Client, source: &Source, may_create: bool) -> anyhow::Result<Vec<Finding>> {
    let version: u32 = client.row("SHOW server_version_num").await?.concat().parse()?;
    if version / 10_000 < OLDEST_VERSION {
        return Ok(vec![Fatal.of(format!("Levee needs PostgreSQL {OLDEST_VERSION} or later"))]);
    }
    let mut findings = of_server(client, source).await?;
    let mut unpublished = Vec::new();
    for table in &source.tables {
        let definition = Definition::read(client, table, &source.publication).await?;
        findings.extend(of_table(table, &definition));
        let mut relations = definition.relations.into_iter();
        let Some(root) = relations.next().filter(|root| matches!(&*root.kind, "r" | "p")) else { continue };
        // A publication lists a partitioned table itself, and not its partitions, only with this setting.
        if root.kind == "p" && root.is_published {
            let statement = format!(
                "ALTER PUBLICATION {} SET (publish_via_partition_root = false);",
                escape_identifier(&source.publication)
            );
            findings.push(
                Fatal
                    .of(format!("the publication would not show that a partition of {} is truncated", root.name))
                    .with_fix(statement),
            );
            continue;
        }
        let is_missing = |it: &Relation| it.kind == "r" && !it.is_published;
        let missing = Vec::from_iter(relations.filter(is_missing));
        if is_missing(&root) || root.kind == "p" && !missing.is_empty() {
            unpublished.push(root);
        } else {
            unpublished.extend(missing);
        }
    }
    let Some((statement, is_allowed)) = publishing(client, source, &unpublished, &mut findings).await? else {
        return Ok(findings);
    };
    if !is_allowed {
        let text = format!("the publication {} lacks tables, and only their owner may add them", source.publication);
        findings.push(Fatal.of(text).with_fix(statement));
    } else if may_create && findings.iter().all(|finding| finding.severity != Fatal) {
        client.query(&statement).await.with_context(|| format!("cannot run {statement}"))?;
        tracing::info!(database = source.name, "ran {statement}");
    }
    Ok(findings)
}

async fn of_server(client: &mut Client, source: &Source) -> anyhow::Result<Vec<Finding>> {
    let select = format!(
        "SELECT current_setting('wal_level'), pg_is_in_recovery(), current_setting('synchronous_standby_names'),
             current_setting('max_slot_wal_keep_size'), current_setting('max_replication_slots'),
             (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> {}), quote_ident(current_user),
             (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user)
                 OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER'))",
        escape_literal(&source.slot)
    );
    let [level, is_standby, standbys, kept, max_slots, other_slots, role, may_replicate] =
        client.rows(&select).await?.pop().context("the server gave no settings")?;
    let mut findings = Vec::new();
    if is_standby == "t" {
        findings.push(Fatal.of("this server is a standby: give the primary's URL"));
    }
    if level != "logical" {
        let text = format!("wal_level is {level}. This statement takes effect only when the server is restarted");
        findings.push(Fatal.of(text).with_fix("ALTER SYSTEM SET wal_level = logical;"));
    }
    if may_replicate != "t" {
        findings.push(
            Fatal.of(format!("the role {role} may not replicate")).with_fix(format!("ALTER ROLE {role} REPLICATION;")),
        );
    }
    let other_slots: u32 = other_slots.parse()?;
    if other_slots >= max_slots.parse()? {
        let statement = format!("ALTER SYSTEM SET max_replication_slots = {};", other_slots + 4);
        findings.push(
            Fatal
                .of("no replication slot is free, and the server must be restarted once more are allowed")
                .with_fix(statement),
        );
    }
    // A commit would wait for Levee, and Levee for the commit to become visible.
    if standbys.split([',', ' ', '(', ')', '"']).any(|name| name == "*" || name.eq_ignore_ascii_case(APPLICATION)) {
        let text =
            "synchronous_standby_names would take Levee for a standby, and block commits: name the real standbys";
        findings.push(
            Fatal
                .of(text)
                .with_fix("ALTER SYSTEM SET synchronous_standby_names = 'YOUR_STANDBY'; SELECT pg_reload_conf();"),
        );
    }
    if kept == "-1" {
        let text = "max_slot_wal_keep_size is unlimited, so the server's disk fills up if Levee stops for good";
        findings.push(
            Warning.of(text).with_fix("ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf();"),
        );
    }
    Ok(findings)
}

fn of_table(table: &Table, definition: &Definition) -> Vec<Finding> {
    let name = &table.name;
    match definition.relations.first().map(|root| &*root.kind) {
        Some("r" | "p") => {}
        Some(_) => {
            return vec![Fatal.of(format!("{name} is not a table; for a view, follow the tables that it reads"))];
        }
        None => {
            return vec![Fatal.of(format!(
                "there is no table {name:?}. Case matters, and one outside the search path is SCHEMA.TABLE"
            ))];
        }
    }
    let (mut findings, mut usable) = (Vec::new(), Vec::new());
    for wanted in &table.columns {
        match definition.columns.iter().find(|column| column.name == *wanted) {
            Some(column) if column.is_usable => usable.push(wanted),
            Some(column) => findings.push(Finding::unusable_type(name, wanted, &column.kind)),
            None => findings.push(Finding::no_column(
                name,
                wanted,
                &Vec::from_iter(definition.columns.iter().map(|it| &*it.name)),
            )),
        }
    }
    for Relation { name, is_logged, is_filtered, identity, .. } in
        definition.relations.iter().filter(|it| it.kind == "r")
    {
        let full_identity = format!("ALTER TABLE {name} REPLICA IDENTITY FULL;");
        if !is_logged {
            findings.push(Fatal.of(format!("{name} is unlogged")).with_fix(format!("ALTER TABLE {name} SET LOGGED;")));
        }
        if *is_filtered {
            findings.push(Fatal.of(format!("the publication has only some rows of {name}: use one without a WHERE")));
        }
        let lacking =
            Vec::from_iter(usable.iter().filter(|it| !identity.contains(it)).map(|it| format!("{name}.{it}")));
        if identity.is_empty() {
            let text = format!("{name} has no primary key, so publishing it would make its updates and deletes fail");
            findings.push(Fatal.of(text).with_fix(full_identity));
        } else if !lacking.is_empty() {
            let columns = lacking.join(", ");
            let text =
                format!("the log lacks the old values of {columns}, so each update or delete purges the whole table");
            findings.push(Error.of(text).with_fix(full_identity));
        }
    }
    findings
}

/// The statement that publishes these tables, and whether this role may run it. `None` if none is needed.
async fn publishing(
    client: &mut Client,
    source: &Source,
    tables: &[Relation],
    findings: &mut Vec<Finding>,
) -> anyhow::Result<Option<(String, bool)>> {
    let select = format!(
        "SELECT pubname IS NOT NULL, pubinsert AND pubupdate AND pubdelete AND pubtruncate,
             coalesce(pg_has_role(pubowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE'))
         FROM (SELECT) AS one LEFT JOIN pg_publication ON pubname = {}",
        escape_literal(&source.publication)
    );
    let [exists, is_complete, is_allowed] = client.rows(&select).await?.pop().context("the server gave no row")?;
    let publication = escape_identifier(&source.publication);
    if is_complete == "f" {
        let statement = format!("ALTER PUBLICATION {publication} SET (publish = 'insert, update, delete, truncate');");
        findings.push(
            Fatal.of(format!("the publication {publication} leaves out some kinds of change")).with_fix(statement),
        );
    }
    let mut names = Vec::from_iter(tables.iter().map(|table| &*table.name));
    names.sort_unstable();
    names.dedup();
    let statement = match (&*exists, names.join(", ")) {
        (_, names) if names.is_empty() => return Ok(None),
        ("t", names) => format!("ALTER PUBLICATION {publication} ADD TABLE {names};"),
        (_, names) => format!("CREATE PUBLICATION {publication} FOR TABLE {names};"),
    };
    Ok(Some((statement, is_allowed == "t" && tables.iter().all(|table| table.is_owned))))
}
