//! Child processes that keep a log and do not outlive their test.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::net::TcpStream;

use crate::{eventually, with_timeout};

const LOG_LINES_SHOWN: usize = 60;

/// One of the workspace's binaries: from `LEVEE_BIN_DIR`, or else of the profile that this program was built with.
pub fn binary(name: &str) -> PathBuf {
    let folder = env::var_os("LEVEE_BIN_DIR").map(PathBuf::from).unwrap_or_else(|| {
        let program = env::current_exe().expect("this program has a path");
        program.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).expect("it is in a folder").to_owned()
    });
    let path = folder.join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --workspace`, or use ./dev", path.display());
    path
}

/// A command that sees none of the caller's `LEVEE_*` settings, and finds Debian's servers without being root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LEVEE_")) {
        command.env_remove(name);
    }
    command.env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap_or_default()));
    command
}

/// Like [`command`], on one core if one is given. Children inherit the core.
pub fn pinned(program: impl AsRef<OsStr>, core: Option<usize>) -> Command {
    let Some(core) = core else { return command(program) };
    let mut taskset = command("taskset");
    taskset.arg("-c").arg(core.to_string()).arg(program);
    taskset
}

/// How one of Levee's programs is started.
#[derive(Default)]
pub(crate) struct Launch {
    pub core: Option<usize>,
    /// The folder of another build.
    pub binaries: Option<PathBuf>,
    /// Shell commands that run first, in the same process.
    pub prelude: Option<String>,
}

impl Launch {
    pub(crate) fn command(&self, name: &str) -> Command {
        let program = self.binaries.as_ref().map_or_else(|| binary(name), |folder| folder.join(name));
        let Some(prelude) = &self.prelude else { return pinned(program, self.core) };
        let mut shell = pinned("sh", self.core);
        shell.arg("-ec").arg(format!("{prelude}\nexec \"$0\" \"$@\"")).arg(program);
        shell
    }
}

/// The exit code and output of a command.
#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command that should end by itself.
pub async fn run(command: impl Into<tokio::process::Command>) -> CommandOutput {
    let mut command = command.into();
    let what = format!("{:?} ends", command.as_std().get_program());
    let output = with_timeout(&what, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let output = output.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.as_std().get_program()));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    CommandOutput { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A running server. Dropping it kills it and its descendants.
///
/// It stays in the caller's process group, so that Ctrl-C reaches it too.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: NamedTempFile,
    has_children: bool,
}

impl Process {
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        let log = tempfile::Builder::new().prefix("levee-log-").append(true).tempfile().expect("a file for the log");
        let output = || log.as_file().try_clone().expect("a second handle on the log");
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn().unwrap_or_else(|error| {
            panic!("cannot start {:?}: {error}. ./dev installs the servers that it needs", command.get_program())
        });
        Self { name: name.to_owned(), child: Mutex::new(child), log, has_children: true }
    }

    /// For a program that never forks. Killing it then needs no run of `ps`, which costs as much as a small test.
    pub(crate) fn without_children(mut self) -> Self {
        self.has_children = false;
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// The ids of this process and its descendants, parents first.
    pub fn process_tree(&self) -> Vec<u32> {
        let table = Command::new("ps").args(["-A", "-o", "pid=,ppid="]).output().expect("ps runs").stdout;
        let ids: Vec<u32> = String::from_utf8_lossy(&table).split_whitespace().flat_map(str::parse).collect();
        let mut family = vec![self.pid()];
        let mut next = 0;
        while let Some(&parent) = family.get(next) {
            family.extend(ids.chunks_exact(2).filter(|row| row[1] == parent).map(|row| row[0]));
            next += 1;
        }
        family
    }

    /// Standard output and standard error so far.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.child.lock().try_wait(), Ok(None))
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.is_running(), "{} ended before it could be sent {signal}", self.name);
        kill(Pid::from_raw(self.pid().cast_signed()), signal).expect("a child takes signals");
    }

    /// Kills it and its descendants with SIGKILL, and returns when it is gone.
    pub fn kill(&self) {
        if self.is_running() {
            for pid in if self.has_children { self.process_tree() } else { vec![self.pid()] } {
                // It may have ended since it was listed.
                let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL);
            }
            let _ = self.child.lock().wait();
        }
    }

    /// Waits until it ends by itself.
    pub async fn exit(&self) -> ExitStatus {
        eventually(&format!("{} exits", self.name), async || !self.is_running()).await;
        self.child.lock().wait().expect("it has exited")
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn stop(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.exit().await
    }

    /// Like [`eventually`], but fails at once if the process ends first.
    pub async fn wait_until(&self, what: &str, mut condition: impl AsyncFnMut() -> bool) {
        eventually(&format!("{} {what}", self.name), async || {
            let was_running = self.is_running();
            let holds = condition().await;
            assert!(holds || was_running, "{} ended while the test waited until it {what}", self.name);
            holds
        })
        .await;
    }

    pub async fn wait_for_port(&self, address: SocketAddr) {
        self.wait_until(&format!("listens on {address}"), async || TcpStream::connect(address).await.is_ok()).await;
    }

    pub async fn wait_for_log(&self, text: &str) {
        self.wait_until(&format!("logs {text:?}"), async || self.logs().contains(text)).await;
    }

    /// Resident memory, in bytes.
    pub fn resident_bytes(&self) -> u64 {
        let output = Command::new("ps").args(["-o", "rss=", "-p", &self.pid().to_string()]).output().expect("ps runs");
        String::from_utf8_lossy(&output.stdout).trim().parse::<u64>().expect("the process is running") * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let logs = self.logs();
            let lines: Vec<&str> = logs.lines().collect();
            let last = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("---- log of {} ({} lines) ----\n{last}", self.name, lines.len());
        }
    }
}
