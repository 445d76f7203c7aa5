//! The interestingness test that llvm-reduce and C-Vise run.
//!
//! The test is this program, started with [`TRY_ARGUMENT`]. It only passes the question through a socket to the reduction
//! that started the reducer, which has the tool loaded already. That remembers each answer, as the reducers ask about one
//! input many times, and the smallest input that has failed, as a stopped reducer may leave no output.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use sha2::{Digest, Sha256};

use super::case::Case;
use super::start::read_file;
use super::target::Target;
use crate::error::{Error, Result};
use crate::runner::Runner;
use crate::workbench::Workbench;

pub const TRY_ARGUMENT: &str = "__reduce-try";

/// The tries of one run of a reducer.
pub(super) struct Tries<'a> {
    workbench: &'a Workbench<'a>,
    case: Case,
    target: &'a Target,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By the digest of the input.
    answers: HashMap<[u8; 32], bool>,
    smallest: Vec<u8>,
    /// The first thing that has gone wrong on our side.
    error: Option<Error>,
}

/// The digest of the input without a first line that only names its file.
fn digest(input: &[u8]) -> [u8; 32] {
    let essence = match input.iter().position(|&byte| byte == b'\n') {
        Some(end) if input.starts_with(b"; ModuleID") => &input[end..],
        _ => input,
    };
    Sha256::digest(essence).into()
}

impl<'a> Tries<'a> {
    pub fn new(workbench: &'a Workbench, case: Case, target: &'a Target) -> Self {
        let known = Known { smallest: case.input.clone(), ..Known::default() };
        Self { workbench, case, target, known: Mutex::new(known) }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().expect("no holder panics")
    }

    pub fn count(&self) -> usize {
        self.known().answers.len()
    }

    pub fn smallest(&self) -> Vec<u8> {
        self.known().smallest.clone()
    }

    /// Answers questions for as long as `reduce` runs, which is given the path of the socket.
    pub fn answer_during<T>(&self, reduce: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        // A socket's path must be short, and that of the scratch directory may not be.
        let directory = tempfile::tempdir_in("/tmp").or_else(|_| tempfile::tempdir())?;
        let socket = directory.path().join("tries");
        let listener = UnixListener::bind(&socket).map_err(|error| Error::file(&socket, error))?;
        let is_over = AtomicBool::new(false);
        let reduced = std::thread::scope(|scope| {
            scope.spawn(|| {
                for asker in listener.incoming().flatten() {
                    if is_over.load(Ordering::Relaxed) {
                        break;
                    }
                    scope.spawn(move || self.serve(&asker));
                }
            });
            let reduced = reduce(&socket);
            is_over.store(true, Ordering::Relaxed);
            // This wakes the listener.
            UnixStream::connect(&socket).ok();
            reduced
        })?;
        match self.known().error.take() {
            Some(error) => Err(error),
            None => Ok(reduced),
        }
    }

    /// A question is a path and a NUL, and its answer is one byte. The try ends if the asker goes away, as when the
    /// reducer is stopped or no longer needs the answer.
    fn serve(&self, mut asker: &UnixStream) {
        let mut path = Vec::new();
        if BufReader::new(asker).read_until(0, &mut path).is_err() || path.pop() != Some(0) {
            return;
        }
        let Ok(input) = read_file(Path::new(OsStr::from_bytes(&path))) else { return };
        let runner = Runner { stop: Arc::default(), ..self.workbench.runner.clone() };
        std::thread::scope(|scope| {
            let mut watched = asker;
            let stop = &runner.stop;
            scope.spawn(move || {
                watched.read_exact(&mut [0]).ok();
                stop.store(true, Ordering::Relaxed);
            });
            match self.is_interesting(input, &runner) {
                Ok(is_shown) => drop(asker.write_all(&[is_shown.into()])),
                Err(Error::Stopped) => {}
                Err(error) => drop(self.known().error.get_or_insert(error)),
            }
            asker.shutdown(Shutdown::Both).ok();
        });
    }

    fn is_interesting(&self, input: Vec<u8>, runner: &Runner) -> Result<bool> {
        let key = digest(&input);
        let mut known = self.known();
        // A reducer first asks about the whole input, which is known to fail and is the slowest try of all.
        if known.answers.is_empty() {
            known.answers.insert(key, true);
        }
        if let Some(answer) = known.answers.get(&key) {
            return Ok(*answer);
        }
        drop(known);

        let case = self.case.with_input(input);
        let is_shown = self.target.is_shown_by(&case, runner, self.workbench.scratch())?;
        let mut known = self.known();
        known.answers.insert(key, is_shown);
        if is_shown && case.input.len() < known.smallest.len() {
            known.smallest = case.input;
        }
        Ok(is_shown)
    }
}

/// Returns whether the candidate has the failure that the reduction at `socket` is about.
pub fn try_candidate(socket: &Path, candidate: &Path) -> Result<bool> {
    let candidate: PathBuf = std::path::absolute(candidate)?;
    let mut reduction = UnixStream::connect(socket).map_err(|error| Error::file(socket, error))?;
    reduction.write_all(&[candidate.as_os_str().as_bytes(), b"\0"].concat())?;
    let mut answer = Vec::new();
    reduction.read_to_end(&mut answer)?;
    Ok(answer == [1])
}
