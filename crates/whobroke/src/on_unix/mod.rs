//! The commands that Windows lacks, because they start and stop whole trees of processes or share state with those that do.

mod backup;
mod config;
mod demo;
mod history;
mod install_tools;
mod logging;
mod notify;
mod progress;
mod project;
mod reduce;
mod run;
mod secret;
mod serve;
mod server;
mod sheriff;
mod watch;
mod worker;

use anyhow::Result;

pub use self::reduce::answer_a_reducer;

use crate::output::Found;
use crate::runtime::block_on;
use crate::tools;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build the head commit, and find who broke what fails
    Run(run::Args),
    /// Take a crash or a wrong result to the guilty pass and a small test
    Reduce(reduce::Args),
    /// Run a build farm: watch the repository, build on workers, and serve pages and an API
    Serve(serve::Args),
    /// Follow a Buildbot or GitHub Actions, and give its failures verdicts, pages and comments
    Watch(watch::Args),
    /// Run builds for a server
    Worker(worker::Args),
    /// Run test suites, as LLVM's lit does
    Lit(tools::RawArgs),
    /// Work with the commands that stand in for LLVM's
    #[command(subcommand)]
    Tools(install_tools::Command),
    /// Work with whobroke.toml
    #[command(subcommand)]
    Config(config::Command),
    /// Make a small repository with a breakage in it, and find the commit
    Demo(demo::Args),
    /// List past builds
    Builds(history::BuildsArgs),
    /// Print the log of a past build
    Log(history::LogArgs),
    /// List breakages and how they ended, or the runs of one test or signature
    History(history::HistoryArgs),
    /// List the failures that are known to be flaky
    Flaky(history::FlakyArgs),
    #[command(flatten)]
    Sheriff(sheriff::Command),
    /// Open a pull request that reverts a confirmed culprit
    Revert(notify::RevertArgs),
    /// Warn if a pull request mixes a revert with other commits
    CheckPull(notify::CheckPullArgs),
    /// Send the comments, statuses and mail that are still in the outbox
    Deliver(project::Project),
    /// Copy the whole history, logs included, into one file; a server may be running
    Backup(backup::Args),
    /// Copy a backup into the config's empty store
    Restore(backup::Args),
}

pub fn run(command: Command) -> Result<Found> {
    match command {
        Command::Run(args) => return block_on(run::run(args)),
        Command::Reduce(args) => reduce::run(args)?,
        Command::Demo(args) => demo::run(args)?,
        Command::Serve(args) => serve::run(args)?,
        Command::Watch(args) => watch::run(args)?,
        Command::Worker(args) => worker::run(args)?,
        Command::Tools(command) => install_tools::run(command)?,
        Command::Config(command) => block_on(config::run(command))?,
        Command::Backup(args) => block_on(backup::backup(args))?,
        Command::Restore(args) => block_on(backup::restore(args))?,
        Command::Builds(args) => block_on(history::builds(args))?,
        Command::Log(args) => block_on(history::log(args))?,
        Command::History(args) => block_on(history::history(args))?,
        Command::Flaky(args) => block_on(history::flaky(args))?,
        Command::Sheriff(command) => block_on(sheriff::run(command))?,
        Command::Revert(args) => block_on(notify::revert(args))?,
        Command::CheckPull(args) => return block_on(notify::check_pull(args)),
        Command::Deliver(project) => block_on(notify::deliver(project))?,
        Command::Lit(_) => unreachable!("it is run before the arguments are parsed"),
    }
    Ok(Found::Nothing)
}
