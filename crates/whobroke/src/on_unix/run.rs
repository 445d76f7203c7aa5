//! `whobroke run`: builds a commit, and finds who broke what fails.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use whobroke_farm::{Aim, Config, Focus, PLACEHOLDER, Pin, Request, source_of};
use whobroke_forge::Source;
use whobroke_model::Report;

use super::progress::Progress;
use super::project::{LoadedProject, Project, current_dir};
use crate::output::{Found, OutputArgs};

const BUILD_STEP: &str = "build";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    style: OutputArgs,
    #[command(flatten)]
    project: Project,
    /// Look for the cause of each failure after this commit [default: the last build in the history]
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// Build this commit instead of the head
    #[arg(long, value_name = "REV")]
    rev: Option<String>,
    /// Find the commit that fixed what fails at --since
    #[arg(long, requires = "since", conflicts_with_all = ["uncommitted", "over", "pin"])]
    fixed: bool,
    /// Build the working tree, and compare it with HEAD or --since
    #[arg(long, conflicts_with_all = ["rev", "over"])]
    uncommitted: bool,
    /// Find the first bad one of these prebuilt toolchains; {} in the command is its path
    #[arg(long, value_name = "GLOB", requires = "command")]
    #[arg(conflicts_with_all = ["since", "rev", "copy", "pin", "config"])]
    over: Option<String>,
    /// Carry this file or directory into every commit; may be repeated
    #[arg(long, value_name = "FILE")]
    copy: Vec<PathBuf>,
    /// Follow a bump of the hash in FILE into the repository REPO; may be repeated
    #[arg(long, value_name = "FILE=REPO")]
    pin: Vec<String>,
    /// Pick the hash by this pattern, where the file has several; one for each --pin, in their order
    #[arg(long, value_name = "REGEX", requires = "pin")]
    pin_pattern: Vec<Regex>,
    /// Vouch that no failure is flaky, so that each commit is built once
    #[arg(long)]
    deterministic: bool,
    /// Run this before the command, and not again for a repeat of the same commit
    #[arg(long, value_name = "COMMAND", requires = "command")]
    build: Option<String>,
    /// Follow only this test
    #[arg(long, value_name = "NAME", group = "focus")]
    test: Option<String>,
    /// Follow only the failures whose message matches
    #[arg(long = "match", value_name = "REGEX", group = "focus")]
    matching: Option<Regex>,
    /// Go by the exit status alone, as git bisect does
    #[arg(long, group = "focus")]
    any_failure: bool,
    /// Build the head in an empty directory
    #[arg(long)]
    clean: bool,
    /// The most builds that each builder may spend on investigating [default: the config's, or 100]
    #[arg(long, value_name = "BUILDS")]
    budget: Option<usize>,
    /// Build and judge, but send no comment, status, mail or revert
    #[arg(long)]
    dry_run: bool,
    /// Run only this builder; may be repeated
    #[arg(long, value_name = "NAME")]
    builder: Vec<String>,
    /// What to run instead of the config's builders; a single argument goes to the shell
    #[arg(last = true)]
    command: Vec<String>,
}

impl Args {
    fn aim(&self) -> Aim {
        match &self.over {
            Some(pattern) => Aim::Candidates(pattern.clone()),
            None if self.fixed => Aim::Fixes,
            None if self.uncommitted => Aim::Uncommitted,
            None => Aim::Culprits,
        }
    }

    fn focus(&self) -> Focus {
        match (&self.test, &self.matching) {
            (Some(name), _) => Focus::Test(name.clone()),
            (_, Some(pattern)) => Focus::Matching(pattern.clone()),
            _ if self.any_failure => Focus::AnyFailure,
            _ => Focus::All,
        }
    }

    async fn load(&self) -> Result<LoadedProject> {
        let mut project = if self.over.is_some() {
            let has_placeholder =
                self.command.iter().chain(&self.build).any(|word| word.contains(PLACEHOLDER));
            ensure!(
                has_placeholder,
                "with --over, the command needs {PLACEHOLDER} where the toolchain's path goes"
            );
            self.project.with_state(Config::without_a_checkout(&current_dir()?, &self.command).await?)?
        } else {
            self.project.load(&self.command).await?
        };
        let config = &mut project.config;
        if let Some(script) = &self.build {
            config.builders[0].prepend_step(BUILD_STEP, script);
        }
        ensure!(self.pin_pattern.len() <= self.pin.len(), "there are more of --pin-pattern than of --pin");
        for (place, given) in self.pin.iter().enumerate() {
            let pin = pin(given, self.pin_pattern.get(place), &config.source)
                .with_context(|| format!("--pin {given}"))?;
            config.pins.push(pin);
        }
        Ok(project)
    }
}

/// In a working tree, the file counts from the current directory.
fn pin(given: &str, pattern: Option<&Regex>, project: &Source) -> Result<Pin> {
    let (file, repo) = given.split_once('=').context("give it as FILE=REPO")?;
    let here = current_dir()?.canonicalize()?;
    let whole = here.join(file);
    let file = match project {
        Source::Path(top) => whole.strip_prefix(top).unwrap_or(Path::new(file)),
        Source::Url(_) => Path::new(file),
    };
    Ok(Pin {
        file: Pin::place_of(file).context("the file is outside the repository")?,
        repo: source_of(repo, &here).context("cannot open the repository")?,
        pattern: pattern.cloned(),
    })
}

pub async fn run(args: Args) -> Result<Found> {
    let LoadedProject { config, state } = args.load().await?;
    let request = Request {
        state,
        aim: args.aim(),
        focus: args.focus(),
        deterministic: args.deterministic,
        copies: args.copy,
        build_step: args.build.map(|_| BUILD_STEP.to_owned()),
        revision: args.rev,
        since: args.since,
        clean: args.clean,
        budget: args.budget,
        dry_run: args.dry_run,
        builders: args.builder,
    };
    let report = judge(&config, &request, &args.style).await?;
    Ok(if report.has_passed() { Found::Nothing } else { Found::Failure })
}

/// Runs the engine with live progress until it ends or is interrupted, and prints the report.
pub async fn judge(config: &Config, request: &Request, style: &OutputArgs) -> Result<Report> {
    let cancel = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signals = signal(kind)?;
        let cancel = cancel.clone();
        tokio::spawn(async move {
            signals.recv().await;
            cancel.cancel();
        });
    }
    let progress = Progress::default();
    let report = whobroke_farm::run(config, request, &|event| progress.show(event), &cancel).await;
    drop(progress);
    let report = report?;
    style.print(|format| whobroke_report::run(&report, format))?;
    Ok(report)
}
