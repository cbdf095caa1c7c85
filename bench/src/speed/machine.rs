//! A process's CPU time and memory from `/proc`, and pinning to cores.

use std::fs;
use std::process::Command;

use anyhow::{Context, ensure};

/// The unit of the times in `/proc/*/stat`, which is the same on every Linux.
const TICKS_A_SECOND: f64 = 100.0;

/// A list of cores, as `taskset` takes it.
#[derive(Clone, Copy)]
pub struct Cores(pub &'static str);

impl Cores {
    /// For the load generator, the origin and Redis.
    pub const LOAD: Self = Self("0");
    pub const SERVER: Self = Self("1");
    pub const BOTH: Self = Self("0,1");

    /// Pins this process to these cores. Processes that it starts afterwards inherit them.
    pub fn pin_self(self) -> anyhow::Result<()> {
        output(Command::new("taskset").args(["-acp", self.0, &std::process::id().to_string()])).map(drop)
    }
}

/// Lets this process and its children hold the 10,000 connections that two rows need.
pub fn allow_many_connections() -> anyhow::Result<()> {
    output(Command::new("prlimit").args(["--nofile=16384:", "--pid", &std::process::id().to_string()])).map(drop)
}

/// Runs a program to its end, and returns what it printed.
pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}; is it installed?"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// User and system time so far of a process and its children (the workers of nginx and Varnish).
pub fn cpu_seconds(pid: u32) -> anyhow::Result<f64> {
    let mut ticks = 0;
    for folder in fs::read_dir("/proc")? {
        // Not every folder is a process, and a process may end at any time.
        let Ok(stat) = fs::read_to_string(folder?.path().join("stat")) else { continue };
        let Some((own, rest)) = stat.split_once(' ').zip(stat.rsplit_once(") ")) else { continue };
        let fields: Vec<&str> = rest.1.split(' ').collect();
        if own.0.parse() == Ok(pid) || fields[1].parse() == Ok(pid) {
            ticks += fields[11].parse::<u64>()? + fields[12].parse::<u64>()?;
        }
    }
    Ok(ticks as f64 / TICKS_A_SECOND)
}

pub fn resident_bytes(pid: u32) -> anyhow::Result<f64> {
    status_bytes(pid, "VmRSS:")
}

pub fn peak_resident_bytes(pid: u32) -> anyhow::Result<f64> {
    status_bytes(pid, "VmHWM:")
}

fn status_bytes(pid: u32, label: &str) -> anyhow::Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(label)).context("the process has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

/// The processor and the kernel, for the head of the report.
pub fn describe() -> anyhow::Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{}, Linux {}", model.map_or("unknown processor", |(_, name)| name), kernel.trim()))
}
