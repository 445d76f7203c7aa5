//! Turns new pull requests, and pushes to them, into requests.

use whobroke_forge::{Forge, Pull};
use whobroke_model::CommitId;
use whobroke_store::{Advance, NewChange, now_ms};

use super::schedule::{Occasion, PULL};
use super::{Brief, Farm, Setup};
use crate::bases::printable;
use crate::config::Builder;
use crate::error::Result;

/// Pages of the most lately updated are read until one has no news, but no more than these.
const MAX_PAGES: u32 = 3;
const MAX_COMMITS: usize = 1000;

impl Farm {
    pub(super) async fn poll_pulls(&self, setup: &Setup, forge: &Forge, trunk: &str) -> Result<()> {
        let (config, tips) = (&setup.config, self.store().tips().await?);
        for page in 1..=MAX_PAGES {
            let mut has_news = false;
            for pull in forge.recent_pulls(page).await? {
                let branch = format!("refs/pull/{}/head", pull.number);
                let from = tips.get(&branch).map(|(tip, _)| tip);
                let is_wanted =
                    |builder: &Builder| builder.pull_requests && config.watches(builder, &pull.base, trunk);
                if !pull.is_open && from.is_some() {
                    self.store().retire(&branch).await?;
                } else if pull.is_open && from != Some(&pull.head) && config.builders.iter().any(is_wanted) {
                    has_news = true;
                    // One that cannot be fetched must not hold up the others.
                    if let Err(error) = self.schedule_pull(setup, &pull, (&branch, from), trunk).await {
                        tracing::warn!(
                            pull = pull.number,
                            error = setup.masked(&error),
                            "cannot schedule the pull request"
                        );
                    }
                }
            }
            if !has_news {
                break;
            }
        }
        Ok(())
    }

    async fn schedule_pull(
        &self,
        setup: &Setup,
        pull: &Pull,
        (branch, from): (&str, Option<&CommitId>),
        trunk: &str,
    ) -> Result<()> {
        let (config, repository) = (&setup.config, &self.mirror.repository);
        self.mirror.require(&pull.head, branch).await?;
        // The pull request may have been rebased on a commit that landed since the last fetch.
        self.mirror.refresh().await?;
        let base = repository.resolve(&format!("refs/heads/{}", pull.base)).await?;
        let since = repository.merge_base(&base, &pull.head).await;
        let mut commit = printable(repository.commit(&pull.head).await?);
        let own = match &since {
            Some(since) => repository.range(since, &pull.head, MAX_COMMITS).await?,
            None => Vec::new(),
        };
        // A merge of the base into the pull request lists what the base changed.
        commit.paths = own.iter().filter(|it| it.parents.len() < 2).flat_map(|it| it.paths.clone()).collect();
        commit.paths.sort();
        commit.paths.dedup();
        let occasion = Occasion { config, branch: &pull.base, trunk, commit: &commit, now: now_ms() };
        let takes_forks = |builder: &Builder| {
            builder.workers.iter().any(|name| setup.post(name.get_ref()).is_some_and(|post| post.forks))
        };
        let can = |builder: &Builder| builder.pull_requests && (!pull.is_fork || takes_forks(builder));
        let mut requests =
            occasion.requests(PULL, |builder| !own.is_empty() && occasion.touches(builder), can);
        let body = Brief { commit: commit.clone(), since, ..Brief::default() }.body();
        for request in &mut requests {
            (request.branch, request.pull, request.fork, request.body) =
                (branch.to_owned(), Some(pull.number), pull.is_fork, body.clone());
        }
        let builders = requests.len();
        let changes = vec![NewChange { commit: &commit, unsettles: None, requests }];
        if self
            .store()
            .advance(&Advance {
                branch,
                pull: Some(pull.number),
                from,
                to: &pull.head,
                is_rewritten: false,
                changes,
            })
            .await?
        {
            tracing::info!(
                pull = pull.number,
                head = pull.head.0,
                fork = pull.is_fork,
                builders,
                "the pull request has moved"
            );
        }
        Ok(())
    }
}
