//! "Did I break anything?", for a commit and for a pull request.

use std::collections::{BTreeMap, HashSet};

use axum::Extension;
use axum::extract::Path;
use maud::{Markup, html};
use whobroke_model::{Commit, CommitId, Failure, Judgement, Outcome, Status};
use whobroke_store::{Builds, Change, Changes, Progress, RequestState};

use super::frame::Refresh;
use super::mark::{self, FAILED, Mark, PASSED, QUEUED, RUNNING, UNDECIDED};
use super::parts::{ago, answer, count, failed_builds, hash, table};
use super::{Reply, Visit, Visiting, failure, to};
use crate::problem::{Given, Problem, Result};

/// How many failures are shown, and how many of each step are looked at.
const FAILURES: usize = 5;
const SIGHTINGS: u32 = 20;
const BUILDERS: usize = 12;

/// A failure that is, or was, laid at the commit's door.
struct Blame {
    failure: Failure,
    status: Status,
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

#[derive(Default)]
struct Account {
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
            () if is_blamed(|status| *status == Status::Open) => (FAILED, "Yes, it broke something"),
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

    fn render(&self, change: Option<i64>) -> Markup {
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
                                    @if progress.build.is_none() { "asked for " } (ago(progress.started))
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
            @for Blame { failure, status, builders } in &self.blames {
                @let mark = Mark::of_status(status);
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

fn pull_of(branch: &str) -> Option<u32> {
    branch.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok()
}

impl Visit {
    /// How far each builder that is to build the change has got.
    async fn progress(&self, change: &Change) -> Result<Vec<Progress>> {
        let by_builder = |all: Vec<Progress>| all.into_iter().map(|it| (it.builder.clone(), it));
        let mut own: BTreeMap<_, _> =
            by_builder(self.store().progress_of(change.id, change.id).await?).collect();
        let mut later = self.store().progress_since(&change.branch, change.id).await?;
        // A finished build says more than an unfinished one, and the last of a builder's stays.
        later.sort_by_key(|it| matches!(it.state, RequestState::Judging | RequestState::Done));
        for (builder, progress) in by_builder(later).collect::<BTreeMap<_, _>>() {
            let is_covered =
                |it: &Progress| matches!(it.state, RequestState::Merged | RequestState::Cancelled);
            // Buildbot may have merged a request away before we saw it.
            if own.get(&builder).map_or(!self.has_own_builds(), is_covered) {
                own.insert(builder, progress);
            }
        }
        Ok(own.into_values().collect())
    }

    async fn blames(&self, commit: &CommitId, pull: Option<u32>) -> Result<(Vec<Blame>, usize)> {
        let mut blames: Vec<Blame> = Vec::new();
        let Some(pull) = pull else {
            let all = self.store().failures_of(commit).await?;
            for (id, builders) in all.iter().take(FAILURES) {
                let blame = |it: whobroke_model::Breakage| Blame {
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
                }),
            }
        }
        Ok((blames, unlisted.len()))
    }

    async fn account_of(&self, change: &Change) -> Result<Account> {
        let (commit, pull) = (&change.commit.id, pull_of(&change.branch));
        let ((blames, unlisted), progress) = (self.blames(commit, pull).await?, self.progress(change).await?);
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
        let standing = blames.iter().filter(|blame| !matches!(blame.status, Status::Cleared { .. }));
        let blaming_builders: HashSet<&String> = standing.flat_map(|blame| &blame.builders).collect();
        let judge = |progress: Progress| {
            let (mark, build) = (kinds.mark(&progress), progress.build.map(|(id, _)| id));
            let is_in = |builds: &HashSet<_>| build.is_some_and(|id| builds.contains(&id));
            let has = |kind: &str| build.is_some_and(|id| kinds.of(id).iter().any(|it| it == kind));
            let (word, mark) = match progress.state {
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
                _ if mark == mark::FLAKY => (Word::Flaky, mark),
                _ => (Word::Blocked, mark),
            };
            (word, mark, progress)
        };
        let mut builders: Vec<_> = progress.into_iter().map(judge).collect();
        builders.sort_by_key(|(word, ..)| *word);
        Ok(Account { blames, unlisted, builders })
    }

    fn byline(&self, change: &Change) -> Markup {
        let commit = &change.commit;
        html! {
            span { (hash(&commit.id)) } span { (commit.author) } span { (ago(commit.time)) }
            @match pull_of(&change.branch) {
                Some(number) => span { "Head of " a href={ "pulls/" (number) } { "#" (number) } },
                None => {
                    span { "On " (change.branch) }
                    @if let Some(number) = commit.pull() { span { "From " a href={ "pulls/" (number) } { "#" (number) } } }
                }
            }
            @if let Some(link) = self.setup.commit_link(&commit.id.0) { span { a href=(link) { "See the change" } } }
        }
    }

    /// For a commit that no branch was seen at: one inside a merge, or one that only `run` has built.
    async fn stray_commit(&self, start: &str) -> Reply {
        let missing = || {
            Problem::not_found(format!(
                "no commit {start} has been seen; if it has just landed, load this page again in a minute"
            ))
        };
        let id = CommitId::parse(start).ok_or_else(missing)?;
        let (blames, unlisted) = self.blames(&id, None).await?;
        let builds = self.store().build_rows(Builds::OfCommit(&id), 200).await?;
        let culprit = blames.first().and_then(|blame| blame.failure.verdict.judgement.culprit());
        let title = culprit.map_or_else(|| format!("Commit {}", id.short()), |commit| commit.subject.clone());
        let body = html! {
            h1 { (title) }
            p.facts { span.hash { (id) } @if let Some(link) = self.setup.commit_link(&id.0) { span { a href=(link) { "See the change" } } } }
            @if blames.is_empty() {
                (answer(QUEUED, "No failure is traced to it", html! {
                    "No branch was seen at this commit. If it has just landed, load this page again in a minute."
                }))
            } @else { (Account { blames, unlisted, builders: Vec::new() }.render(None)) }
            @if !builds.is_empty() { (self.build_table(&builds).await?) }
        };
        Ok(self.page(&title, Refresh::Slowly, body))
    }

    /// The accounts of the changes, under headings if there are several.
    async fn accounts(&self, title: &str, head: Markup, changes: &[Change]) -> Reply {
        let (mut parts, mut is_under_way) = (Vec::new(), false);
        for change in changes {
            let account = self.account_of(change).await?;
            is_under_way |= account
                .builders
                .iter()
                .any(|(word, mark, _)| *word == Word::ToCome || *mark == mark::INVESTIGATING);
            parts.push(html! {
                @if changes.len() > 1 {
                    h2 { @if pull_of(&change.branch).is_some() { "Before the merge" } @else { "On " (change.branch) } }
                }
                p.facts { (self.byline(change)) }
                (account.render(Some(change.id)))
            });
        }
        let body = html! { p.crumbs { "Did I break anything?" } (head) @for part in parts { (part) } };
        Ok(self.page(title, if is_under_way { Refresh::Often } else { Refresh::Slowly }, body))
    }
}

pub async fn page(Extension(visit): Visiting, start: Given<String>) -> Reply {
    let start = start?.0.to_ascii_lowercase();
    if start.len() < 4 || !start.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Problem::not_found("that is not a commit; give at least four digits of its hash"));
    }
    let mut changes = visit.store().changes(Changes::Of(&start), 5).await?;
    let Some(commit): Option<Commit> = changes.first().map(|change| change.commit.clone()) else {
        return visit.stray_commit(&start).await;
    };
    if changes.iter().any(|change| change.commit.id != commit.id) {
        return Ok(visit.redirect(&format!("find?q={start}")));
    }
    let mut branches = HashSet::new();
    changes.retain(|change| branches.insert(change.branch.clone()));
    visit.accounts(&commit.subject, html! { h1 { (commit.subject) } }, &changes).await
}

pub async fn pull(Extension(visit): Visiting, number: Given<u32>) -> Reply {
    let (Path(number), store) = (number?, visit.store());
    let mut changes = store.changes(Changes::Merging(number), 10).await?;
    for end in ["head", "merge"] {
        changes
            .extend(store.changes(Changes::Before(&format!("refs/pull/{number}/{end}"), i64::MAX), 1).await?);
    }
    let subject =
        changes.first().map(|change| change.commit.subject.trim_end_matches(&format!(" (#{number})")));
    let title = format!("#{number} {}", subject.ok_or_else(|| {
        Problem::not_found(format!(
            "pull request #{number} has not been built, and no commit is known to come from it; if it is merged, search for that commit’s hash"
        ))
    })?);
    let head = html! {
        h1 { @match visit.setup.pull_link(number) { Some(link) => a href=(link) { (title) }, None => (title) } }
    };
    visit.accounts(&title, head, &changes).await
}
