//! What the operator asks of the process.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(PartialEq)]
pub(super) enum Order {
    Reload,
    Stop,
    HandOver,
}

/// Signals are kept from the moment that this exists, so one that arrives during the start is not fatal.
pub(super) struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
    quit: Signal,
}

impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            quit: signal(SignalKind::quit())?,
        })
    }

    pub(super) async fn next(&mut self) -> Order {
        tokio::select! {
            _ = self.hangup.recv() => Order::Reload,
            _ = self.terminate.recv() => Order::Stop,
            _ = self.interrupt.recv() => Order::Stop,
            _ = self.quit.recv() => Order::HandOver,
        }
    }

    /// Waits for SIGTERM or SIGINT, and leaves the other signals for `next`.
    pub(super) async fn stop(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
