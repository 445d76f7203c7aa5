//! A build sheriff's commands. Each works on a state directory, or on a running farm through `--server`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use whobroke_farm::{Desk, parse_time};
use whobroke_forge::FarmClient;
use whobroke_model::{Bug, Claim, Mute, NewMute};

use super::progress::Progress;
use super::project::{LoadedProject, Project};
use super::secret::read_secret;
use crate::output::{self, OutputArgs};

const TOKEN_VARIABLE: &str = "WHOBROKE_SERVER_TOKEN";
/// How many seconds `file-bug` waits for a server to file the issue.
const PATIENCE: u32 = 30;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let a known failure fail no build for a while
    Mute(MuteArgs),
    /// End the mutes of a test or a signature
    Unmute {
        #[arg(value_name = "TEST_OR_SIGNATURE")]
        name: String,
        /// End only the mute with this pattern
        #[arg(long, value_name = "PATTERN")]
        builder: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// List the mutes
    Mutes {
        /// List only those that hold on this builder
        #[arg(long, value_name = "NAME")]
        builder: Option<String>,
        #[command(flatten)]
        style: OutputArgs,
        #[command(flatten)]
        place: Place,
    },
    /// Say that you are looking into a cause
    Claim {
        /// What the others should know
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        note: String,
        #[command(flatten)]
        cause: CauseArgs,
    },
    /// End the claim of a cause
    Unclaim(CauseArgs),
    /// File an issue about a cause, and keep it up to date
    FileBug(CauseArgs),
    /// Let a verdict stand again that was called wrong
    UndoDispute(CauseArgs),
    /// Sum up what is open and whose it is, what has ended, new flakes, and mutes about to expire
    Report {
        /// A duration or a date
        #[arg(long, value_name = "WHEN", default_value = "7d")]
        since: String,
        #[command(flatten)]
        style: OutputArgs,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(clap::Args)]
pub struct MuteArgs {
    #[arg(value_name = "TEST_OR_SIGNATURE")]
    name: String,
    /// When it ends: a duration such as 14d, or a date
    #[arg(long, value_name = "WHEN")]
    until: String,
    /// The bug that tracks the failure
    #[arg(long, value_name = "URL", required_unless_present = "reason")]
    bug: Option<String>,
    /// Why it is muted, if there is no bug
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Mute it only on the builders that match
    #[arg(long, value_name = "PATTERN")]
    builder: Option<String>,
    /// Who is mailed when it expires or is no longer needed [default: git's user.email]
    #[arg(long, value_name = "ADDRESS")]
    owner: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct CauseArgs {
    /// A test, a signature, or a culprit's hash
    name: String,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Place {
    /// Ask this running farm, instead of reading a state directory
    #[arg(long, value_name = "URL", conflicts_with_all = ["config", "state"])]
    server: Option<String>,
    /// The file with the token for --server [default: $WHOBROKE_SERVER_TOKEN]
    #[arg(long, value_name = "FILE", requires = "server")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    project: Project,
}

/// Where a command is carried out.
enum Target {
    Local(Desk),
    Server(FarmClient),
}

impl Place {
    /// With `may_create`, the state directory need have no history yet.
    async fn open(&self, may_create: bool) -> Result<Target> {
        let Some(server) = &self.server else {
            return Ok(Target::Local(self.project.desk(may_create).await?));
        };
        let token = match &self.token_file {
            Some(file) => Some(read_secret(Some(file), TOKEN_VARIABLE)?),
            None => read_secret(None, TOKEN_VARIABLE).ok(),
        };
        Ok(Target::Server(FarmClient::new(server, token)?))
    }
}

fn git_setting(name: &str) -> Option<String> {
    let output = std::process::Command::new("git").args(["config", name]).output().ok()?;
    let value = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if value.is_empty() { None } else { Some(value) }
}

/// Who a local action is recorded for. A server goes by the token's name.
fn user() -> String {
    let from_environment =
        || ["GIT_AUTHOR_NAME", "USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok());
    whobroke_triage::safe(
        &git_setting("user.name").or_else(from_environment).unwrap_or_else(|| "someone".to_owned()),
    )
}

fn say(text: &str) -> Result<()> {
    output::bytes(format!("{}\n", whobroke_triage::safe(text)).as_bytes())
}

pub async fn run(command: Command) -> Result<()> {
    let result = carry_out(command).await;
    match result.as_ref().err().and_then(|error| error.downcast_ref()) {
        Some(whobroke_forge::SendError::Refused { status: 401, .. }) => {
            bail!("the server needs a token that it knows; give --token-file, or set {TOKEN_VARIABLE}")
        }
        Some(whobroke_forge::SendError::Transient(_)) => result.context("cannot reach the server"),
        _ => result,
    }
}

async fn carry_out(command: Command) -> Result<()> {
    match command {
        Command::Mute(args) => mute(args).await,
        Command::Unmute { name, builder, place } => {
            let ended: Vec<Mute> = match place.open(false).await? {
                Target::Local(desk) => desk.unmute(&name, builder.as_deref(), &user()).await?,
                Target::Server(farm) => {
                    farm.post("mutes/remove", &json!({"name": name, "builder": builder}), "mutes").await?
                }
            };
            say(&format!("Ended {} of {name}.", whobroke_report::counted(ended.len() as u64, "mute")))
        }
        Command::Mutes { builder, style, place } => {
            let mut mutes: Vec<Mute> = match place.open(true).await? {
                Target::Local(desk) => desk.mutes().await?,
                Target::Server(farm) => farm.get("mutes", &[], "mutes").await?,
            };
            if let Some(builder) = &builder {
                mutes.retain(|mute| whobroke_farm::holds_on(mute, builder));
            }
            style.print(|format| whobroke_report::mutes(&mutes, format))
        }
        Command::Claim { note, cause: CauseArgs { name, place } } => {
            let claims: Vec<Claim> = match place.open(false).await? {
                Target::Local(desk) => vec![desk.claim(&name, &note, &user()).await?],
                Target::Server(farm) => {
                    farm.post("claims", &json!({"name": name, "note": note}), "claims").await?
                }
            };
            deliver(&place).await?;
            claims.iter().try_for_each(|claim| say(&format!("{} is claimed by {}.", claim.cause, claim.by)))
        }
        Command::Unclaim(CauseArgs { name, place }) => {
            let claims: Vec<Claim> = match place.open(false).await? {
                Target::Local(desk) => desk.unclaim(&name, &user()).await?,
                Target::Server(farm) => farm.post("claims/remove", &json!({"name": name}), "claims").await?,
            };
            deliver(&place).await?;
            claims
                .iter()
                .try_for_each(|claim| say(&format!("{} is no longer claimed by {}.", claim.cause, claim.by)))
        }
        Command::FileBug(args) => file_bug(args).await,
        Command::UndoDispute(CauseArgs { name, place }) => {
            match place.open(false).await? {
                Target::Local(desk) => desk.undo_dispute(&name, &user()).await?,
                Target::Server(farm) => {
                    drop(farm.post::<Value>("disputes/undo", &json!({"name": name}), "schema").await?)
                }
            }
            deliver(&place).await?;
            say("The verdict stands again.")
        }
        Command::Report { since, style, place } => {
            let handover = match place.open(false).await? {
                Target::Local(desk) => {
                    whobroke_farm::handover(&desk, parse_time(&since, desk.store.now(), -1)?).await?
                }
                Target::Server(farm) => farm.get("report", &[("since", &since)], "report").await?,
            };
            style.print(|format| whobroke_report::handover(&handover, format))
        }
    }
}

async fn mute(args: MuteArgs) -> Result<()> {
    let MuteArgs { name, until, bug, reason, builder, owner, place } = args;
    let own_address = || git_setting("user.email").or_else(|| std::env::var("GIT_AUTHOR_EMAIL").ok());
    let owner = owner.or_else(|| own_address().filter(|address| whobroke_forge::is_address(address)));
    let new = NewMute { name, until, builder, bug, reason, owner };
    let mute: Mute;
    let is_known;
    match place.open(true).await? {
        Target::Local(desk) => {
            mute = desk.mute(&new, &user()).await?;
            is_known = desk.knows(&mute.name).await?;
        }
        Target::Server(farm) => {
            let mut reply: Value = farm.post("mutes", &serde_json::to_value(&new)?, "").await?;
            mute = serde_json::from_value(reply["mute"].take())?;
            is_known = reply["known"] == true;
        }
    }
    if !is_known {
        let note = "no build has had a test or a signature of that name; it must match whole";
        Progress::default().show(whobroke_farm::Event::Note(note));
    }
    say(&format!("Muted {} until {}.", mute.name, whobroke_report::date(mute.until)))
}

/// Sends what a local action has put in the outbox. Returns false if a server is there to do that.
async fn deliver(place: &Place) -> Result<bool> {
    if place.server.is_some() {
        return Ok(false);
    }
    let Ok(LoadedProject { config, state }) = place.project.load(&[]).await else { return Ok(true) };
    if !config.has_a_channel() {
        return Ok(true);
    }
    let progress = Progress::default();
    match whobroke_farm::deliver(&config, &state, &|event| progress.show(event)).await {
        Err(whobroke_farm::Error::Busy(_) | whobroke_farm::Error::Served) => Ok(false),
        delivered => Ok(delivered.map(|_| true)?),
    }
}

async fn file_bug(args: CauseArgs) -> Result<()> {
    let CauseArgs { name, place } = args;
    let target = place.open(false).await?;
    let asked: Vec<Bug> = match &target {
        Target::Local(desk) => vec![desk.file_bug(&name, &user()).await?],
        Target::Server(farm) => farm.post("bugs", &json!({"name": name}), "bugs").await?,
    };
    let seconds = if deliver(&place).await? { 0 } else { PATIENCE };
    for second in 0..=seconds {
        let bugs: Vec<Bug> = match &target {
            Target::Local(desk) => desk.bugs().await?,
            Target::Server(farm) => farm.get("bugs", &[], "bugs").await?,
        };
        let ours = bugs.iter().find(|bug| asked.iter().any(|asked| asked.name == bug.name));
        if let Some(url) = ours.and_then(|bug| bug.url.as_ref()) {
            return say(url);
        }
        if second < seconds {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    bail!("the forge has not taken the issue yet; it stays in the outbox, and is tried again")
}
