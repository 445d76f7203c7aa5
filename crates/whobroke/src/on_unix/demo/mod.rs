//! `whobroke demo`: makes a real repository with a bad optimisation in it, and runs the usual
//! pipeline, or the usual server, on it.

mod farm;
mod repository;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use whobroke_farm::{Config, Request};

use self::repository::{HISTORY, Repository};
use crate::output::OutputArgs;
use crate::runtime::block_on;

/// How many commits of the folder the downstream project has before its bump.
const FIRST_PIN: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    style: OutputArgs,
    /// Make the repository and its history in this new directory [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Build a longer history on a farm, and serve its pages
    #[arg(long)]
    serve: bool,
    /// Break a project that pins the first as a submodule, and follow the bump into it
    #[arg(long, conflicts_with = "serve")]
    bump: bool,
    /// Where to serve them
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8010", requires = "serve")]
    http: SocketAddr,
}

/// The demo succeeds if it finds a culprit, so it exits 0.
pub fn run(args: Args) -> Result<()> {
    Command::new("cc").arg("--version").output().context("the demo needs a C compiler named `cc`")?;
    let folder = match args.dir {
        Some(folder) => std::path::absolute(folder)?,
        None => tempfile::Builder::new().prefix("whobroke-demo-").tempdir()?.keep(),
    };
    let repository = folder.join("fold");
    ensure!(!repository.exists(), "{} exists already; give --dir a new directory", repository.display());
    if args.serve {
        return farm::serve(&repository, &folder.join("state"), args.http);
    }
    let mut fold =
        Repository::make(&repository, &[("whobroke.toml", include_str!("../../../demo/whobroke.toml"))])
            .with_context(|| format!("cannot make {}", repository.display()))?;
    let early = fold.land(&HISTORY[..FIRST_PIN])?;
    let latest = fold.land(&HISTORY[FIRST_PIN..])?;
    if args.bump {
        let compiler = folder.join("compiler");
        let commits = repository::make_downstream(&compiler, &early, &latest)?;
        return block_on(judge(&compiler, commits, folder.join("state"), &args.style));
    }
    block_on(judge(&repository, HISTORY.len(), folder.join("state"), &args.style))
}

async fn judge(repository: &Path, commits: usize, state: PathBuf, style: &OutputArgs) -> Result<()> {
    let since = format!("HEAD~{}", commits - 1);
    eprintln!(
        "Made {} with {commits} commits. In it:\n$ whobroke run --since {since} --state ../state\n",
        repository.display()
    );
    let config = Config::load(repository, None, &[]).await?;
    let request = Request { state, since: Some(since), ..Request::default() };
    let report = crate::on_unix::run::judge(&config, &request, style).await?;
    if !report.failures.iter().any(|failure| failure.verdict.judgement.culprit().is_some()) {
        bail!("the demo found no culprit; the report above says why");
    }
    Ok(())
}
