//! `whobroke backup` and `whobroke restore`: copy the history to a file and back.

use std::path::PathBuf;

use anyhow::Result;

use super::project::{LoadedProject, Project};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    project: Project,
}

pub async fn backup(args: Args) -> Result<()> {
    let builds = whobroke_farm::backup(&args.project.history().await?, &args.file).await?;
    output::bytes(format!("Wrote {}. Builds: {builds}.\n", args.file.display()).as_bytes())
}

pub async fn restore(args: Args) -> Result<()> {
    let LoadedProject { config, state } = args.project.load(&[]).await?;
    let builds = whobroke_farm::restore(&config, &state, &args.file).await?;
    output::bytes(format!("Restored {}. Builds: {builds}.\n", args.file.display()).as_bytes())
}
