//! Binary upgrade. The old process passes its listening sockets to the new one by Pingora's exchange over a Unix
//! socket. They are never closed, so no connection is refused.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, ensure};
use filedescriptor::FileDescriptor;
use pingora::server::Fds;
use tokio::task::spawn_blocking;

use super::listeners::{self, Listener, Role};

/// The most sockets that Pingora can receive in one hand-over.
const MAX_SOCKETS: usize = 32;

/// Checks that the upgrade socket's path is usable. Pingora would delete any file there, and panics if it cannot bind.
pub(crate) fn prepare(upgrade_socket: Option<&Path>) -> anyhow::Result<&Path> {
    ensure!(cfg!(target_os = "linux"), "--upgrade works only on Linux");
    let path = upgrade_socket.context("--upgrade needs `process.upgrade_socket` in the configuration")?;
    let is_free = fs::symlink_metadata(path).map_or(true, |found| found.file_type().is_socket());
    ensure!(is_free, "process.upgrade_socket: {} exists and is not a socket", path.display());
    let trial = path.with_file_name(format!(".levee-{}", std::process::id()));
    fs::File::create_new(&trial)
        .and_then(|_| fs::remove_file(&trial))
        .with_context(|| format!("process.upgrade_socket: cannot create {}", path.display()))?;
    Ok(path)
}

/// Waits about six seconds for the old process, and adds the sockets that `listeners` lacks.
pub(crate) async fn inherit(
    wanted: &[(Role, SocketAddr)],
    path: &Path,
    listeners: &mut Vec<Listener>,
) -> anyhow::Result<()> {
    tracing::info!("waiting for the listeners: send SIGQUIT to the old process now");
    let name = path.to_string_lossy().into_owned();
    let mut offered = spawn_blocking(move || {
        let mut offered = Fds::new();
        offered.get_from_sock(name.as_str()).map(|()| offered)
    })
    .await?
    .ok()
    .context(
        "no process handed its listeners over. Send the old one SIGQUIT within five seconds of starting the new one",
    )?;

    for &(role, address) in wanted {
        if !listeners.iter().any(|listener| listener.address == address) {
            let raw = offered.get(&address.to_string());
            let raw = raw.ok_or_else(|| listeners::explain(role, address, &ErrorKind::AddrInUse.into()))?;
            listeners.push(Listener {
                role,
                address,
                socket: OwnedFd::from(FileDescriptor::dup(raw)?.as_file()?).into(),
            });
        }
    }
    offered.close_unclaimed(&HashSet::new());
    Ok(())
}

/// Waits about five seconds for the new process.
pub(crate) async fn hand_over(path: &Path, listeners: &[Listener]) -> anyhow::Result<()> {
    ensure!(cfg!(target_os = "linux"), "it works only on Linux");
    ensure!(listeners.len() <= MAX_SOCKETS, "more than {MAX_SOCKETS} listeners cannot be handed over");
    let mut offer = Fds::new();
    for listener in listeners {
        offer.add(listener.address.to_string(), listener.socket.as_raw_fd());
    }
    let name = path.to_string_lossy().into_owned();
    let sent = spawn_blocking(move || offer.send_to_sock(name.as_str())).await?;
    sent.map(drop).with_context(|| format!("no process started with --upgrade is waiting at {}", path.display()))
}
