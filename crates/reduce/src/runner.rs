//! Runs one command to its end, within a time and a memory limit.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use whobroke_process::{Leader, kill_groups, resident_bytes};

use crate::error::{Error, Result};
use crate::forker::Forker;

/// How often a command that is still running is looked at.
const TICK: Duration = Duration::from_millis(100);
const MAX_OUTPUT: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub time: Option<Duration>,
    /// Memory in use is counted, and not address space, of which a sanitizer takes terabytes.
    pub memory_mib: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Exited(i32),
    Signalled(i32),
    TooSlow,
    TooLarge,
}

pub(crate) struct Ran {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub took: Duration,
}

impl Ran {
    pub fn passed(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    pub fn has_met_a_limit(&self) -> bool {
        matches!(self.ending, Ending::TooSlow | Ending::TooLarge)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// How it ended, as the rest of a sentence about it.
    pub fn summary(&self) -> String {
        let ending = match self.ending {
            Ending::Exited(code) => format!("exits with {code}"),
            Ending::Signalled(signal) => format!("dies of signal {signal}"),
            Ending::TooSlow => return "takes longer than --timeout allows".to_owned(),
            Ending::TooLarge => return "takes more than --memory allows".to_owned(),
        };
        let lines =
            || self.stderr.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("BISECT: "));
        match lines().find(|line| re!("(?i)error").is_match(line)).or_else(|| lines().next()) {
            Some(line) => format!("{ending}: {}", whobroke_report::shorten(&whobroke_triage::safe(line))),
            None => ending,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Runner {
    pub limits: Limits,
    pub stop: Arc<AtomicBool>,
    pub deadline: Option<Instant>,
    pub forker: Arc<Forker>,
}

/// A process that leads its own group.
struct Started {
    pid: u32,
    ended: mpsc::Receiver<std::io::Result<ExitStatus>>,
}

/// Starts the command as a fork if there is a `forker` that can, and else as a fresh process.
fn start(command: &mut Command, forker: Option<&Forker>, stdout: &File, stderr: &File) -> Result<Started> {
    let (sender, ended) = mpsc::channel();
    if let Some(mut forked) = forker.and_then(|forker| forker.fork(command, stdout, stderr)) {
        let pid = forked.pid;
        std::thread::spawn(move || sender.send(forked.wait()));
        return Ok(Started { pid, ended });
    }
    command.process_group(0).stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = command
        .spawn()
        .map_err(|error| Error::file(command.get_program().as_ref(), format!("cannot run it: {error}")))?;
    let pid = child.id();
    std::thread::spawn(move || sender.send(child.wait()));
    Ok(Started { pid, ended })
}

fn read_all(mut file: File) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Runner {
    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed) || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub fn run(&self, command: &mut Command) -> Result<Ran> {
        self.run_within(command, None, self.limits, &|| {})
    }

    /// As `run`, but as a fork where that is possible.
    pub fn run_forked(&self, command: &mut Command) -> Result<Ran> {
        self.run_within(command, Some(&self.forker), self.limits, &|| {})
    }

    /// Runs a reducer, whose tries have the limits instead. `tick` is called now and then.
    pub fn run_unlimited(&self, command: &mut Command, tick: &dyn Fn()) -> Result<Ran> {
        self.run_within(command, None, Limits { time: None, memory_mib: None }, tick)
    }

    fn run_within(
        &self,
        command: &mut Command,
        forker: Option<&Forker>,
        limits: Limits,
        tick: &dyn Fn(),
    ) -> Result<Ran> {
        if self.is_stopped() {
            return Err(Error::Stopped);
        }
        let stdout = tempfile::tempfile()?;
        let stderr = tempfile::tempfile()?;
        let started = Instant::now();
        let Started { pid, ended } = start(command, forker, &stdout, &stderr)?;

        let kill = || kill_groups(&[Leader { pid, is_reaped: false }], &[]);
        let ending = loop {
            if let Ok(status) = ended.recv_timeout(TICK) {
                let status = status?;
                // A check may have left a helper running.
                if let Some(group) = Pid::from_raw(pid.cast_signed()) {
                    kill_process_group(group, Signal::KILL).ok();
                }
                break status.code().map_or(Ending::Signalled(status.signal().unwrap_or(0)), Ending::Exited);
            }
            if self.is_stopped() {
                kill();
                return Err(Error::Stopped);
            }
            if limits.time.is_some_and(|limit| started.elapsed() > limit) {
                kill();
                break Ending::TooSlow;
            }
            let printed = stdout.metadata()?.len() + stderr.metadata()?.len();
            if printed > MAX_OUTPUT
                || limits.memory_mib.is_some_and(|limit| resident_bytes(pid) >> 20 > limit)
            {
                kill();
                break Ending::TooLarge;
            }
            tick();
        };
        let stderr = String::from_utf8_lossy(&read_all(stderr)?).into_owned();
        Ok(Ran { ending, stdout: read_all(stdout)?, stderr, took: started.elapsed() })
    }
}
