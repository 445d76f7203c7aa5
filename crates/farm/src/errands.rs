//! The commands that talk to the forge without building anything.

use std::path::Path;

use whobroke_forge::Mirror;

use crate::config::Config;
use crate::delivery::{Courier, still_open};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::state::State;

/// Tries everything in the outbox, and returns how much is left.
pub async fn deliver(config: &Config, state: &Path, tell: &dyn Fn(Event)) -> Result<usize> {
    let (state, _lock) = State::claim(state).await?;
    Courier::new(config, tell)?.deliver(&state, true).await
}

/// Opens the pull request that reverts a confirmed culprit, and returns its link. A dry run returns
/// its text instead.
pub async fn revert(config: &Config, state: &Path, revision: &str, dry_run: bool) -> Result<String> {
    let (state, _lock) = State::claim(state).await?;
    let commit = Mirror::update(&state.mirror(), config.source.clone()).await?.obtain(revision).await?;
    let unconfirmed = || {
        Error::Request(format!(
            "{} is not the culprit of an open breakage; `whobroke history` lists them",
            commit.short()
        ))
    };
    if !dry_run {
        return Courier::new(config, &|_| {})?.revert(&state, &commit).await?.ok_or_else(unconfirmed);
    }
    let breakages = still_open(&state, &commit).await?;
    let (title, _, body) =
        whobroke_report::revert(&breakages, breakages.first().ok_or_else(unconfirmed)?.culprit());
    Ok(format!("{title}\n\n{}", body.trim_end()))
}

/// Returns the subject of a revert that shares the pull request with other commits.
pub async fn check_pull(config: &Config, pull: u32, dry_run: bool) -> Result<Option<String>> {
    let comment = !dry_run && config.forge.as_ref().is_some_and(|forge| forge.comments);
    Courier::new(config, &|_| {})?.check_pull(pull, comment).await
}
