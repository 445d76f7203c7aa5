//! The command line: arguments, terminal output and exit codes.
//!
//! | Command | Module | Where the work is done |
//! |---|---|---|
//! | `explain` | `explain` | `whobroke_triage`, whose `lib.rs` follows a log line to its finding |
//! | `lit` | `tools` | `whobroke_lit`, whose `lib.rs` follows a RUN line to its verdict |
//! | `serve` | `on_unix::serve` | `whobroke_farm`, as outlined below |
//!
//! `on_unix::server` is not a command. It holds the threads, sockets and signals that `serve`, `watch` and `demo` share.
//!
//! # From a pushed commit to the comment on its pull request
//!
//! The server's tasks hand work to each other through the database. No call leads from one step to the next.
//!
//! 1. `Farm::poll_for_changes` has `whobroke_sources::Poller` store a *request* for each builder that is to build
//!    the commit. A webhook only makes the poll happen sooner.
//! 2. `Farm::dispatch` claims the request for a free worker. `whobroke_execute::Build::run` runs the steps and
//!    has their output triaged. The stored findings and results of a build are its *trial*.
//! 3. `Farm::judge` claims the finished request. It queues the reruns and bisection builds, or *experiments*,
//!    that `whobroke_blame::step` asks for, until each failure has a verdict.
//! 4. `QueueLab::store_verdicts` stores the verdicts together with the *notices* that
//!    `whobroke_notify::JudgedBuild::update` finds due. A notice waits in the outbox as an `Intention`.
//! 5. `Farm::deliver` empties the outbox. For a `Notice::Comment`, `whobroke_notify::Sender` asks the forge which
//!    pull request merged the commit, and posts the text from `whobroke_report::comment`.
//!
//! A pull request that is still open takes the same path from `Poller::poll_pulls`, and gets a `Notice::PullComment`.

mod explain;
mod gpu;
#[cfg(unix)]
mod on_unix;
mod output;
mod runtime;
mod tools;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::output::Found;

/// Continuous integration for compiler toolchains: what broke, who broke it, and how sure are we?
#[derive(Parser)]
#[command(name = "whobroke", version)]
#[command(
    after_help = "Exit status: 0 if nothing is wrong, 1 if a failure was found, 2 if the job could not be done."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find the cause of a failure in a build log
    Explain(explain::Args),
    #[cfg(unix)]
    #[command(flatten)]
    OnUnix(on_unix::Command),
    /// Check that a program's output has what a test expects, as LLVM's FileCheck does
    Filecheck(tools::RawArgs),
    /// Catch the AMDGPU breakages that compile with exit 0
    #[command(subcommand)]
    Gpu(gpu::Command),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for each command into this directory instead
        #[arg(long, value_name = "DIR")]
        out: Option<std::path::PathBuf>,
    },
}

fn main() -> ExitCode {
    // `whobroke lit` and `whobroke filecheck` start here, and never reach `dispatch`.
    if let Some(code) = tools::run_as_called() {
        return code.into();
    }
    #[cfg(unix)]
    if let Some(code) = on_unix::answer_a_reducer() {
        return code;
    }
    match dispatch(Cli::parse().command) {
        Ok(Found::Nothing) => ExitCode::SUCCESS,
        Ok(Found::Failure) => ExitCode::from(1),
        Err(error) => {
            output::error(&error);
            ExitCode::from(2)
        }
    }
}

fn dispatch(command: Command) -> Result<Found> {
    let mut text = Vec::new();
    match command {
        Command::Explain(args) => return explain::run(&args),
        #[cfg(unix)]
        Command::OnUnix(command) => return on_unix::run(command),
        Command::Filecheck(_) => unreachable!("it is run before the arguments are parsed"),
        Command::Gpu(command) => return gpu::run(command),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "whobroke", &mut text)
        }
        Command::Man { out: None } => clap_mangen::Man::new(Cli::command()).render(&mut text)?,
        Command::Man { out: Some(directory) } => {
            std::fs::create_dir_all(&directory)?;
            clap_mangen::generate_to(Cli::command(), directory)?;
        }
    }
    output::bytes(&text)?;
    Ok(Found::Nothing)
}
