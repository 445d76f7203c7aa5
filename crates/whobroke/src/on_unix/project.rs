//! The arguments that say which project and which history a command is about.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use whobroke_farm::{Config, Desk, State};

#[derive(clap::Args)]
pub struct Project {
    /// The config [default: the nearest whobroke.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the history and the build directories are kept [default: under ~/.local/state/whobroke]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

pub fn current_dir() -> Result<PathBuf> {
    std::env::current_dir().context("cannot tell the current directory")
}

pub async fn config(file: Option<&Path>, command: &[String]) -> Result<Config> {
    Ok(Config::load(&current_dir()?, file, command).await?)
}

pub struct LoadedProject {
    pub config: Config,
    /// The state directory.
    pub state: PathBuf,
}

impl Project {
    /// `command` is what to run in place of the config's builders, unless it is empty.
    pub async fn load(&self, command: &[String]) -> Result<LoadedProject> {
        self.with_state(config(self.config.as_deref(), command).await?)
    }

    pub fn with_state(&self, config: Config) -> Result<LoadedProject> {
        let state = match &self.state {
            Some(state) => state.clone(),
            None => State::default_path(&config.source)?,
        };
        Ok(LoadedProject { config, state })
    }

    /// As `history`, for a sheriff. With `may_create`, there need be no history yet.
    pub async fn desk(&self, may_create: bool) -> Result<Desk> {
        match self.load(&[]).await {
            Ok(LoadedProject { config, state }) => {
                Ok(whobroke_farm::desk(Some(config.into()), &state, may_create).await?)
            }
            Err(error) => {
                let Some(state) = self.state.as_ref().filter(|_| self.config.is_none()) else {
                    return Err(error);
                };
                Ok(whobroke_farm::desk(None, state, may_create).await?)
            }
        }
    }

    /// Opens the history. With `--state`, this needs neither a config nor a repository; but a config that
    /// is found may say that the history is elsewhere.
    pub async fn history(&self) -> Result<State> {
        match self.load(&[]).await {
            Ok(LoadedProject { config, state }) => Ok(State::open(&state, Some(&config)).await?),
            Err(error) => {
                let Some(state) = &self.state else { return Err(error) };
                Ok(State::open(state, None).await?)
            }
        }
    }
}
