//! `whobroke config check`: says whether `serve` would accept a config.

use std::path::PathBuf;

use anyhow::Result;

use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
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

pub async fn run(command: Command) -> Result<()> {
    let Command::Check { config, secrets, expand } = command;
    let config = super::project::config(config.as_deref(), &[]).await?;
    config.check()?;
    if secrets {
        config.check_secrets()?;
    }
    if expand {
        return output::bytes(config.expanded().as_bytes());
    }
    let builders = config.builders.len();
    let workers = config.workers.len();
    output::bytes(format!("The config is good. Builders: {builders}. Workers: {workers}.\n").as_bytes())
}
