//! `whobroke worker`: runs builds for a server.

use std::path::PathBuf;

use anyhow::Result;
use tokio::runtime::Builder;
use tokio_util::sync::CancellationToken;
use whobroke_worker::native::{Settings, work};

use super::logging::Logging;
use super::secret::read_secret;
use super::server::on_signals;

const PASSWORD_VARIABLE: &str = "WHOBROKE_WORKER_PASSWORD";

#[derive(clap::Args)]
pub struct Args {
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

pub fn run(args: Args) -> Result<()> {
    args.logging.start();
    let password = read_secret(args.password_file.as_deref(), PASSWORD_VARIABLE)?;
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
        let drain = CancellationToken::new();
        let abort = CancellationToken::new();
        on_signals(drain.clone(), abort.clone())?;
        Ok(work(&settings, &drain, &abort).await?)
    })
}
