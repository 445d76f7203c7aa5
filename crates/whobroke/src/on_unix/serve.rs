//! `whobroke serve`: runs a build farm.

use anyhow::Result;
use whobroke_farm::{Farm, Work};

use super::logging::Logging;
use super::project::{LoadedProject, Project};
use super::server::{Server, listen};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    logging: Logging,
}

pub fn run(args: Args) -> Result<()> {
    args.logging.start();
    Server::new()?.run(async |server| {
        let LoadedProject { config, state } = args.project.load(&[]).await?;
        config.check()?;
        let addresses = config.addresses()?;
        let listener = server.listen(addresses.http)?;
        let buildbot_listener = addresses.buildbot_workers.map(listen).transpose()?;
        let farm = Farm::start(config, &state).await?;
        let url = server.open(&farm, listener)?;
        let buildbot_workers =
            buildbot_listener.as_ref().and_then(|listener| Some(listener.local_addr().ok()?.to_string()));
        tracing::info!(url, buildbot_workers, state = %state.display(), "serving");
        Ok(farm.run(Work::Workers(buildbot_listener)).await?)
    })
}
