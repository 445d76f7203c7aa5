//! "Did I break anything?" It answers no only on the word of every builder that may have built the commit.

use std::collections::{BTreeMap, HashSet};

use maud::{Markup, html};
use whobroke_model::{Commit, CommitId, Failure, Judgement, Outcome, Status};
use whobroke_store::{Change, Progress, RequestState};

use super::mark::{self, FAILED, Mark, PASSED, QUEUED, RUNNING, UNDECIDED};
use super::parts::{ago, answer, count, failed_builds, still_shows, table};
use super::{Visit, failure, to};
use crate::problem::Result;

/// How many failures are shown, and how many of each step are looked at.
const FAILURES: usize = 5;
const SIGHTINGS: u32 = 20;
const BUILDERS: usize = 12;

/// A failure that is, or was, laid at the commit's door.
struct Blame {
    failure: Failure,
    status: Status,
    /// It is open, and no builder shows it any more.
    is_stale: bool,
    builders: Vec<String>,
}

/// What one builder has to say about the commit, from what matters most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Word {
    Blamed,
    InDoubt,
    ToCome,
    /// It was cancelled, or is no longer kept.
    Missing,
    /// It failed for another reason, and may not have got far enough.
    Blocked,
    Flaky,
    Passed,
}

pub struct Account {
    blames: Vec<Blame>,
    unlisted: usize,
    builders: Vec<(Word, Mark, Progress)>,
}

impl Account {
    fn with(&self, word: Word) -> usize {
        self.builders.iter().filter(|(said, ..)| *said == word).count()
    }

    fn answer(&self) -> (Mark, &'static str) {
        let is_blamed = |wanted: fn(&Status) -> bool| self.blames.iter().any(|blame| wanted(&blame.status));
        let heard = self.builders.len() - self.with(Word::Missing);
        match () {
            () if self.blames.iter().any(|blame| blame.status == Status::Open && !blame.is_stale) => {
                (FAILED, "Yes, it broke something")
            }
            () if is_blamed(|status| !matches!(status, Status::Cleared { .. })) => {
                (mark::mark("warn", "↩", ""), "It did, and that is over")
            }
            () if self.with(Word::Blamed) > 0 => (FAILED, "Yes, it broke something"),
            () if self.with(Word::InDoubt) > 0 => (UNDECIDED, "There is no telling yet"),
            () if heard == 0 => (QUEUED, "It has not been built"),
            () if self.with(Word::ToCome) == heard => (RUNNING, "It is too early to say"),
            () if self.with(Word::ToCome) > 0 => (RUNNING, "Nothing so far"),
            () if self.with(Word::Blocked) + self.with(Word::Missing) > 0 => {
                (mark::mark("warn", "✓", ""), "Not as far as the builds show")
            }
            () => (PASSED, "No, it broke nothing"),
        }
    }

    fn tally(&self) -> Markup {
        let parts = [
            (Word::Passed, "passed"),
            (Word::Blamed, "failed because of it"),
            (Word::InDoubt, "failed for a reason that is not known"),
            (Word::Blocked, "failed for another reason, which may hide more"),
            (Word::Flaky, "failed only by a flake"),
            (Word::Missing, "gave no result"),
            (Word::ToCome, "still to come"),
        ];
        let parts: Vec<String> = parts
            .iter()
            .filter(|(word, _)| self.with(*word) > 0)
            .map(|(word, text)| format!("{} {text}", self.with(*word)))
            .collect();
        html! {
            @if parts.is_empty() {
                "No builder was asked to build it: it touches none of their projects, or is older than their history."
            } @else if self.with(Word::Passed) == self.builders.len() { "It passed on " (count(self.builders.len(), "builder")) "." }
            @else { "Of " (count(self.builders.len(), "builder")) ", " (parts.join("; ")) "." }
        }
    }

    pub fn culprit(&self) -> Option<&Commit> {
        self.blames.first()?.failure.verdict.judgement.culprit()
    }

    pub fn is_under_way(&self) -> bool {
        self.builders.iter().any(|(word, mark, _)| *word == Word::ToCome || *mark == mark::INVESTIGATING)
    }

