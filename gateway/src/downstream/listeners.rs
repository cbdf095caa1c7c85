//! The listening sockets: bound here, or inherited from the process that this one replaces.

use std::collections::HashSet;
use std::io;
use std::net::{SocketAddr, TcpListener};

use anyhow::{anyhow, bail};
use socket2::{Domain, Socket, Type};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Plain,
    Tls,
    Admin,
}

pub(crate) struct Listener {
    pub role: Role,
    /// As configured.
    pub address: SocketAddr,
    pub socket: TcpListener,
}

impl Role {
    fn setting(self) -> &'static str {
        match self {
            Self::Plain => "`listen` (--listen)",
            Self::Tls => "`tls.listen`",
            Self::Admin => "`admin.listen` (--admin)",
        }
    }
}

/// Refuses an address that is given twice.
pub(crate) fn check(wanted: &[(Role, SocketAddr)]) -> anyhow::Result<()> {
    let mut seen = HashSet::new();
    match wanted.iter().find(|(_, address)| address.port() != 0 && !seen.insert(*address)) {
        Some((role, address)) => bail!("{address} is given to two listeners: change {}", role.setting()),
        None => Ok(()),
    }
}

/// Binds every address. When `upgrading`, those that are in use are left out, for the old process to hand over.
pub(crate) fn bind_all(wanted: &[(Role, SocketAddr)], upgrading: bool) -> anyhow::Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for &(role, address) in wanted {
        let only_v6 = wanted.iter().any(|(_, other)| other.is_ipv4() && other.port() == address.port());
        match bind(address, only_v6) {
            Ok(socket) => listeners.push(Listener { role, address, socket }),
            Err(error) if upgrading && error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) => return Err(explain(role, address, &error)),
        }
    }
    Ok(listeners)
}

fn bind(address: SocketAddr, only_v6: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(only_v6)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

pub(crate) fn explain(role: Role, address: SocketAddr, error: &io::Error) -> anyhow::Error {
    let cause = match error.kind() {
        io::ErrorKind::AddrInUse => "the address is already in use. Stop the program that has it".to_owned(),
        io::ErrorKind::PermissionDenied => "permission denied. Give Levee CAP_NET_BIND_SERVICE".to_owned(),
        io::ErrorKind::AddrNotAvailable => "this machine does not have that address. Add it".to_owned(),
        _ => format!("{error}. Fix that"),
    };
    anyhow!("cannot listen on {address}: {cause}, or change {}", role.setting())
}
