//! `whobroke reduce`: from a crash or a wrong result to the guilty pass and a small test.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use whobroke_reduce::{Progress, Request, Subject, TRY_ARGUMENT};

use crate::output::{self, OutputArgs};

const SPINNER_TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// A build log, or clang's reproducer script, that has the crash
    #[arg(required_unless_present = "command", conflicts_with_all = ["command", "check"])]
    log: Option<PathBuf>,
    /// The directory for the result; it must be new, empty, or an earlier result
    #[arg(short, long, value_name = "DIR", default_value = "reduced")]
    output: PathBuf,
    /// For a wrong result: a shell command that reads the output, and fails if that is wrong
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Of several failures, take the one whose headline, test or signature matches
    #[arg(long = "match", value_name = "REGEX")]
    wanted: Option<regex::Regex>,
    /// Where LLVM's tools are [default: beside the command's program, or on PATH]
    #[arg(long, value_name = "BIN_DIR")]
    llvm: Option<PathBuf>,
    /// Stop after so long, as in 90s or 10m, and keep the best so far
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    max_time: Option<Duration>,
    /// The time for each try [default: ten times the first, and at least 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    timeout: Option<Duration>,
    /// The memory for each try
    #[arg(long, value_name = "MIB", default_value_t = 4096)]
    memory: u64,
    /// How many tries to run at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    style: OutputArgs,
    /// A command of clang, opt or llc, or `whobroke gpu check`
    #[arg(last = true)]
    command: Vec<String>,
}

/// A bare number is of seconds.
fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    match seconds.or_else(|| humantime::parse_duration(text).ok()) {
        Some(time) if !time.is_zero() => Ok(time),
        _ => Err("give a time such as 90s or 10m"),
    }
}

/// Answers a reducer that has started us as its interestingness test. This comes before clap, to be quick.
pub fn answer_a_reducer() -> Option<ExitCode> {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let [first, socket, candidate] = &words[..] else { return None };
    if first != TRY_ARGUMENT {
        return None;
    }
    Some(match whobroke_reduce::try_candidate(Path::new(socket), Path::new(candidate)) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            output::error(&error.into());
            ExitCode::from(2)
        }
    })
}

pub fn run(args: Args) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let request = Request {
        subject: args.log.map_or(Subject::Command(args.command), Subject::Log),
        check: args.check,
        out: args.output,
        llvm: args.llvm,
        wanted: args.wanted,
        jobs: args.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from),
        max_time: args.max_time,
        try_time: args.timeout,
        try_memory_mib: args.memory,
        stop,
    };
    // It draws only on a terminal.
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(SPINNER_TICK);
    let reduction = whobroke_reduce::reduce(&request, &|progress| match progress {
        Progress::Step(text) => {
            spinner.set_message("");
            spinner.suspend(|| eprintln!("{}", whobroke_triage::safe(text)));
        }
        Progress::Status(text) => spinner.set_message(text.to_owned()),
    });
    spinner.finish_and_clear();
    let reduction = reduction?;
    args.style.print(|format| whobroke_report::reduction(&reduction, format))
}
