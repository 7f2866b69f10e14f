//! What the kernel knows of a process: where it runs, its CPU time and its memory.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::ClockId;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Positions in /proc/PID/stat, counting from the field after the program's name.
const OWN_USER_TICKS: usize = 11;
const CHILDREN_USER_TICKS: usize = 13;
const CHILDREN_SYSTEM_TICKS: usize = 14;

/// CPU time used so far.
#[derive(Clone, Copy, Default)]
pub struct Cpu {
    pub user: Duration,
    pub total: Duration,
}

/// Which cores a process may run on.
#[derive(Clone, Copy)]
pub enum Cores {
    /// The first: for the load and the instances.
    Helpers,
    /// This many of the last: for what is measured.
    Measured(usize),
}

impl Cores {
    /// Runs `work` on these cores. Threads and processes that it starts stay on them.
    pub fn pin<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let allowed = sched_getaffinity(None)?;
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).collect();
        let chosen: Range<usize> = match self {
            Self::Helpers => 0..1,
            Self::Measured(count) => cores.len().saturating_sub(count)..cores.len(),
        };
        let mut pinned = CpuSet::new();
        cores[chosen].iter().for_each(|core| pinned.set(*core));
        sched_setaffinity(None, &pinned)?;
        let outcome = work();
        sched_setaffinity(None, &allowed)?;
        outcome
    }
}

impl Cpu {
    /// Of some running processes. The total is exact; the kernel samples the user part.
    pub fn of(processes: &[Pid]) -> Result<Self> {
        let mut sum = Self::default();
        for id in processes {
            sum.user += ticks(&id.to_string(), OWN_USER_TICKS)?;
            // The process's own clock, as it also counts the threads that have ended.
            let process = nix::unistd::Pid::from_raw(id.as_raw_pid());
            sum.total += Duration::from(ClockId::pid_cpu_clock_id(process)?.now()?);
        }
        Ok(sum)
    }

    /// Of this process's children that have ended.
    pub fn of_ended_children() -> Result<Self> {
        let user = ticks("self", CHILDREN_USER_TICKS)?;
        Ok(Self { user, total: user + ticks("self", CHILDREN_SYSTEM_TICKS)? })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            user: self.user.saturating_sub(earlier.user),
            total: self.total.saturating_sub(earlier.total),
        }
    }
}

fn ticks(process: &str, field: usize) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("stat has no name")?;
    let ticks: u32 = fields.split(' ').nth(field).context("stat is short")?.parse()?;
    Ok(Duration::from_secs(1) * ticks / rustix::param::clock_ticks_per_second() as u32)
}

/// A process's resident memory in megabytes.
pub fn resident_megabytes(process: Pid) -> Result<f64> {
    let pages = fs::read_to_string(format!("/proc/{process}/statm"))?;
    let pages: usize = pages.split(' ').nth(1).context("statm is short")?.parse()?;
    Ok((pages * rustix::param::page_size()) as f64 / 1e6)
}
