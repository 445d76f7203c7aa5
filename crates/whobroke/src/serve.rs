//! `whobroke serve`, `worker`, `config check`, `backup` and `restore`: running a farm.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use whobroke_farm::{Farm, Work};
use whobroke_web::Web;
use whobroke_worker::native::{Settings, work};

use crate::output;
use crate::project::Project;

const PASSWORD_VARIABLE: &str = "WHOBROKE_WORKER_PASSWORD";

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Logging {
    /// The form of the log on standard error
    #[arg(long, value_enum, default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,
}

impl Logging {
    pub fn start(&self) {
        // A closed terminal must not take the process with it.
        let logger = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => logger.init(),
            LogFormat::Json => logger.json().flatten_event(true).init(),
        }
    }
}

/// The first SIGTERM or SIGINT cancels `drain`, and the second `abort`.
fn on_signals(drain: CancellationToken, abort: CancellationToken) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(async move {
        for (token, news) in [
            (drain, "taking no new builds, and shutting down"),
            (abort, "giving up the builds that are running"),
        ] {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("{news}");
            token.cancel();
        }
    });
    Ok(())
}

fn runtime(name: &str) -> Result<Runtime> {
    Ok(Builder::new_multi_thread().thread_name(name).enable_all().build()?)
}

/// After a restart all workers come at once, so the backlog is long.
fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).and_then(|()| socket.listen(4096))
}

/// A server that was killed a moment ago may not have let go of its address yet.
fn listen(address: SocketAddr) -> Result<TcpListener> {
    for _ in 0..30 {
        match bind(address) {
            Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
            Ok(listener) => return Ok(listener),
            Err(_) => break,
        }
    }
    bind(address).with_context(|| format!("cannot listen on {address}"))
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    logging: Logging,
}

/// The threads of a server. Requests have their own, so that a flood of logs does not slow them.
pub struct Server {
    builds: Runtime,
    requests: Runtime,
}

impl Server {
    pub fn new() -> Result<Self> {
        // Each worker takes a descriptor.
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        let current = files.current.max(Some(files.maximum.unwrap_or(u64::MAX).min(1 << 16)));
        rustix::process::setrlimit(
            rustix::process::Resource::Nofile,
            rustix::process::Rlimit { current, ..files },
        )
        .ok();
        Ok(Self { builds: runtime("builds")?, requests: runtime("requests")? })
    }

    pub fn run(self, work: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<()> {
        let done = self.builds.block_on(async {
            // A hang-up asks for a reload, and must not end a server that is still starting.
            let _hangups = signal(SignalKind::hangup())?;
            work(&self).await
        });
        drop(self.requests);
        done
    }

    /// For HTTP.
    pub fn listen(&self, address: SocketAddr) -> Result<TcpListener> {
        let _requests = self.requests.enter();
        listen(address)
    }

    /// Starts to answer requests and signals, and returns the URL.
    pub fn open(&self, farm: &Arc<Farm>, listener: TcpListener) -> Result<String> {
        on_signals(farm.draining.clone(), farm.aborting.clone())?;
        let web = Web::new(farm.clone()).map_err(|problem| anyhow!(problem))?;
        let url = format!("{}://{}", web.scheme(), listener.local_addr()?);
        self.requests.spawn(web.serve(listener));
        let (farm, mut hangups) = (farm.clone(), signal(SignalKind::hangup())?);
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                farm.reload().await.ok();
            }
        });
        Ok(url)
    }
}

pub fn serve(args: Args) -> Result<()> {
    args.logging.start();
    Server::new()?.run(async |server| {
        let (config, state) = args.project.load(&[]).await?;
        config.check()?;
        let addresses = config.addresses()?;
        let (listener, stock) =
            (server.listen(addresses.http)?, addresses.buildbot_workers.map(listen).transpose()?);
        let farm = Farm::start(config, &state).await?;
        let url = server.open(&farm, listener)?;
        let buildbot_workers = stock.as_ref().and_then(|it| Some(it.local_addr().ok()?.to_string()));
        tracing::info!(url, buildbot_workers, state = %state.display(), "serving");
        Ok(farm.run(Work::Workers(stock)).await?)
    })
}

/// The secret in the file, or else in the variable, without what an editor may have added.
pub fn secret(file: Option<&Path>, variable: &str) -> Result<String> {
    let text = match file {
        Some(path) => {
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => std::env::var(variable).unwrap_or_default(),
    };
    match (text.trim_start_matches('\u{feff}').trim(), file) {
        ("", Some(path)) => bail!("there is no password in {}", path.display()),
        ("", None) => bail!("there is no password; put it in a file for --password-file, or set {variable}"),
        (secret, _) => Ok(secret.to_owned()),
    }
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// The server, as https://HOST:PORT; with several, each is tried in turn
    #[arg(long, value_name = "URL", required = true)]
    server: Vec<String>,
    /// The worker's name in the server's config
    #[arg(long)]
    name: String,
    /// Where the password is [default: in the variable WHOBROKE_WORKER_PASSWORD]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Where the builds happen
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// Trust the certificates in this PEM file, instead of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Allow a connection without TLS to another machine
    #[arg(long)]
    allow_http: bool,
    #[command(flatten)]
    logging: Logging,
}

pub fn worker(args: WorkerArgs) -> Result<()> {
    args.logging.start();
    let password = secret(args.password_file.as_deref(), PASSWORD_VARIABLE)?;
    let settings = Settings {
        servers: args.server,
        name: args.name,
        password,
        password_variable: PASSWORD_VARIABLE,
        directory: args.dir,
        authority: args.ca,
        allow_http: args.allow_http,
    };
    Builder::new_multi_thread().worker_threads(2).enable_all().build()?.block_on(async {
        let (drain, abort) = (CancellationToken::new(), CancellationToken::new());
        on_signals(drain.clone(), abort.clone())?;
        Ok(work(&settings, &drain, &abort).await?)
    })
}

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Say whether `serve` would accept the config
    Check {
        /// The config [default: the nearest whobroke.toml]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Also read the secrets that it names
        #[arg(long)]
        secrets: bool,
        /// Print the builders, with templates and matrices expanded
        #[arg(long)]
        expand: bool,
    },
}

pub async fn config(ConfigCommand::Check { config, secrets, expand }: ConfigCommand) -> Result<()> {
    let config = crate::project::config(config.as_deref(), &[]).await?;
    config.check()?;
    if secrets {
        config.check_secrets()?;
    }
    let (builders, workers) = config.size();
    let summary = || format!("The config is good. Builders: {builders}. Workers: {workers}.\n");
    output::bytes(if expand { config.expanded() } else { summary() }.as_bytes())
}

#[derive(clap::Args)]
pub struct CopyArgs {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    project: Project,
}

pub async fn backup(args: CopyArgs) -> Result<()> {
    let builds = whobroke_farm::backup(&args.project.history().await?, &args.file).await?;
    output::bytes(format!("Wrote {}. Builds: {builds}.\n", args.file.display()).as_bytes())
}

pub async fn restore(args: CopyArgs) -> Result<()> {
    let (config, state) = args.project.load(&[]).await?;
    let builds = whobroke_farm::restore(&config, &state, &args.file).await?;
    output::bytes(format!("Restored {}. Builds: {builds}.\n", args.file.display()).as_bytes())
}
