//! Buildbot's queue, copied into ours.

use std::collections::HashSet;

use whobroke_forge::buildbot;
use whobroke_model::{Commit, CommitId};
use whobroke_store::{Changes, NewRequest, Request, RequestState};

use super::catalog::branch;
use super::{Farm, Watcher};
use crate::error::Result;
use crate::serve::Brief;

const SCHEDULER: &str = "buildbot";
/// A dead builder may have thousands waiting, and builds should not wait until those are copied.
const NEW_IN_A_ROUND: usize = 50;
const KEPT_SOURCES: usize = 1000;

/// The number in `refs/pull/12/merge`, or in GitLab's `refs/merge-requests/12/head`.
fn pull(branch: &str) -> Option<u32> {
    let rest = branch.strip_prefix("refs/pull/").or_else(|| branch.strip_prefix("refs/merge-requests/"))?;
    rest.split('/').next()?.parse().ok()
}

impl Farm {
    /// The commit as Buildbot's change has it, if there is one, with that change's branch.
    pub(super) async fn described(&self, id: CommitId) -> Result<(Commit, Option<String>)> {
        let change =
            if id.0.is_empty() { None } else { self.store().changes(Changes::Of(&id.0), 10).await?.pop() };
        Ok(change.map_or((Commit { id, ..Commit::default() }, None), |change| {
            (change.commit, Some(change.branch))
        }))
    }

    pub(super) async fn requests_in(&self, state: RequestState) -> Result<Vec<Request>> {
        let mut open = self.store().open_requests(None, 0, u32::MAX).await?;
        open.retain(|request| request.state == state);
        Ok(open)
    }
}

impl Watcher {
    /// Returns the ids of Buildbot's open requests.
    pub(super) async fn copy_requests(&mut self, farm: &Farm) -> Result<HashSet<i64>> {
        let theirs = self.buildbot.open_requests().await?;
        let known: HashSet<i64> =
            farm.store().open_requests(None, 0, u32::MAX).await?.iter().filter_map(|it| it.remote).collect();
        let mut copied = 0;
        for request in theirs.iter().rev().filter(|request| !known.contains(&request.buildrequestid)) {
            if copied < NEW_IN_A_ROUND && farm.store().remote_request(request.buildrequestid).await?.is_none()
            {
                copied += usize::from(self.copy_request(farm, request).await?.is_some());
            }
        }
        Ok(theirs.iter().map(|request| request.buildrequestid).collect())
    }

    /// Returns our id for it, if we follow its builder.
    pub(super) async fn copy_request(
        &mut self,
        farm: &Farm,
        theirs: &buildbot::Request,
    ) -> Result<Option<i64>> {
        let Some(builder) = self.builder(farm, theirs.builderid).await? else { return Ok(None) };
        if !self.sources.contains_key(&theirs.buildsetid) {
            self.sources.retain(|id, _| (theirs.buildsetid - id).unsigned_abs() < KEPT_SOURCES as u64);
            self.sources.insert(theirs.buildsetid, self.buildbot.sources(theirs.buildsetid).await?);
        }
        let sources = &self.sources[&theirs.buildsetid];
        self.meet_repository(farm, sources.first().map_or("", |source| &source.repository)).await?;
        let setup = farm.setup();
        let ours = sources
            .iter()
            .find(|source| setup.watched.as_ref().is_some_and(|it| it.is_ours(&source.repository)));
        let source = ours.or(sources.first()).cloned().unwrap_or_default();
        let (commit, its_branch) =
            farm.described(source.revision.as_deref().and_then(CommitId::parse).unwrap_or_default()).await?;
        let branch =
            branch(source.branch.as_deref().filter(|name| !name.is_empty()).or(its_branch.as_deref()));
        // With several codebases, any of them may be what broke it.
        let is_foreign =
            sources.len() > 1 || source.patch.is_some() || (ours.is_none() && !sources.is_empty());
        let (is_of_tip, id) = (source.revision.as_ref().is_none_or(String::is_empty), commit.id.clone());
        let brief = Brief {
            commit,
            is_foreign,
            is_patched: source.patch.is_some(),
            codebase: source.codebase,
            ..Brief::default()
        };
        let new = NewRequest {
            builder,
            commit: id,
            scheduler: SCHEDULER,
            pull: pull(&branch),
            branch,
            body: brief.body(),
            ..NewRequest::default()
        };
        Ok(Some(
            farm.store().copy_request(&new, theirs.buildrequestid, theirs.submitted_at, is_of_tip).await?,
        ))
    }

    /// `open` must have been listed before the builds were, so that a request is not taken for
    /// dropped whose build has come since.
    pub(super) async fn drop_ended_requests(&self, farm: &Farm, open: &HashSet<i64>) -> Result<()> {
        for request in farm.requests_in(RequestState::Queued).await? {
            if request.remote.is_some_and(|remote| !open.contains(&remote)) {
                farm.store().drop_request(request.id).await?;
                farm.ended.send(request.id).ok();
            }
        }
        Ok(())
    }
}
