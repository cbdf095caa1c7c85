//! Ports that no other test is given, in this run or in another on the same machine.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

use parking_lot::Mutex;

/// Below the ranges that Linux and macOS take for outgoing connections, so a port stays free while its server is down.
/// Above 10080, which browsers refuse to connect to.
const PORTS: Range<u16> = 10_100..32_000;
const BLOCK: u16 = 100;

/// A run owns a block of ports for as long as it listens on the block's first one.
struct Blocks {
    claims: Vec<TcpListener>,
    unused: Range<u16>,
}

static BLOCKS: Mutex<Blocks> = Mutex::new(Blocks { claims: Vec::new(), unused: 0..0 });

fn listen(port: u16) -> Option<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()
}

/// Binds without listening. A child that another thread is starting holds a copy of the socket for a moment, and a
/// listening copy would keep the port from its user.
fn probe(port: u16) -> std::io::Result<()> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())
}

pub fn free_port() -> u16 {
    let mut blocks = BLOCKS.lock();
    loop {
        if let Some(port) = blocks.unused.find(|&port| probe(port).is_ok()) {
            return port;
        }
        let (first, claim) = PORTS
            .step_by(BLOCK.into())
            .find_map(|port| Some((port, listen(port)?)))
            .expect("no block of ports is free");
        blocks.claims.push(claim);
        blocks.unused = first + 1..first + BLOCK;
    }
}

/// A free port on 127.0.0.1.
pub fn free_address() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, free_port()).into()
}
