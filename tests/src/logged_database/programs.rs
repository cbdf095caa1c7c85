//! Installs and starts the database servers' programs.

use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use nix::unistd::{Uid, User};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::Dialect;
use crate::{Process, command, run};

/// Each dialect's empty data folder, as a tar archive. Installing takes seconds, so it is done once.
static INSTALLED: [OnceCell<Vec<u8>>; 2] = [const { OnceCell::const_new() }; 2];

const POSTGRES: [&str; 7] = [
    "wal_level=logical",
    "max_slot_wal_keep_size=10GB",
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_buffers=32MB",
    "dynamic_shared_memory_type=mmap",
    "autovacuum=off",
];
const MARIADB: [&str; 8] = [
    "log_bin=binlog",
    "binlog_format=ROW",
    "binlog_row_metadata=FULL",
    "server_id=1",
    "bind_address=127.0.0.1",
    "socket=server.sock",
    "character_set_server=utf8mb4",
    "default_time_zone=+00:00",
];
const MYSQL: [&str; 3] = ["gtid_mode=ON", "enforce_gtid_consistency=ON", "mysqlx=OFF"];
const SMALL_INNODB: [&str; 2] = ["--innodb-buffer-pool-size=64M", "--innodb-log-file-size=16M"];
/// Only the administrator gets in without a password.
const PG_HBA: &str = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";

pub fn is_real_mysql() -> bool {
    env::var_os("LEVEE_TEST_MYSQLD").is_some()
}

/// PostgreSQL refuses to run as root.
fn owner(dialect: Dialect) -> Option<User> {
    (dialect == Dialect::Postgres && Uid::effective().is_root())
        .then(|| User::from_name("nobody").ok().flatten().expect("a user nobody"))
}

fn give_away(dialect: Dialect, path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).expect("it is ours");
    if let Some(owner) = owner(dialect) {
        chown(path, Some(owner.uid.as_raw()), Some(owner.gid.as_raw())).expect("root may give files away");
    }
}

/// Debian keeps them out of the `PATH`.
fn postgres_program(name: &str, folder: &Path) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let program = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
    let mut command = command(program.unwrap_or_else(|| PathBuf::from(name)));
    if let Some(owner) = owner(Dialect::Postgres) {
        command.uid(owner.uid.as_raw()).gid(owner.gid.as_raw());
    }
    command.current_dir(folder).arg("-D").arg(folder);
    command
}

fn mysql_program(name: &str, folder: &Path) -> Command {
    let mut command = command(env::var("LEVEE_TEST_MYSQLD").unwrap_or(name.into()));
    command.arg("--no-defaults").arg(format!("--datadir={}", folder.display())).args(SMALL_INNODB);
    command.args(Uid::effective().is_root().then_some("--user=root"));
    command
}

pub(super) async fn install(dialect: Dialect, folder: &Path, files: &[(&str, &str)]) {
    let archive = INSTALLED[dialect as usize].get_or_init(|| archive(dialect)).await;
    let mut tar = command("tar").arg("-xC").arg(folder).stdin(Stdio::piped()).spawn().expect("tar runs");
    tar.stdin.take().expect("it is piped").write_all(archive).expect("tar reads");
    assert!(tar.wait().expect("tar ends").success());
    for (name, contents) in [("pg_hba.conf", PG_HBA)].iter().chain(files) {
        fs::write(folder.join(name), contents).expect("the folder is writable");
        give_away(dialect, &folder.join(name), 0o600);
    }
}

async fn archive(dialect: Dialect) -> Vec<u8> {
    let temporary = TempDir::with_prefix("levee-database-").expect("a folder for the database");
    let folder = temporary.path();
    give_away(dialect, folder, 0o700);
    let (mut installer, arguments) = match dialect {
        Dialect::Postgres => {
            (postgres_program("initdb", folder), "--no-sync --username=postgres --encoding=UTF8 --locale=C")
        }
        Dialect::Mariadb if is_real_mysql() => (mysql_program("", folder), "--initialize-insecure"),
        Dialect::Mariadb => {
            (mysql_program("mariadb-install-db", folder), "--auth-root-authentication-method=normal --skip-test-db")
        }
    };
    installer.args(arguments.split(' '));
    let installed = run(installer).await;
    assert_eq!(installed.code, Some(0), "{installed:?}");
    command("tar").arg("-cC").arg(folder).arg(".").output().expect("tar runs").stdout
}

pub(super) fn spawn(dialect: Dialect, folder: &Path, port: u16, settings: &[String]) -> Process {
    let (mut server, defaults) = match dialect {
        Dialect::Postgres => (postgres_program("postgres", folder), POSTGRES.to_vec()),
        Dialect::Mariadb => {
            (mysql_program("mariadbd", folder), [&MARIADB[..], if is_real_mysql() { &MYSQL } else { &[] }].concat())
        }
    };
    let all = defaults.into_iter().chain(settings.iter().map(String::as_str));
    server.arg(format!("--port={port}")).args(all.map(|setting| format!("--{setting}")));
    Process::spawn(&dialect.to_string(), &mut server)
}
