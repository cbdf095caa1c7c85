//! Logs to standard error.

mod queue;

use std::backtrace::Backtrace;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde::Deserialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::MakeWriter;

use self::queue::QueueWriter;
pub use self::queue::{dropped_log_lines, flush_logs};

/// The `[log]` table of the configuration.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    /// Whether to log one line for every request.
    pub access: bool,
    pub format: LogFormat,
    pub level: LogLevel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// An enum and not a `tracing` filter string, which would take a mistyped level for a module's name and log nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}

/// A filter in `RUST_LOG` overrides the level. Only the first call in a process takes effect.
pub fn init_logging(config: &LogConfig) {
    init(config, io::stderr);
}

/// Like [`init_logging`], but nothing waits for standard error, not even a panic. Call [`flush_logs`] before exiting.
pub fn start_logging(config: &LogConfig) {
    init(config, || QueueWriter);
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(backtrace = %Backtrace::capture(), "{panic}");
        // A panic of the main thread ends the process.
        if std::thread::current().name() == Some("main") {
            flush_logs();
        }
    }));
}

/// Ends a program's `main`. Unlike `eprintln!`, it neither hangs nor panics if standard error is unusable.
pub fn finish(program: &str, outcome: Result<(), impl Display>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let _never_fails = QueueWriter.write_all(format!("{program}: {error:#}\n").as_bytes());
    flush_logs();
    ExitCode::FAILURE
}

fn init(config: &LogConfig, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let level = match config.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    let filter = EnvFilter::builder().with_default_directive(level.into()).from_env_lossy();
    let builder = tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer).with_target(false);
    // It would report a failed write with `eprintln!`, which then panics.
    let builder = builder.log_internal_errors(false);
    let _already_set = match config.format {
        LogFormat::Text => builder.with_ansi(io::stderr().is_terminal()).try_init(),
        LogFormat::Json => builder.json().flatten_event(true).try_init(),
    };
}
