//! `whobroke watch`: follows an existing Buildbot or a repository's GitHub Actions, and judges its failures.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use whobroke_farm::{Config, Farm, State, Watched, Watching, Work};
use whobroke_forge::Source;
use whobroke_forge::actions::ActionsRepository;
use whobroke_forge::buildbot::{self, Login};

use super::logging::Logging;
use super::secret::read_secret;
use super::server::{Server, on_signals};
use crate::explain::variable;

const PASSWORD_VARIABLE: &str = "WHOBROKE_BUILDBOT_PASSWORD";

#[derive(clap::Args)]
pub struct Args {
    /// The address of a Buildbot's web page, or of a repository on GitHub
    #[arg(value_name = "URL")]
    url: String,
    /// A config, for its [server], [forge], [mail], [store] and the like [default: none, so nothing is sent]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the history is kept [default: under ~/.local/state/whobroke]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Where to serve the pages [default: the config's, or 127.0.0.1:8010]
    #[arg(long, value_name = "ADDRESS")]
    http: Option<SocketAddr>,
    /// Where to fetch the commits from [default: the config's, or where the watched system does]
    #[arg(long, value_name = "URL_OR_PATH")]
    repo: Option<String>,
    /// Follow only the builders that match; may be repeated
    #[arg(long, value_name = "PATTERN")]
    builder: Vec<glob::Pattern>,
    /// The most requests to make in a second
    #[arg(long, value_name = "N", default_value = "5", value_parser = parse_in_range)]
    rate: f64,
    /// How long to wait before asking for news
    #[arg(long, value_name = "SECONDS", default_value = "15", value_parser = parse_in_range)]
    poll: f64,
    /// How many past builds, or runs of GitHub Actions, a new history starts with
    #[arg(long, value_name = "N", default_value_t = 500)]
    backfill: u32,
    /// Take in no logs of builds that passed, and so no history of passing tests
    #[arg(long)]
    failed_logs_only: bool,
    /// Sign in to Buildbot as this user, and ask it for reruns
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Where the user's password is [default: in the variable WHOBROKE_BUILDBOT_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "user")]
    password_file: Option<PathBuf>,
    /// Sign in with the TWISTED_SESSION cookie in this file, and ask for reruns
    #[arg(long, value_name = "FILE", conflicts_with = "user")]
    cookie_file: Option<PathBuf>,
    /// Ask GitHub for reruns; or a Buildbot, without signing in, where anyone may
    #[arg(long, conflicts_with = "read_only")]
    reruns: bool,
    /// Ask for reruns also where they could make Buildbot's own reporters blame people, as on LLVM's lab
    #[arg(long, conflicts_with = "read_only")]
    allow_noisy_reruns: bool,
    /// Ask for no reruns, even when signed in
    #[arg(long)]
    read_only: bool,
    /// The most jobs and workflows that GitHub is asked to run in 24 hours
    #[arg(long, value_name = "N", default_value_t = 50)]
    reruns_per_day: u32,
    /// Catch up, deliver and exit, without serving the pages
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    logging: Logging,
}

fn parse_in_range(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(number) if (0.01..=100_000.0).contains(&number) => Ok(number),
        _ => Err("give a number from 0.01 to 100000"),
    }
}

impl Args {
    fn login(&self) -> Result<Option<Login>> {
        if let Some(user) = &self.user {
            let password = read_secret(self.password_file.as_deref(), PASSWORD_VARIABLE)?;
            return Ok(Some(Login::Password { user: user.clone(), password }));
        }
        if let Some(file) = &self.cookie_file {
            return Ok(Some(Login::Cookie(read_secret(Some(file), "")?)));
        }
        Ok(None)
    }

    fn watching(&self) -> Result<Watching> {
        let url = buildbot::root(&self.url)
            .context("URL must be a web address, such as https://lab.llvm.org/buildbot/ or https://github.com/OWNER/REPO")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "a login in URL would show on the pages; use --user, or GITHUB_TOKEN"
        );
        let login = self.login()?;
        let source = |repo: &String| {
            std::fs::canonicalize(repo).map_or_else(|_| Source::Url(repo.clone()), Source::Path)
        };
        Ok(Watching {
            url,
            reruns: (self.reruns || login.is_some()) && !self.read_only,
            allows_noisy_reruns: self.allow_noisy_reruns,
            login,
            reruns_per_day: self.reruns_per_day,
            rate: self.rate,
            poll: Duration::from_secs_f64(self.poll),
            backfill: self.backfill,
            builders: self.builder.iter().map(ToString::to_string).collect(),
            failed_logs_only: self.failed_logs_only,
            repository: self.repo.as_ref().map(source),
        })
    }
}

/// The repository on GitHub that the address names, if it is not a Buildbot's.
async fn github_at(watching: &Watching) -> Result<Option<ActionsRepository>> {
    let Some(github) = ActionsRepository::at(&watching.url, variable, watching.rate)? else {
        ensure!(
            watching.url.host_str() != Some("github.com"),
            "give a repository's address: https://github.com/OWNER/REPO"
        );
        return Ok(None);
    };
    if !github.is_on_a_known_server {
        // It may be a GitHub Enterprise Server that the environment does not name.
        let is_github = watching.login.is_none()
            && github.facts().await.is_ok_and(|facts| facts.default_branch.is_some());
        return Ok(if is_github { Some(github) } else { None });
    }
    ensure!(
        watching.login.is_none(),
        "--user and --cookie-file are for a Buildbot; GitHub takes GITHUB_TOKEN"
    );
    ensure!(
        !watching.reruns || github.has_a_token(),
        "--reruns needs GITHUB_TOKEN, with a token that may write Actions"
    );
    Ok(Some(github))
}

pub fn run(args: Args) -> Result<()> {
    args.logging.start();
    let watching = args.watching()?;
    Server::new()?.run(async |server| {
        let config = Config::for_watching(&super::project::current_dir()?, args.config.as_deref()).await?;
        let github = github_at(&watching).await?;
        let address = github.as_ref().map_or(watching.url.to_string(), |github| github.url.clone());
        let state = match args.state {
            Some(state) => state,
            None => State::default_path(&Source::Url(address.clone()))?,
        };
        let mut listener = None;
        if !args.once {
            listener = Some(server.listen(args.http.unwrap_or(config.addresses()?.http))?);
        }
        let reruns = watching.reruns;
        let (farm, system) = Farm::watch(config, &state, watching, github).await?;
        let mut url = None;
        match listener {
            Some(listener) => url = Some(server.open(&farm, listener)?),
            None => on_signals(farm.draining.clone(), farm.aborting.clone())?,
        }
        match system {
            Watched::Buildbot(_) => tracing::info!(url, buildbot = address, reruns, rate = args.rate, state = %state.display(), "watching"),
            Watched::Actions(_) => tracing::info!(url, github = address, reruns, rate = args.rate, state = %state.display(), "watching"),
        }
        Ok(farm.run(Work::Watching { system, once: args.once }).await?)
    })
}
