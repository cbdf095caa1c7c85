//! The Unix signals that control the process.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

#[derive(PartialEq)]
pub(super) enum SignalAction {
    Reload,
    ReopenLog,
    Stop,
    HandOver,
}

/// The handlers are installed when this is created. A signal that arrives during startup is queued, and does not kill
/// the process.
pub(super) struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
    quit: Signal,
    user_1: Signal,
}

impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            quit: signal(SignalKind::quit())?,
            user_1: signal(SignalKind::user_defined1())?,
        })
    }

    pub(super) async fn next(&mut self) -> SignalAction {
        tokio::select! {
            _ = self.hangup.recv() => SignalAction::Reload,
            _ = self.terminate.recv() => SignalAction::Stop,
            _ = self.interrupt.recv() => SignalAction::Stop,
            _ = self.quit.recv() => SignalAction::HandOver,
            _ = self.user_1.recv() => SignalAction::ReopenLog,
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
