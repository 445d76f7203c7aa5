//! The commits between a base and a head, laid out as lines that can be bisected.

use std::collections::{HashMap, HashSet};

use whobroke_model::{Commit, CommitId};

#[derive(Clone, Debug, Default)]
pub struct Range {
    /// The commits to compare with, nearest first. A later one is used only for a failure that
    /// cannot be tested at those before it.
    pub(crate) bases: Vec<CommitId>,
    commits: HashMap<CommitId, Commit>,
}

impl Range {
    /// `commits` are those that the head has and the last base lacks.
    pub fn new(bases: Vec<CommitId>, commits: Vec<Commit>) -> Self {
        Self { bases, commits: commits.into_iter().map(|commit| (commit.id.clone(), commit)).collect() }
    }

    pub fn has_revert_of(&self, target: &Commit) -> bool {
        self.commits.values().any(|commit| crate::follow::reverts(commit, target))
    }

    pub(crate) fn commit(&self, id: &CommitId) -> Option<&Commit> {
        self.commits.get(id)
    }

    /// Oldest first: the first parents of `tip`, back to the first that is outside the range or `ends` the line.
    pub(crate) fn line<'a>(
        &'a self,
        tip: &'a CommitId,
        ends: impl Fn(&CommitId) -> bool,
    ) -> Vec<&'a CommitId> {
        let parent = |id: &&'a CommitId| self.commits.get(id).filter(|_| !ends(id))?.parents.first();
        let mut line: Vec<_> = std::iter::successors(Some(tip), parent).collect();
        line.reverse();
        line
    }

    /// The line that a merge brought in through `parent`, from where it forked to the merge itself.
    pub(crate) fn side<'a>(&'a self, merge: &'a Commit, parent: &'a CommitId) -> Vec<&'a CommitId> {
        let mut before = HashSet::new();
        let mut open: Vec<&CommitId> = merge.parents.first().into_iter().collect();
        while let Some(id) = open.pop() {
            if before.insert(id) {
                open.extend(self.commits.get(id).into_iter().flat_map(|commit| &commit.parents));
            }
        }
        let mut line = self.line(parent, |id| before.contains(id));
        line.push(&merge.id);
        line
    }
}
