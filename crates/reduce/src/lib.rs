//! `whobroke reduce`: from a crash or a wrong result to the guilty pass and a small test.
//!
//! The work starts from an `invocation`, which the user gives or `log` finds. `crash` makes a crash, or a finding of
//! `gpu check`, small. `wrong` finds the pass behind a wrong result. Both run every command through the `workbench`,
//! away from the user's files, and end with an `Outcome` that `directory` writes.

/// A regex that is compiled once.
macro_rules! re {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("it is well formed"));
        &*REGEX
    }};
}

mod bisect;
mod clang;
mod crash;
mod directory;
mod error;
mod forker;
mod invocation;
mod log;
mod pass_names;
mod request;
mod runner;
mod toolchain;
mod workbench;
mod wrong;

use std::time::Instant;

use whobroke_model::Reduction;

pub use crash::{TRY_ARGUMENT, try_candidate};
pub use error::Error;
pub use request::{Progress, Request, Subject};

use crate::error::Result;
use crate::invocation::Invocation;
use crate::workbench::Workbench;

/// Does the work, and writes the result directory. If it is stopped, the result is the best so far.
pub fn reduce(request: &Request, tell: &(dyn Fn(Progress) + Sync)) -> Result<Reduction> {
    let started = Instant::now();
    directory::require_free(&request.out)?;
    let mut workbench = Workbench::new(request, tell)?;
    let invocations = match &request.subject {
        Subject::Command(words) => vec![Invocation::given(words)?],
        Subject::Log(path) => log::commands_of_the_crash(&workbench, path)?,
    };
    let mut outcome = Err(Error::Stopped);
    for invocation in &invocations {
        directory::require_apart(&request.out, invocation)?;
        outcome = match &request.check {
            Some(check) => wrong::find_pass(&mut workbench, invocation, check),
            None => crash::reduce(&mut workbench, invocation),
        };
        if !matches!(outcome, Err(Error::NoCrash(_))) {
            break;
        }
    }
    directory::write(&workbench, outcome?, started.elapsed())
}