    pub fn render(&self, change: Option<i64>) -> Markup {
        let (mark, words) = self.answer();
        let rows = |rows: &[(Word, Mark, Progress)]| {
            table(
                &["Builder", "Result", "Build"],
                html! {
                    @for (_, mark, progress) in rows {
                        tr {
                            td { a href=(to::builder(&progress.builder)) { (progress.builder) } }
                            td.tight { (mark) }
                            td.wide {
                                @if let Some((_, number)) = progress.build { a href=(to::build(&progress.builder, number)) { "#" (number) } " " }
                                span.muted {
                                    @if progress.started > 0 { @if progress.build.is_none() { "asked for " } (ago(progress.started)) }
                                    @if change.is_some_and(|own| own != progress.change) { ", together with later commits" }
                                }
                            }
                        }
                    }
                },
            )
        };
        let (others, passed) = self.builders.split_at(self.builders.len() - self.with(Word::Passed));
        html! {
            (answer(mark, words, self.tally()))
            @for Blame { failure, status, is_stale, builders } in &self.blames {
                @let mark = if *is_stale { mark::mark("idle", "–", "No longer seen") } else { Mark::of_status(status) };
                @let signature = failure.finding.signature.as_str();
                article class={ "card " (mark.tone) } {
                    h3 { (failure::headline(&failure.finding, &to::failure(&failure.builder, failure.build, signature))) }
                    p.verdict {
                        (mark) " "
                        @if *status == Status::Open { (failure::judgement(&failure.verdict.judgement)) } @else { (failure::ending(status)) }
                    }
                    p.chips {
                        span.muted { "On " (count(builders.len(), "builder")) }
                        @for builder in builders.iter().take(BUILDERS) { " " a href=(to::builder(builder)) { (builder) } }
                        @if builders.len() > BUILDERS { " " span.muted { "and " (builders.len() - BUILDERS) " more" } }
                    }
                }
            }
            @if self.unlisted > 0 { p { "And " (count(self.unlisted, "more failure")) ", which the builds below show." } }
            @if others.is_empty() || passed.len() <= BUILDERS {
                @if !self.builders.is_empty() { (rows(&self.builders)) }
            } @else {
                (rows(others))
                details { summary { "The " (passed.len()) " that passed" } (rows(passed)) }
            }
        }
    }
}

pub fn pull_of(branch: &str) -> Option<u32> {
    branch.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok()
}

impl Visit {
    /// How far each builder has got with the change, and those of them that were not asked to build it.
    async fn progress(
        &self,
        change: &Change,
        standings: &[Progress],
    ) -> Result<(BTreeMap<String, Progress>, HashSet<String>)> {
        let by_builder = |all: Vec<Progress>| {
            all.into_iter().map(|it| (it.builder.clone(), it)).collect::<BTreeMap<_, _>>()
        };
        let (mut own, mut unasked) =
            (by_builder(self.store().progress_of(change.id, change.id).await?), HashSet::new());
        let mut later = self.store().progress_since(&change.branch, change.id).await?;
        // A finished build says more than an unfinished one, and the last of a builder's stays.
        later.sort_by_key(|it| matches!(it.state, RequestState::Judging | RequestState::Done));
        for (builder, progress) in by_builder(later) {
            // Buildbot may have merged a request away before we saw it.
            unasked.extend((self.has_own_builds() && !own.contains_key(&builder)).then(|| builder.clone()));
            if own
                .get(&builder)
                .is_none_or(|it| matches!(it.state, RequestState::Merged | RequestState::Cancelled))
            {
                own.insert(builder, progress);
            }
        }
        // Nor does Buildbot say whom it is yet to ask.
        for standing in standings.iter().filter(|it| it.branch == change.branch && !self.has_own_builds()) {
            let state = if standing.change < change.id { RequestState::Queued } else { RequestState::Done };
            let unknown = Progress {
                change: change.id,
                state,
                build: None,
                result: None,
                started: 0,
                ..standing.clone()
            };
            own.entry(standing.builder.clone()).or_insert(unknown);
        }
        Ok((own, unasked))
    }

    async fn blames(
        &self,
        commit: &CommitId,
        pull: Option<u32>,
        standings: &[Progress],
    ) -> Result<(Vec<Blame>, usize)> {
        let mut blames: Vec<Blame> = Vec::new();
        let Some(pull) = pull else {
            let all = self.store().failures_of(commit).await?;
            for (id, builders) in all.iter().take(FAILURES) {
                let blame = |it: whobroke_model::Breakage| Blame {
                    is_stale: it.status == Status::Open
                        && !still_shows(&it, |name| builders.iter().any(|own| own == name), standings),
                    failure: it.failure,
                    status: it.status,
                    builders: builders.clone(),
                };
                blames.extend(self.store().breakage(*id).await?.map(blame));
            }
            return Ok((blames, all.len().saturating_sub(FAILURES)));
        };
        let of_head = self.store().pull_failures(pull).await?.into_iter().filter(|(head, _)| head == commit);
        let mut unlisted = HashSet::new();
        for failure in
            of_head.flat_map(|(_, failures)| failures).filter(|it| it.verdict.judgement.culprit().is_some())
        {
            let is_full = blames.len() == FAILURES;
            match blames.iter_mut().find(|known| known.failure.finding.signature == failure.finding.signature)
            {
                Some(known) => known.builders.push(failure.builder),
                None if is_full => drop(unlisted.insert(failure.finding.signature)),
                None => blames.push(Blame {
                    builders: vec![failure.builder.clone()],
                    failure,
                    status: Status::Open,
                    is_stale: false,
                }),
            }
        }
        Ok((blames, unlisted.len()))
    }

