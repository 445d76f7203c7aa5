//! `--warm`: a tool that tests use often is started once, paused before `main`, and forked for each command.
//!
//! The forks of one process share its address layout, which would hide what a test of determinism looks for. So
//! a tool may be paused several times over, and a test's first fork of it is of the first such process, its
//! second of the second, and so on.

pub mod rerun;
mod stats;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

pub use whobroke_warm::Forked;
use whobroke_warm::{Paused, Shim};

pub use stats::OtherExecutor;

use crate::launch::Launch;
use crate::sync::lock;
use rerun::Start;
use stats::{ColdReason, MAX_LAYOUTS, Stats};

/// A process is paused once it has been wanted this often.
const HEAVY_USE: u32 = 3;
/// Each paused process holds a few megabytes, and tests may make programs without end. The first processes of
/// tools and their further ones each have this limit.
const MAX_PAUSED: usize = 64;

/// The paused tools of a run.
pub struct Warm {
    shim: Shim,
    /// When the run began, by the clock that files get their times from.
    pub began: SystemTime,
    tools: Mutex<HashMap<PathBuf, Tool>>,
    stats: Mutex<Stats>,
}

#[derive(Default)]
struct Tool {
    layouts: [Layout; MAX_LAYOUTS],
    refusal: Option<String>,
}

/// One paused process of a tool, and so one address layout. It is started once it has enough `uses`.
#[derive(Default)]
struct Layout {
    uses: u32,
    paused: Option<Arc<Paused>>,
}

/// Forks the commands of one attempt at one test.
pub struct Forker {
    warm: Arc<Warm>,
    start: Start,
    /// How many forks of each tool the test has had.
    forks: Mutex<HashMap<PathBuf, usize>>,
}

impl Forker {
    pub fn new(warm: Arc<Warm>, start: Start) -> Self {
        Self { warm, start, forks: Mutex::default() }
    }

    /// Returns `None` if the command has not run, and must be started cold.
    pub fn fork(&self, launch: &Launch, streams: [&File; 3]) -> Option<Forked> {
        let forked = self.try_to_fork(launch, streams);
        let mut stats = lock(&self.warm.stats);
        match &forked {
            Ok(_) => stats.forked += 1,
            Err(reason) => *stats.cold.entry(reason.clone()).or_default() += 1,
        }
        forked.ok()
    }

    fn try_to_fork(&self, launch: &Launch, streams: [&File; 3]) -> Result<Forked, ColdReason> {
        if self.start == Start::Cold {
            return Err(ColdReason::Rerun);
        }
        // These two shape the address space when the program is loaded.
        if launch.limits.address_space.is_some() || launch.limits.stack.is_some() {
            return Err(ColdReason::Limits);
        }
        // The commands of a pipeline may start at once, and each must have a process of its own.
        let mut forks = lock(&self.forks);
        let number = forks.entry(launch.program.to_owned()).or_default();
        let paused = self.warm.paused(launch, *number)?;
        if !paused.is_unchanged() {
            lock(&self.warm.tools).remove(launch.program);
            return Err(ColdReason::ToolChanged);
        }
        if !paused.suits(launch.environment) {
            return Err(ColdReason::Environment);
        }
        *number += 1;
        paused.fork(launch, streams).map_err(|_| ColdReason::ForkFailed)
    }
}

impl Warm {
    pub fn new() -> io::Result<Self> {
        let shim = Shim::new()?;
        let began = shim.directory().metadata()?.modified()?;
        Ok(Self { shim, began, tools: Mutex::default(), stats: Mutex::default() })
    }

    /// Returns the tool's paused process of this number. It is started when it has been wanted often enough.
    fn paused(&self, launch: &Launch, number: usize) -> Result<Arc<Paused>, ColdReason> {
        let refused = |reason: String| ColdReason::Refused { tool: launch.program.to_owned(), reason };
        let mut tools = lock(&self.tools);
        let tool = tools.entry(launch.program.to_owned()).or_default();
        if let Some(reason) = &tool.refusal {
            return Err(refused(reason.clone()));
        }
        let layout = tool.layouts.get_mut(number).ok_or(ColdReason::NoLayoutLeft)?;
        if let Some(paused) = &layout.paused {
            return Ok(paused.clone());
        }
        layout.uses += 1;
        if layout.uses <= HEAVY_USE {
            return Err(ColdReason::EarlyUse);
        }
        let alike = if number == 0 { 0..1 } else { 1..MAX_LAYOUTS };
        let layouts = tools.values().flat_map(|tool| &tool.layouts[alike.clone()]);
        if layouts.filter(|layout| layout.paused.is_some()).count() >= MAX_PAUSED {
            return Err(ColdReason::TooManyPaused);
        }
        // Other tests go on while the tool loads. If two threads start it at once, the later process is kept.
        drop(tools);
        let started = Paused::start(launch, &self.shim).map(Arc::new);
        let mut tools = lock(&self.tools);
        let tool = tools.entry(launch.program.to_owned()).or_default();
        match &started {
            Ok(paused) => tool.layouts[number].paused = Some(paused.clone()),
            Err(reason) => tool.refusal = Some(reason.clone()),
        }
        started.map_err(refused)
    }

    /// Counts a test whose commands cannot be forked.
    pub fn count_test(&self, executor: OtherExecutor) {
        *lock(&self.stats).other_executors.entry(executor).or_default() += 1;
    }

    pub fn notes(&self) -> Vec<String> {
        lock(&self.stats).notes()
    }

    pub fn close(&self) {
        lock(&self.tools).clear();
        fs::remove_dir_all(self.shim.directory()).ok();
    }
}
