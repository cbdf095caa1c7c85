//! Checks the server's settings, the user's privileges and the tables.

use std::collections::HashMap;

use anyhow::Context;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::table::Definition;
use super::{LogStatus, is_access_denied, plain, server_code};
use crate::cdc::finding::Finding;
use crate::cdc::finding::Severity::{Error, Fatal, Warning};
use crate::cdc::source::{Source, Table};

const NO_SUCH_TABLE: [u16; 2] = [1146, 1049];

pub(super) async fn run(
    connection: &mut Conn,
    source: &Source,
    is_mariadb: bool,
    status: anyhow::Result<Option<LogStatus>>,
) -> anyhow::Result<Vec<Finding>> {
    let show =
        "SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image', 'gtid_mode',
                'binlog_row_metadata', 'log_bin_compress', 'read_only', 'log_slave_updates', 'log_replica_updates')";
    let settings = connection.query(show).await.map_err(plain)?.into_iter().collect();
    let (mut findings, user) = (of_settings(&settings, is_mariadb), user(connection).await?);
    let status = match status {
        Err(error) if is_access_denied(&error) => {
            let grant =
                format!("GRANT {} ON *.* TO {user};", if is_mariadb { "BINLOG MONITOR" } else { "REPLICATION CLIENT" });
            findings.push(Fatal.of("the user may not ask for the binary log's position").with_fix(grant));
            None
        }
        status => status?,
    };
    for table in &source.tables {
        let definition = Definition::read(connection, table, &source.url.database).await?;
        let lists = |list: &str| list.split(',').any(|schema| schema == definition.schema);
        if status.as_ref().is_some_and(|it| lists(&it.ignored) || !it.only.is_empty() && !lists(&it.only)) {
            let text = format!(
                "binlog-do-db or binlog-ignore-db keeps {} out of the log: change the server's file and restart it",
                table.name
            );
            findings.push(Fatal.of(text));
        }
        findings.extend(of_table(connection, table, &definition, &user).await?);
    }
    Ok(findings)
}

pub(super) async fn may_not_stream(connection: &mut Conn) -> anyhow::Result<Finding> {
    let grant = format!("GRANT REPLICATION SLAVE ON *.* TO {};", user(connection).await?);
    Ok(Fatal.of("the user may not read the binary log").with_fix(grant))
}

/// The account, quoted for a `GRANT`.
async fn user(connection: &mut Conn) -> anyhow::Result<String> {
    let account: String = connection.query_first("SELECT CURRENT_USER()").await.map_err(plain)?.context("no user")?;
    let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
    Ok([user, host].map(|part| format!("'{}'", part.replace('\'', "''"))).join("@"))
}

fn of_settings(settings: &HashMap<String, String>, is_mariadb: bool) -> Vec<Finding> {
    let get = |name: &str| settings.get(name).map_or("", String::as_str);
    let set = |name: &str, value: &str| match is_mariadb {
        true => {
            format!("SET GLOBAL {name} = '{value}'; -- and put {name} = {value} under [mysqld] in the server's file")
        }
        false => format!("SET PERSIST {name} = '{value}';"),
    };
    let mut findings = Vec::new();
    if get("log_bin") != "ON" {
        findings
            .push(Fatal.of("the binary log is off: put log_bin under [mysqld] in the server's file, and restart it"));
    }
    if get("read_only") == "ON" && ![get("log_slave_updates"), get("log_replica_updates")].contains(&"ON") {
        findings.push(
            Fatal.of(
                "this replica does not log what it replicates: give the primary's URL, or turn on log_slave_updates",
            ),
        );
    }
    let modes = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"];
    if !is_mariadb && get("gtid_mode") != "ON" {
        // The mode can only be raised one step at a time.
        let steps =
            modes.iter().skip_while(|mode| **mode != get("gtid_mode")).skip(1).map(|mode| set("gtid_mode", mode));
        let statements = Vec::from_iter([set("enforce_gtid_consistency", "ON")].into_iter().chain(steps));
        let text = "gtid_mode is not ON, so Levee cannot tell when a row is visible. With replicas, take each step on all servers";
        findings.push(Fatal.of(text).with_fix(statements.join(" ")));
    }
    let coarse = "so writes purge whole tables. Open connections keep the old setting";
    for (name, wanted) in [("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("log_bin_compress", "OFF")] {
        if ![wanted, ""].contains(&get(name)) {
            findings.push(Error.of(format!("{name} is {}, {coarse}", get(name))).with_fix(set(name, wanted)));
        }
    }
    if !["FULL", ""].contains(&get("binlog_row_metadata")) {
        let text = "binlog_row_metadata is not FULL, so the log has no column names and Levee has to go by their order";
        findings.push(Warning.of(text).with_fix(set("binlog_row_metadata", "FULL")));
    }
    findings
}

async fn of_table(
    connection: &mut Conn,
    table: &Table,
    definition: &Definition,
    user: &str,
) -> anyhow::Result<Vec<Finding>> {
    let (name, parts) = (&table.name, (&definition.schema, &definition.name));
    let quoted = [parts.0, parts.1].map(|part| format!("`{}`", part.replace('`', "``"))).join(".");
    if definition.columns.is_empty() {
        // `information_schema` does not say whether a table is missing or hidden.
        return match connection.query_drop(format!("SELECT 1 FROM {quoted} LIMIT 0")).await.map_err(plain) {
            Err(error) if is_access_denied(&error) => {
                let text = format!("the user may not see {name}, or no table has that name in that case");
                Ok(vec![Fatal.of(text).with_fix(format!("GRANT SELECT ON {quoted} TO {user};"))])
            }
            Err(error) if !server_code(&error).is_some_and(|code| NO_SUCH_TABLE.contains(&code)) => Err(error),
            _ => Ok(vec![Fatal.of(format!("there is no table {:?} in the database {:?}", parts.1, parts.0))]),
        };
    }
    let is_view = "SELECT table_type = 'VIEW' FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
    if connection.exec_first(is_view, parts).await.map_err(plain)? == Some(true) {
        return Ok(vec![Fatal.of(format!("{name} is a view: follow the tables that it reads"))]);
    }
    let mut findings = Vec::new();
    for wanted in &table.columns {
        match definition.column(wanted) {
            Some(column) if column.kind.is_some() => {}
            Some(column) => findings.push(Finding::unusable_type(name, wanted, &column.description)),
            None => findings.push(Finding::no_column(
                name,
                wanted,
                &Vec::from_iter(definition.columns.iter().map(|it| &*it.name)),
            )),
        }
    }
    let cascades = "SELECT DISTINCT referenced_table_name FROM information_schema.referential_constraints
                    WHERE constraint_schema = ? AND table_name = ?
                    AND (update_rule IN ('CASCADE', 'SET NULL') OR delete_rule IN ('CASCADE', 'SET NULL'))";
    for parent in connection.exec::<String, _, _>(cascades, parts).await.map_err(plain)? {
        let text = format!(
            "a change that cascades from {parent} to {name} is not in the log before MySQL 9.6: give the pages of {name} a group of {parent} too"
        );
        findings.push(Warning.of(text));
    }
    Ok(findings)
}
