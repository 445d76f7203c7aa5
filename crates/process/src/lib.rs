//! Runs a command, and kills all that it started.
//!
//! The command leads a process group of its own. On Linux, children that leave the group are found
//! too: by descent, by a mark in the environment that they inherit, and by their output pipe.

mod parallel;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

pub use parallel::in_parallel;

/// How long the processes get to clean up. make deletes a half-written target in this time.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);

/// A running command and its descendants. Dropping it kills them.
pub struct Tree {
    child: Child,
    leader: Pid,
    /// The name of a variable that only this tree's processes have.
    mark: String,
    /// How `/proc` names the output pipe.
    pipe: Option<PathBuf>,
}

impl Tree {
    /// Standard output and error share the returned pipe, so that their order is kept.
    pub fn spawn(mut command: Command) -> io::Result<(Self, pipe::Receiver)> {
        static SPAWNED: AtomicU64 = AtomicU64::new(0);
        let started = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let mark = format!(
            "WHOBROKE_TREE_{}_{started}_{}",
            std::process::id(),
            SPAWNED.fetch_add(1, Ordering::Relaxed)
        );
        let (reader, writer) = io::pipe()?;
        command
            .env(&mark, "1")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let child = command.spawn()?;
        let pipe = std::fs::read_link(format!("/proc/self/fd/{}", reader.as_raw_fd())).ok();
        let leader =
            child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound)?;
        Ok((Self { child, leader, mark, pipe }, pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?))
    }

    /// Waits for the command itself; what it left in the background keeps running.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Asks every process to stop, and then makes it.
    pub async fn kill(&mut self) {
        let mut members = self.signal(&[], Signal::TERM);
        let deadline = tokio::time::Instant::now() + GRACE;
        while tokio::time::Instant::now() < deadline && (self.is_running() || !members.is_empty()) {
            tokio::time::sleep(POLL).await;
            members = self.members(&members);
        }
        // A process may fork between the look and the signal.
        for _ in 0..50 {
            members = self.signal(&members, Signal::KILL);
            if members.is_empty() {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// A process that has already gone is what we wanted, so errors do not matter.
    fn signal(&self, known: &[Pid], signal: Signal) -> Vec<Pid> {
        let members = self.members(known);
        // Once the leader is reaped and its group is empty, the number may be anyone's.
        if self.child.id().is_some() || cfg!(not(target_os = "linux")) {
            let _ = kill_process_group(self.leader, signal);
        }
        for &pid in &members {
            let _ = kill_process(pid, signal);
        }
        members
    }

    /// The live processes of the tree, including `known` ones whose parents have died since.
    fn members(&self, known: &[Pid]) -> Vec<Pid> {
        let processes = live_processes();
        let writes_to_us = |pid: Pid| {
            self.pipe.is_some()
                && std::fs::read_link(format!("/proc/{}/fd/1", pid.as_raw_pid())).ok() == self.pipe
        };
        let reused = self.child.id().is_none() && processes.iter().any(|process| process.pid == self.leader);
        let belongs = |process: &&Process| {
            (!reused && process.group == Some(self.leader))
                || known.contains(&process.pid)
                || is_marked(process.pid, &self.mark)
                || writes_to_us(process.pid)
        };
        with_descendants(processes.iter().filter(belongs).map(|process| process.pid).collect(), &processes)
    }
}

/// Kills every process that has the variable `mark` set to 1, and their descendants: what a killed
/// parent left behind. Returns whether none is left, which only Linux can tell.
pub async fn sweep(mark: &str) -> bool {
    for _ in 0..250 {
        let processes = live_processes();
        let marked = processes.iter().map(|process| process.pid).filter(|&pid| is_marked(pid, mark));
        let left = with_descendants(marked.collect(), &processes);
        if left.is_empty() {
            return !processes.is_empty();
        }
        for pid in left {
            let _ = kill_process(pid, Signal::KILL);
        }
        tokio::time::sleep(POLL).await;
    }
    false
}

/// A process that was started in a group of its own.
#[derive(Clone)]
pub struct Leader {
    pub pid: u32,
    /// Once it is, its number may be anyone's as soon as its group is empty.
    pub is_reaped: bool,
}

/// Kills the leaders' groups at once, the processes that have all the `NAME=VALUE` of `marks`, and the
/// descendants of both. It needs no runtime.
pub fn kill_groups(leaders: &[Leader], marks: &[String]) {
    let pid = |leader: &Leader| Pid::from_raw(leader.pid.cast_signed());
    let mut known = Vec::new();
    // A process may fork between the look and the signal.
    for _ in 0..50 {
        let processes = live_processes();
        let is_reused =
            |leader: &Leader| leader.is_reaped && processes.iter().any(|it| Some(it.pid) == pid(leader));
        let groups: Vec<Pid> = leaders.iter().filter(|leader| !is_reused(leader)).filter_map(pid).collect();
        let belongs = |process: &&Process| {
            process.group.is_some_and(|group| groups.contains(&group))
                || known.contains(&process.pid)
                || (!marks.is_empty() && has_variables(process.pid, marks))
        };
        known = with_descendants(processes.iter().filter(belongs).map(|it| it.pid).collect(), &processes);
        for leader in leaders.iter().filter(|leader| !leader.is_reaped).filter_map(pid) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
        if known.is_empty() {
            break;
        }
        for &member in &known {
            let _ = kill_process(member, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn is_marked(pid: Pid, mark: &str) -> bool {
    has_variables(pid, &[format!("{mark}=1")])
}

fn has_variables(pid: Pid, entries: &[String]) -> bool {
    let environment = std::fs::read(format!("/proc/{}/environ", pid.as_raw_pid())).unwrap_or_default();
    entries.iter().all(|wanted| environment.split(|&byte| byte == 0).any(|entry| entry == wanted.as_bytes()))
}

fn with_descendants(mut members: Vec<Pid>, processes: &[Process]) -> Vec<Pid> {
    let mut next = 0;
    while let Some(&parent) = members.get(next) {
        let children = processes
            .iter()
            .filter(|process| process.parent == Some(parent) && !members.contains(&process.pid));
        members.extend(children.map(|process| process.pid).collect::<Vec<_>>());
        next += 1;
    }
    members
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.signal(&[], Signal::KILL);
    }
}

struct Process {
    pid: Pid,
    parent: Option<Pid>,
    group: Option<Pid>,
}

fn live_processes() -> Vec<Process> {
    let pid = |text: &str| Pid::from_raw(text.parse().ok().filter(|&number| number > 0)?);
    let read = |entry: std::fs::DirEntry| {
        let own = pid(entry.file_name().to_str()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The name before these fields may hold any bytes.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        (fields.next()? != "Z").then(|| Process {
            pid: own,
            parent: fields.next().and_then(pid),
            group: fields.next().and_then(pid),
        })
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}
