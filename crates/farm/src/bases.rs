//! Chooses the commits that a failing build is compared with.

use whobroke_blame::Range;
use whobroke_model::{Commit, CommitId};
use whobroke_store::{BuildId, Line};
use whobroke_triage::safe;

use crate::build::Built;
use crate::engine::Engine;
use crate::error::Result;

/// A longer range is searched only this far back.
const MAX_RANGE: usize = 100_000;
/// A watched build that is more commits back is no evidence.
const MAX_HINDSIGHT: usize = 10_000;

pub(crate) struct Bases {
    pub range: Range,
    /// The nearest earlier build, if it failed and was judged. Its verdicts still stand.
    pub judged: Option<BuildId>,
}

impl Engine<'_> {
    pub async fn bases(&self, line: Line<'_>, inquiry: BuildId) -> Result<Bases> {
        let (bases, judged) = match &self.since {
            Some(since) => (vec![since.clone()], None),
            None => self.bases_in_history(line, inquiry).await?,
        };
        let commits = match bases.last() {
            Some(oldest) => self.mirror.repository.range(oldest, &self.head.id, MAX_RANGE).await?,
            None => Vec::new(),
        };
        Ok(Bases { range: Range::new(bases, all_printable(commits)), judged })
    }

    /// Where nothing can be built: those of the `earlier` builds that are of the head or its first
    /// parents, and the commits since the oldest. Both lists of builds go from old to new.
    pub async fn bases_among(&self, mut earlier: Vec<Built>) -> Result<(Bases, Vec<Built>)> {
        let (repository, head) = (&self.mirror.repository, &self.head.id);
        let ancestors = repository.first_parents(head, MAX_HINDSIGHT).await?;
        let age = |built: &Built| ancestors.iter().position(|id| *id == built.trial.commit);
        earlier.retain(|built| age(built).is_some());
        let before = || earlier.iter().rev().filter(|built| built.trial.commit != *head);
        let oldest = before().max_by_key(|built| age(built)).map(|built| built.trial.commit.clone());
        let commits = match &oldest {
            Some(oldest) => repository.range(oldest, head, MAX_RANGE).await?,
            None => Vec::new(),
        };
        let judged = before().min_by_key(|built| age(built)).map(|built| built.id);
        Ok((Bases { range: Range::new(Vec::from_iter(oldest), all_printable(commits)), judged }, earlier))
    }

    /// The nearest ancestor that was judged, and the nearest that was green.
    async fn bases_in_history(
        &self,
        line: Line<'_>,
        inquiry: BuildId,
    ) -> Result<(Vec<CommitId>, Option<BuildId>)> {
        let (repository, head) = (&self.mirror.repository, &self.head.id);
        let mut known = self.state.store.known_builds(line, inquiry).await?;
        // A second look at the same commit should give the same answers, not "already broken".
        known.retain(|build| build.green || build.commit != *head);
        let Some(latest) = known.first() else { return Ok((Vec::new(), None)) };
        let newest: std::collections::HashMap<_, _> =
            known.iter().rev().map(|build| (&build.commit, build)).collect();
        let ancestors = repository.first_parents(head, MAX_RANGE).await?;
        let mut ancestors = ancestors.iter().filter_map(|id| newest.get(id));
        let Some(nearest) = ancestors.next() else {
            // After a force-push no build is of an ancestor, but the branches share a past.
            let fork = repository.merge_base(&latest.commit, head).await;
            return Ok((fork.into_iter().filter(|fork| fork != head).collect(), None));
        };
        if nearest.green {
            return Ok((vec![nearest.commit.clone()], None));
        }
        let bases = [nearest].into_iter().chain(ancestors.find(|build| build.green));
        Ok((bases.map(|build| build.commit.clone()).collect(), Some(nearest.id)))
    }
}

/// A commit's words end up in reports, as a log's do.
pub(crate) fn printable(commit: Commit) -> Commit {
    Commit { subject: safe(&commit.subject), author: safe(&commit.author), ..commit }
}

pub(crate) fn all_printable(commits: Vec<Commit>) -> Vec<Commit> {
    commits.into_iter().map(printable).collect()
}
