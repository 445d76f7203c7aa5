//! `whobroke builds`, `log`, `history` and `flaky`: what the history holds.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};

use super::project::Project;
use crate::output::OutputArgs;

#[derive(clap::Args)]
struct Listing {
    /// The most entries to list
    #[arg(long, value_name = "N", default_value_t = 30)]
    limit: u32,
    #[command(flatten)]
    style: OutputArgs,
    #[command(flatten)]
    project: Project,
}

#[derive(clap::Args)]
pub struct BuildsArgs {
    /// List only this builder's builds
    builder: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

pub async fn builds(args: BuildsArgs) -> Result<()> {
    let Listing { limit, style, project } = args.listing;
    let builds = project.history().await?.store.builds().list(args.builder.as_deref(), None, limit).await?;
    let builds: Vec<_> = builds.into_iter().map(|stored| stored.build).collect();
    style.print(|format| whobroke_report::builds(&builds, format))
}

#[derive(clap::Args)]
pub struct LogArgs {
    builder: String,
    /// The build's number
    number: u32,
    /// Print only this step's log
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    #[command(flatten)]
    project: Project,
}

pub async fn log(args: LogArgs) -> Result<()> {
    let store = args.project.history().await?.store;
    let found = store.builds().list(Some(&args.builder), Some(args.number), 1).await?.pop();
    let Some(found) = found else {
        bail!("`{}` has no build {}; `whobroke builds` lists them", args.builder, args.number);
    };
    let mut steps = store.builds().steps(found.id).await?;
    if let Some(name) = &args.step {
        steps.retain(|stored| stored.step.name == *name);
        ensure!(!steps.is_empty(), "that build has no step `{name}`");
    }
    // A file or a pipe gets the bytes as they were; a terminal gets no escapes.
    let stdout = io::stdout().lock();
    let mut out = if stdout.is_terminal() {
        anstream::AutoStream::never(stdout)
    } else {
        anstream::AutoStream::always_ansi(stdout)
    };
    for stored in steps {
        match store.logs().write_to(stored.id, &mut out).await {
            Err(whobroke_store::Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => break,
            other => other?,
        }
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// A test's name, or a finding's signature
    name: Option<String>,
    /// Show only this builder's
    #[arg(long, value_name = "NAME")]
    builder: Option<String>,
    #[command(flatten)]
    listing: Listing,
}

pub async fn history(args: HistoryArgs) -> Result<()> {
    let Listing { limit, style, project } = args.listing;
    let store = project.history().await?.store;
    let builder = args.builder.as_deref();
    let Some(name) = &args.name else {
        let breakages = store.verdicts().breakages(builder, limit).await?;
        return style.print(|format| whobroke_report::breakages(&breakages, format));
    };
    let runs = store.tests().runs(name, builder, limit as usize).await?;
    if runs.is_empty() {
        let similar = store.tests().names_like(name, 10).await?;
        let hint = if similar.is_empty() {
            String::new()
        } else {
            format!("; these names hold it:\n  {}", similar.join("\n  "))
        };
        bail!("no run of `{name}` is known{hint}");
    }
    style.print(|format| whobroke_report::runs(&runs, format))
}

#[derive(clap::Args)]
pub struct FlakyArgs {
    /// Show only this builder's
    #[arg(long, value_name = "NAME")]
    builder: Option<String>,
    #[command(flatten)]
    style: OutputArgs,
    #[command(flatten)]
    project: Project,
}

pub async fn flaky(args: FlakyArgs) -> Result<()> {
    let flakes = args.project.history().await?.store.tests().flakes(args.builder.as_deref()).await?;
    args.style.print(|format| whobroke_report::flakes(&flakes, format))
}
