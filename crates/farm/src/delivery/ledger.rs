//! After a build is judged: opens and follows breakages, and stores them, the verdicts and what to
//! send in one transaction.

use std::collections::HashMap;

use whobroke_blame::{Sequel, beside, follow, is_revert};
use whobroke_model::{Breakage, Commit, CommitId, Failure, Judgement, Status};
use whobroke_store::{Intention, Judged, Store};

use super::notice::{AUTOMATIC_REVERT, Notice, mail_key};
use crate::build::Built;
use crate::config::{Builder, Config};
use crate::engine::Engine;
use crate::error::Result;
use crate::event::Event;

const FOREVER: i64 = i64::MAX / 2;
const DAY: u64 = 24 * 3600;
/// How far after a culprit its revert or re-land is looked for.
const FOLLOWED_COMMITS: usize = 20_000;
/// For how many builds a re-land is looked for. Many reverts never get one, and each costs a walk of git.
const FOLLOWED_BUILDS: u32 = 1000;

impl Engine<'_> {
    pub async fn settle(&self, builder: &Builder, head: &Built, failures: &[Failure]) -> Result<()> {
        if let Some(pull) = self.queue().and_then(|queue| queue.request.pull) {
            return self.settle_pull(builder, head, failures, pull).await;
        }
        let speaks = !builder.silent && (self.config.forge.is_some() || self.config.mail.is_some());
        let breakages = self.follow_breakages(builder, head, failures, speaks).await?;
        let is_news =
            !breakages.is_empty() || failures.iter().any(|it| it.verdict.judgement.culprit().is_some());
        let entry = self.enter(builder, head, failures, breakages, speaks);
        match self.queue().filter(|_| is_news) {
            Some(queue) => queue.farm.alone(entry).await,
            None => entry.await,
        }
    }

    async fn enter(
        &self,
        builder: &Builder,
        head: &Built,
        failures: &[Failure],
        mut breakages: Vec<Breakage>,
        speaks: bool,
    ) -> Result<()> {
        for failure in failures.iter().filter(|failure| failure.verdict.judgement.culprit().is_some()) {
            let (branch, last_bad) = (self.branch.clone(), self.head.id.clone());
            let beside = beside(&head.trial, &failure.step);
            let new = Breakage {
                failure: failure.clone(),
                status: Status::Open,
                branch,
                last_bad,
                beside,
                passes: 0,
                announced: speaks,
            };
            // A second look at an old commit must not reopen what has ended since.
            let stands = |known: &Breakage| match known.status {
                Status::Open => known.announced,
                Status::Cleared { .. } => false,
                _ => true,
            };
            if !self
                .state
                .store
                .breakages_of(&new.culprit().id)
                .await?
                .iter()
                .any(|known| is_same(known, &new) && stands(known))
            {
                breakages.push(new);
            }
        }
        // Someone may have disputed one since it was read.
        for breakage in std::mem::take(&mut breakages) {
            let dispute = self
                .state
                .store
                .disputed(&breakage.failure.finding.signature, &breakage.culprit().id)
                .await?;
            breakages.extend(dispute.is_none().then_some(breakage));
        }
        let notices =
            if speaks { self.notices(builder, head, failures, &breakages).await? } else { Vec::new() };
        let mut intentions: Vec<_> = notices.iter().map(Notice::intention).collect();
        if self.dry_run {
            notices
                .iter()
                .for_each(|notice| (self.tell)(Event::Note(&format!("would send {}", notice.describe()))));
            intentions.clear();
            // What was announced changes only together with its announcement.
            for mut breakage in std::mem::take(&mut breakages) {
                let known = self.state.store.breakages_of(&breakage.culprit().id).await?;
                breakage.announced = false;
                if !known.iter().any(|known| known.announced && is_same(known, &breakage)) {
                    breakages.push(breakage);
                }
            }
        }
        self.record(head, failures, &breakages, &intentions).await
    }

    pub(super) async fn record(
        &self,
        head: &Built,
        failures: &[Failure],
        breakages: &[Breakage],
        intentions: &[Intention],
    ) -> Result<()> {
        // A flake must not hold up the builders that wait for this one. A first build that passed has released them.
        let is_flaky = |failure: &Failure| matches!(failure.verdict.judgement, Judgement::Flaky { .. });
        let has_passed = !failures.is_empty() && (!has_failed(head) || failures.iter().all(is_flaky));
        let followers =
            self.queue().filter(|_| has_passed).map(|queue| queue.followers()).unwrap_or_default();
        let request = self.queue().map(|queue| (queue.request, &followers[..]));
        Ok(self
            .state
            .store
            .record(Judged { build: head.id, failures, breakages, intentions, request })
            .await?)
    }

    /// The builder's earlier breakages that this build changes.
    async fn follow_breakages(
        &self,
        builder: &Builder,
        head: &Built,
        failures: &[Failure],
        speaks: bool,
    ) -> Result<Vec<Breakage>> {
        let repository = &self.mirror.repository;
        let mut histories: HashMap<CommitId, Option<Vec<Commit>>> = HashMap::new();
        let mut changed = Vec::new();
        let mut followed = self.state.store.followed_breakages(builder.name()).await?;
        followed.retain(|it| {
            it.status == Status::Open || head.number.saturating_sub(it.failure.build) < FOLLOWED_BUILDS
        });
        if !followed.is_empty() {
            self.require_head().await?;
        }
        for before in followed {
            // Another branch, or a look back at an older commit, says nothing of how it ended.
            let is_older = self.head.id != before.last_bad
                && repository.is_ancestor(&self.head.id, &before.last_bad).await;
            let landed = &before.landed().id;
            if !histories.contains_key(landed) {
                let kept = repository.is_ancestor(landed, &self.head.id).await;
                let after = if kept {
                    Some(repository.after(landed, &self.head.id, FOLLOWED_COMMITS).await?)
                } else {
                    None
                };
                histories.insert(landed.clone(), after.map(crate::bases::all_printable));
            }
            let since = histories[landed].as_deref();
            // What a topic branch or a bare commit showed first belongs to the branch that has the culprit.
            let adopts =
                since.is_some() && self.config.tracks(&self.branch) && !self.config.tracks(&before.branch);
            if (!adopts && (is_older || before.branch != self.branch))
                || (since.is_none() && self.branch.is_empty())
            {
                continue;
            }
            let own = &before.failure.finding;
            let shows = |failure: &&Failure| {
                failure.finding.and_related().any(|found| found.signature == own.signature)
            };
            let verdict = failures.iter().find(shows).map(|failure| &failure.verdict);
            let mut after = Breakage { branch: self.branch.clone(), ..before.clone() };
            follow(&mut after, &Sequel { head: &self.head, trial: &head.trial, verdict, since });
            // A dry run, or one without delivery, may have been the first to see it.
            after.announced |= speaks && verdict.is_some() && after.status == Status::Open;
            changed.extend((after != before).then_some(after));
        }
        Ok(changed)
    }

    async fn notices(
        &self,
        builder: &Builder,
        head: &Built,
        failures: &[Failure],
        breakages: &[Breakage],
    ) -> Result<Vec<Notice>> {
        let (store, mut notices) = (&self.state.store, Vec::new());
        let (forge, mails) = (self.config.forge.as_ref(), self.config.mail.is_some());
        let mut reverts_left = forge.map_or(0, |forge| forge.automatic_reverts_per_day);
        reverts_left =
            reverts_left.saturating_sub(store.intended_lately(AUTOMATIC_REVERT, DAY.cast_signed()).await?);
        let mut told: Vec<&CommitId> = Vec::new();
        for breakage in breakages.iter().filter(|breakage| breakage.announced) {
            let commit = &breakage.landed().id;
            let stored = store.breakages_of(commit).await?;
            let is_news = stored.iter().all(|known| {
                !(known.announced && is_same(known, breakage) && known.status == breakage.status)
            });
            if !is_news || told.contains(&commit) {
                continue;
            }
            told.push(commit);
            let unchanged =
                stored.iter().filter(|known| breakages.iter().all(|changed| !is_same(known, changed)));
            let mut all = unchanged.chain(breakages).filter(|it| it.announced && it.landed().id == *commit);
            let resolved = all.all(|it| it.status != Status::Open);
            notices.extend(news_of(self.config, store, commit, resolved).await?);
            if reverts_left > 0
                && breakage.status == Status::Open
                && stored.iter().all(|known| !known.announced)
            {
                reverts_left -= 1;
                notices.push(Notice::Revert { commit: breakage.culprit().id.clone() });
            }
        }
        for failure in failures
            .iter()
            .filter(|failure| mails && matches!(failure.verdict.judgement, Judgement::Infrastructure { .. }))
        {
            let is_its = |name: &String| *name == failure.worker;
            let worker = self.config.workers.iter().find(|worker| is_its(worker.name.get_ref()));
            // Where this machine stands in for the builder's worker, it has that worker's owner.
            let worker = worker
                .or_else(|| self.config.workers.iter().find(|worker| builder.workers.contains(&worker.name)));
            let day = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / DAY;
            let owner = worker.and_then(|worker| worker.owner.as_ref());
            notices.extend(owner.map(|to| Notice::WorkerMail {
                to: to.get_ref().clone(),
                day,
                failure: Box::new(failure.clone()),
            }));
        }
        notices.extend(self.status(builder, head, failures));
        if forge.is_some_and(|forge| forge.comments) && self.may_mix_reverts().await? {
            notices.push(Notice::CheckPulls { head: self.head.id.clone() });
        }
        Ok(notices)
    }

    /// Whether a revert is among the commits under test, which makes it worth asking the forge.
    async fn may_mix_reverts(&self) -> Result<bool> {
        let Some(since) = &self.since else { return Ok(false) };
        let commits = self.mirror.repository.after(since, &self.head.id, 250).await?;
        Ok(commits.iter().any(|commit| is_revert(&format!("{}\n{}", commit.subject, commit.body))))
    }

    /// `error` tells a reader that the build is red through no fault of the code.
    pub(super) fn status(&self, builder: &Builder, head: &Built, failures: &[Failure]) -> Option<Notice> {
        // A server has posted a pass as soon as the build ended.
        let is_posted = self.queue().is_some_and(|queue| !has_failed(&queue.first));
        self.config.forge.as_ref().filter(|forge| forge.statuses && !is_posted)?;
        let excused = |failure: &&Failure| match failure.verdict.judgement {
            Judgement::Flaky { .. } | Judgement::Infrastructure { .. } => true,
            Judgement::AlreadyBroken { .. } => self.queue().is_some_and(|queue| queue.request.pull.is_some()),
            _ => false,
        };
        let worst = failures
            .iter()
            .min_by_key(|failure| (excused(failure), failure.verdict.judgement.culprit().is_none()));
        let worst = worst.filter(|_| has_failed(head));
        let description = worst.map_or("passed".to_owned(), |failure| {
            let by = failure
                .verdict
                .judgement
                .culprit()
                .map(|culprit| format!(" by {}", culprit.id.short()))
                .unwrap_or_default();
            let what = failure.finding.test.as_ref().unwrap_or(&failure.finding.headline);
            format!("{}{by}: {what}", failure.verdict.judgement.as_str().replace('_', " "))
        });
        let state =
            worst.map_or("success", |failure| if excused(&failure) { "error" } else { "failure" }).to_owned();
        let link = self.public_link(builder.name(), head.number);
        Some(Notice::Status {
            commit: self.head.id.clone(),
            builder: builder.name().to_owned(),
            state,
            description,
            link,
        })
    }
}

/// What tells the commit's author that its breakages have changed. `resolved` says that none is open.
pub(super) async fn news_of(
    config: &Config,
    store: &Store,
    commit: &CommitId,
    resolved: bool,
) -> Result<Vec<Notice>> {
    let comment = config
        .forge
        .as_ref()
        .filter(|forge| forge.comments)
        .map(|_| Notice::Comment { commit: commit.clone() });
    // Mail alternates: broken, resolved, and broken again if a slower builder finds more.
    let round = store.intended_lately(&mail_key(commit, true), FOREVER).await?;
    let is_unanswered = store.intended_lately(&mail_key(commit, false), FOREVER).await? > round;
    let mail = (config.mail.is_some() && resolved == is_unanswered).then(|| Notice::Mail {
        commit: commit.clone(),
        resolved,
        round,
    });
    Ok(comment.into_iter().chain(mail).collect())
}

fn has_failed(built: &Built) -> bool {
    built.trial.steps.iter().any(|step| step.result.failed())
}

fn is_same(one: &Breakage, other: &Breakage) -> bool {
    one.failure.builder == other.failure.builder
        && one.failure.finding.signature == other.failure.finding.signature
        && one.culprit().id == other.culprit().id
}
