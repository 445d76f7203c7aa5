//! The commands that post to a forge or send mail, without building: `deliver`, `revert` and `check-pull`.

use anyhow::{Result, ensure};

use super::progress::Progress;
use super::project::{LoadedProject, Project};
use crate::output::{self, Found};

pub async fn deliver(project: Project) -> Result<()> {
    let LoadedProject { config, state } = project.load(&[]).await?;
    let progress = Progress::default();
    let left = whobroke_farm::deliver(&config, &state, &|event| progress.show(event)).await?;
    ensure!(left == 0, "{left} left in the outbox");
    Ok(())
}

#[derive(clap::Args)]
pub struct RevertArgs {
    /// A commit that a run has blamed
    commit: String,
    /// Print the pull request instead of opening it
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    project: Project,
}

pub async fn revert(args: RevertArgs) -> Result<()> {
    let LoadedProject { config, state } = args.project.load(&[]).await?;
    let message = whobroke_farm::revert(&config, &state, &args.commit, args.dry_run).await?;
    output::bytes((message + "\n").as_bytes())
}

#[derive(clap::Args)]
pub struct CheckPullArgs {
    /// The pull request's number
    number: u32,
    /// Print the warning, and post nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    project: Project,
}

pub async fn check_pull(args: CheckPullArgs) -> Result<Found> {
    let config = args.project.load(&[]).await?.config;
    let mixed = whobroke_farm::check_pull(&config, args.number, args.dry_run).await?;
    let message = match &mixed {
        Some(mixed) => whobroke_report::mixed_revert(mixed),
        None => "This pull request mixes no revert with other commits.".to_owned(),
    };
    output::bytes((message + "\n").as_bytes())?;
    Ok(Found::any(mixed.as_slice()))
}
