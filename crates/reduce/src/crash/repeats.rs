//! Makes sure that a crash is the same each time, and finds the quickest way to show it.

use std::time::Duration;

use super::case::{Case, Manner};
use super::search::Search;
use super::target::{Failure, Target, crashes};
use crate::error::{Result, refuse};
use crate::runner::Ran;
use crate::toolchain::Tool;
use crate::workbench::Workbench;

/// How often a crash is repeated. One that takes long is repeated less.
const REPEATS: usize = 8;
const REPEATS_IF_SLOW: usize = 2;
/// How often the command is repeated if its first runs differ. The other repeats wait until the input is small.
const FIRST_REPEATS: usize = 2;
const SLOW: Duration = Duration::from_secs(2);

pub(super) fn repeats(took: Duration) -> usize {
    if took > SLOW { REPEATS_IF_SLOW } else { REPEATS }
}

pub(super) fn only_sometimes<T>(times: usize, of: usize, failure: &Failure) -> Result<T> {
    refuse(format!(
        "the command fails only sometimes: {times} of {of} runs gave \"{}\". A reducer needs a failure that is the same \
         each time; a build of LLVM with assertions or sanitizers often makes it so",
        failure.finding.headline
    ))
}

/// A run that was ended says nothing about the crash.
pub(super) fn require_within_limits(ran: &Ran) -> Result<()> {
    if ran.has_met_a_limit() { refuse(format!("the command {}", ran.summary())) } else { Ok(()) }
}

fn run_in(workbench: &Workbench, case: &Case, manners: &[Manner]) -> Result<Vec<Ran>> {
    let run = |manner: &Manner| case.run(&workbench.runner, workbench.scratch(), *manner);
    whobroke_process::in_parallel(manners, workbench.request.jobs, run).into_iter().collect()
}

fn times_shown(workbench: &Workbench, case: &Case, target: &Target, manners: &[Manner]) -> Result<usize> {
    let runs = run_in(workbench, case, manners)?;
    runs.iter().try_for_each(require_within_limits)?;
    Ok(runs.iter().filter(|ran| target.among(case, ran).is_some()).count())
}

/// Two runs of a case without symbols.
pub(super) struct PlainRuns {
    pub fresh: Ran,
    forked: Ran,
}

impl PlainRuns {
    pub fn of(workbench: &Workbench, case: &Case) -> Result<Self> {
        let mut runs = run_in(workbench, case, &[Manner::Forked, Manner::Fresh])?;
        let fresh = runs.remove(1);
        let forked = runs.remove(0);
        require_within_limits(&fresh)?;
        Ok(Self { fresh, forked })
    }

    /// The crash of the fresh process, if it is a fatal error. That is known by its message alone, and any other crash may be
    /// known by its frames, which need symbols.
    pub fn fatal_error(&self) -> Option<Failure> {
        let failure = crashes(&self.fresh).into_iter().next()?;
        let has_message = re!("(?m)^LLVM ERROR: ").is_match(&self.fresh.stderr);
        if has_message && failure.finding.location.is_none() { Some(failure) } else { None }
    }

    pub fn any_crash(&self) -> Option<Failure> {
        crashes(&self.fresh).into_iter().chain(crashes(&self.forked)).next()
    }

    /// Returns what a try must show, and refuses a failure that does not always come.
    pub fn confirm(&self, workbench: &Workbench, case: &Case, failure: &Failure) -> Result<Target> {
        let mut target = Target::of(failure);
        target.allow_for(&self.fresh);
        target.allow_for(&self.forked);
        // A signature may differ without symbols, but the crash must still be there.
        if crashes(&self.fresh).is_empty() {
            return only_sometimes(1, 2, failure);
        }
        if target.among(case, &self.fresh).is_none() {
            target.manner = Manner::WithSymbols;
        } else if target.among(case, &self.forked).is_none() {
            workbench.runner.forker.give_up();
            target.manner = Manner::Fresh;
        } else {
            return Ok(target);
        }
        let times = times_shown(workbench, case, &target, &[target.manner; FIRST_REPEATS])?;
        if times < FIRST_REPEATS {
            return only_sometimes(times + 1, FIRST_REPEATS + 1, failure);
        }
        Ok(target)
    }
}

/// Repeats the best case in fresh processes, which is much quicker than repeating the user's. If it does not always fail,
/// the user's is repeated too, and is refused if the fault is there. The first run gives the report a stack dump with symbols.
pub(super) fn confirm_reduced(search: &mut Search) -> Result<()> {
    let Search { workbench, start, best, .. } = search;
    let target = &start.target;
    let count = if best.tool == Tool::GpuCheck { 1 } else { repeats(start.took) };
    let manner = if target.manner == Manner::Forked { Manner::Fresh } else { target.manner };
    let mut manners = vec![manner; count];
    manners[0] = Manner::WithSymbols;
    let mut runs = run_in(workbench, best, &manners)?;
    // The symbolizer may need more than the tool does.
    runs.retain(|ran| !ran.has_met_a_limit());
    let shown: Vec<Failure> = runs.iter().filter_map(|ran| target.among(best, ran)).collect();
    if shown.len() == runs.len() {
        if let Some(first) = shown.into_iter().next() {
            search.failure = first;
        }
        return Ok(());
    }
    let times = times_shown(workbench, &start.case, target, &vec![manner; count])?;
    if times < count {
        return only_sometimes(times, count, &start.failure);
    }
    workbench.note("The small input fails only sometimes, though yours always does.");
    Ok(())
}
