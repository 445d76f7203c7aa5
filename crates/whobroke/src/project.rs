//! The arguments that say which project and which history a command is about.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use whobroke_farm::{Config, State};

#[derive(clap::Args)]
pub struct Project {
    /// The config [default: the nearest whobroke.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the history and the build directories are kept [default: under ~/.local/state/whobroke]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

pub fn here() -> Result<PathBuf> {
    std::env::current_dir().context("cannot tell the current directory")
}

pub async fn config(file: Option<&Path>, command: &[String]) -> Result<Config> {
    Ok(Config::load(&here()?, file, command).await?)
}

impl Project {
    /// The config, and the state directory.
    pub async fn load(&self, command: &[String]) -> Result<(Config, PathBuf)> {
        let config = config(self.config.as_deref(), command).await?;
        let state = self.state.clone().map_or_else(|| State::default_path(&config.source), Ok)?;
        Ok((config, state))
    }

    /// With `--state`, this needs neither a config nor a repository; but a config that is found may say
    /// that the history is elsewhere.
    pub async fn history(&self) -> Result<State> {
        Ok(match (self.load(&[]).await, &self.state) {
            (Ok((config, path)), _) => State::open(&path, Some(&config)).await?,
            (Err(_), Some(path)) => State::open(path, None).await?,
            (Err(error), None) => return Err(error),
        })
    }
}
