//! What every step needs: a scratch directory, a way to run commands, and a way to talk to the user.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;

use crate::error::Result;
use crate::forker::Forker;
use crate::request::{Progress, Request};
use crate::runner::{Limits, Runner};

/// Unless the user sets a limit, a try may take this many times as long as the first.
const SLOWDOWN: u32 = 10;
const LEAST_TRY_TIME: Duration = Duration::from_secs(10);
const FIRST_TRY_TIME: Duration = Duration::from_secs(1800);

pub(crate) struct Workbench<'a> {
    pub request: &'a Request,
    pub runner: Runner,
    scratch: TempDir,
    tell: &'a (dyn Fn(Progress) + Sync),
    notes: Mutex<Vec<String>>,
}

impl<'a> Workbench<'a> {
    pub fn new(request: &'a Request, tell: &'a (dyn Fn(Progress) + Sync)) -> Result<Self> {
        // Thousands of crashes would otherwise each leave a core file.
        setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) }).ok();
        let limits = Limits {
            time: Some(request.try_time.unwrap_or(FIRST_TRY_TIME)),
            memory_mib: Some(request.try_memory_mib),
        };
        let deadline = request.max_time.and_then(|limit| Instant::now().checked_add(limit));
        let temporary = std::path::absolute(std::env::temp_dir())?;
        Ok(Self {
            request,
            runner: Runner { limits, stop: request.stop.clone(), deadline, forker: Arc::new(Forker::new()) },
            scratch: tempfile::Builder::new().prefix("whobroke-reduce-").tempdir_in(temporary)?,
            tell,
            notes: Mutex::default(),
        })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Makes a directory that lasts until the work is done.
    pub fn new_directory(&self) -> Result<PathBuf> {
        Ok(tempfile::tempdir_in(self.scratch())?.keep())
    }

    /// Sets the time limit of the tries from how long the first one took.
    pub fn limit_tries_by(&mut self, first: Duration) {
        self.runner.limits.time = Some(self.request.try_time.unwrap_or(LEAST_TRY_TIME.max(first * SLOWDOWN)));
    }

    pub fn step(&self, text: &str) {
        (self.tell)(Progress::Step(text));
    }

    pub fn status(&self, text: &str) {
        (self.tell)(Progress::Status(text));
    }

    /// Keeps a sentence for the result.
    pub fn note(&self, sentence: impl Into<String>) {
        let sentence = sentence.into();
        let mut notes = self.notes.lock().expect("no holder panics");
        if !notes.contains(&sentence) {
            notes.push(sentence);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().expect("no holder panics").clone()
    }
}
