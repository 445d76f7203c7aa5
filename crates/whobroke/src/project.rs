//! The arguments that say which project and which history a command is about.

use std::path::PathBuf;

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

impl Project {
    /// The config, and the state directory.
    pub async fn load(&self, command: &[String]) -> Result<(Config, PathBuf)> {
        let here = std::env::current_dir().context("cannot tell the current directory")?;
        let config = Config::load(&here, self.config.as_deref(), command).await?;
        let state = self.state.clone().map_or_else(|| State::default_path(&config.source), Ok)?;
        Ok((config, state))
    }

    /// With `--state`, this needs neither a config nor a repository.
    pub async fn history(&self) -> Result<State> {
        let path = match &self.state {
            Some(path) => path.clone(),
            None => self.load(&[]).await?.1,
        };
        Ok(State::open(&path).await?)
    }
}