    /// For a commit that no branch was seen at.
    pub(super) async fn blames_alone(&self, commit: &CommitId) -> Result<Account> {
        let (blames, unlisted) = self.blames(commit, None, &self.standings().await?).await?;
        Ok(Account { blames, unlisted, builders: Vec::new() })
    }

    pub(super) async fn account_of(&self, change: &Change) -> Result<Account> {
        let (commit, pull) = (&change.commit.id, pull_of(&change.branch));
        let standings = self.standings().await?;
        let (blames, unlisted) = self.blames(commit, pull, &standings).await?;
        let standing = blames.iter().filter(|blame| !matches!(blame.status, Status::Cleared { .. }));
        let blaming_builders: HashSet<&String> = standing.flat_map(|blame| &blame.builders).collect();
        let (mut progress, unasked) = self.progress(change, &standings).await?;
        let mut suspecting = HashSet::new();
        for suspicion in self.store().suspicions(commit).await? {
            if suspicion.branch == change.branch && !blaming_builders.contains(&suspicion.builder) {
                suspecting.insert(suspicion.builder.clone());
                progress.insert(suspicion.builder.clone(), suspicion);
            }
        }
        let progress: Vec<Progress> = progress.into_values().collect();
        let failed = failed_builds(&progress);
        let (kinds, sightings) =
            (self.kinds(&failed).await?, self.store().sightings(&failed, SIGHTINGS).await?);
        let (mut blaming, mut oldest) = (HashSet::new(), HashSet::new());
        for sighting in &sightings {
            match sighting.verdict.as_ref().map(|verdict| &verdict.judgement) {
                Some(Judgement::Introduced { culprit, merge, .. })
                    if pull.is_some()
                        || culprit.id == *commit
                        || merge.as_ref().is_some_and(|merge| merge.id == *commit) =>
                {
                    blaming.insert(sighting.build)
                }
                // That clears only the commits after it.
                Some(Judgement::AlreadyBroken { since }) if since == commit => oldest.insert(sighting.build),
                _ => false,
            };
        }
        let judge = |progress: Progress| {
            let (mark, build) = (kinds.mark(&progress), progress.build.map(|(id, _)| id));
            let is_in = |builds: &HashSet<_>| build.is_some_and(|id| builds.contains(&id));
            let has = |kind: &str| build.is_some_and(|id| kinds.of(id).iter().any(|it| it == kind));
            let (word, mark) = match progress.state {
                _ if suspecting.contains(&progress.builder) => (Word::InDoubt, UNDECIDED),
                RequestState::Waiting | RequestState::Queued | RequestState::Building => (Word::ToCome, mark),
                RequestState::Merged | RequestState::Cancelled => (Word::Missing, mark),
                _ if progress.result.is_some_and(Outcome::passed) => (Word::Passed, mark),
                _ if !progress.result.is_some_and(Outcome::failed) => (Word::Missing, mark),
                RequestState::Judging => (Word::InDoubt, mark),
                _ if is_in(&blaming) || blaming_builders.contains(&progress.builder) => {
                    (Word::Blamed, FAILED.saying("Broken by it"))
                }
                _ if is_in(&oldest) || has("undecided") || mark == Mark::of_result(progress.result) => {
                    (Word::InDoubt, UNDECIDED)
                }
                _ if has("introduced") => {
                    (Word::Blocked, mark::ALREADY_BROKEN.saying("Broken by another commit"))
                }
                _ if kinds.is_clear(&progress) => (Word::Flaky, mark),
                _ => (Word::Blocked, mark),
            };
            (word, mark, progress)
        };
        let mut builders: Vec<_> = progress.into_iter().map(judge).collect();
        // A builder for other projects matters only if the commit may have broken it all the same.
        builders.retain(|(word, _, progress)| *word <= Word::InDoubt || !unasked.contains(&progress.builder));
        builders.sort_by_key(|(word, ..)| *word);
        Ok(Account { blames, unlisted, builders })
    }
}
