//! One builder's look at one commit: builds the head, and then whatever the investigation asks for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use whobroke_blame::{Case, Investigation, Means, Settings, Tally, Trial, is_infrastructure};
use whobroke_model::{Commit, CommitId, Failure, Finding, Judgement, Kind, Signature, Status, Verdict};
use whobroke_store::{BuildId, Line};

use crate::bases::{Bases, printable};
use crate::build::{Built, Order};
use crate::config::Builder;
use crate::delivery::disputed;
use crate::engine::Engine;
use crate::error::{Error, Result};

/// How often a build that fails for the machine's sake is tried again.
const RETRIES: usize = 2;
/// Further distinct failures of one build stay undecided.
const MAX_CASES: usize = 500;
/// Further ones get no picture.
const MAX_TRACES: usize = 10;

/// The rule of the finding for a build that could not get its sources, or a directory for them.
pub(crate) const CHECKOUT_RULE: &str = "checkout";

pub(crate) fn is_the_machines(finding: &Finding) -> bool {
    is_infrastructure(finding) || (finding.kind == Kind::Vcs && finding.rule == CHECKOUT_RULE)
}

pub(crate) struct Inquiry<'a> {
    engine: &'a Engine<'a>,
    builder: &'a Builder,
    recipe: String,
    workers: Vec<String>,
    verdicts: HashMap<Signature, Verdict>,
    /// Someone has cancelled an experiment, so the verdicts rest on the builds so far.
    is_cancelled: bool,
    /// Those of the builds that the investigation has weighed.
    numbers: Vec<u32>,
    /// Verdicts from the previous build that stand unless this one can say more.
    fallbacks: HashMap<Signature, Verdict>,
}

impl<'a> Inquiry<'a> {
    /// The first of the `workers` builds the head.
    pub fn new(engine: &'a Engine<'a>, builder: &'a Builder, workers: Vec<String>) -> Self {
        Self {
            engine,
            builder,
            recipe: builder.recipe(),
            workers,
            verdicts: HashMap::new(),
            is_cancelled: false,
            numbers: Vec::new(),
            fallbacks: HashMap::new(),
        }
    }

    /// The number of the build that stands for the head, and its failures.
    pub async fn conduct(mut self) -> Result<(u32, Vec<Failure>)> {
        let (head, mut failures) = self.build_head().await?;
        let hidden = self.investigate(&head).await?;
        for built in [&head].into_iter().chain(&hidden) {
            add_new(&mut failures, self.failures(built, head.number).await?);
        }
        self.engine.settle(self.builder, &head, &failures).await?;
        Ok((head.number, failures))
    }

    fn line(&self) -> Line<'_> {
        Line { builder: self.builder.name(), recipe: &self.recipe }
    }

    /// Also returns the infrastructure failures of the tries that were given up.
    async fn build_head(&mut self) -> Result<(Built, Vec<Failure>)> {
        let mut tries: Vec<Built> = Vec::new();
        let is_lost = |built: &Built| built.trial.findings().any(|(_, finding)| is_the_machines(finding));
        for worker in self.workers.iter().cycle().take(1 + RETRIES) {
            let purpose = if tries.is_empty() { "" } else { "retry" };
            let commit = &self.engine.head;
            let order = Order {
                commit,
                worker,
                clean: self.engine.clean,
                tests: BTreeMap::new(),
                serves: None,
                purpose,
            };
            let built = match self.engine.queue().filter(|_| tries.is_empty()) {
                Some(queue) => Ok(queue.first.clone()),
                None if self.engine.means() == Means::None => break,
                None => self.engine.build(self.builder, &order).await,
            };
            match built {
                Err(Error::Cancelled) => break,
                built => tries.push(built?),
            }
            if !tries.last().is_some_and(is_lost) {
                break;
            }
        }
        if tries[0].trial.findings().next().is_some() {
            self.engine.require_head().await?;
        }
        let mut failures = Vec::new();
        for built in &tries {
            for (_, finding) in built.trial.findings().filter(|(_, finding)| is_the_machines(finding)) {
                let shows =
                    |other: &&Built| other.trial.findings().any(|(_, it)| it.signature == finding.signature);
                let (failed, runs) = (tries.iter().filter(shows).count(), tries.len());
                let evidence = format!(
                    "a {} failure is about the machine, not the commit; seen in {failed} of {runs} tries",
                    finding.kind
                );
                let judgement = Judgement::Infrastructure { worker: built.trial.worker.clone() };
                self.verdicts.entry(finding.signature.clone()).or_insert(Verdict { judgement, evidence });
            }
            add_new(&mut failures, self.failures(built, tries[0].number).await?);
        }
        let head = tries.pop().expect("there is a first try");
        // A worker that has just let us down is no second opinion.
        self.workers.retain(|worker| {
            *worker == head.trial.worker || tries.iter().all(|lost| lost.trial.worker != *worker)
        });
        Ok((head, failures))
    }

    /// Judges the head's failures. Returns the build of the last good commit too, if that shows new
    /// failures which the head did not get far enough to show.
    async fn investigate(&mut self, head: &Built) -> Result<Option<Built>> {
        if head.trial.findings().all(|(_, finding)| self.verdicts.contains_key(&finding.signature)) {
            return Ok(None);
        }
        let means = self.engine.means();
        let (bases, earlier) = match self.engine.queue().filter(|_| means == Means::None) {
            Some(queue) => self.engine.bases_among(queue.earlier_builds().await?).await?,
            None => (self.engine.bases(self.line(), head.id).await?, Vec::new()),
        };
        let (blame, defaults) = (&self.engine.config.blame, Settings::default());
        let settings = Settings {
            means,
            budget: blame.budget.unwrap_or(defaults.budget),
            confidence: blame.confidence.as_ref().map_or(defaults.confidence, |given| *given.get_ref()),
            workers: self.workers.clone(),
            projects: self.builder.projects.clone(),
        };
        let mut investigation = Investigation::new(bases.range.clone(), settings, head.trial.clone());
        self.numbers = [head].into_iter().chain(&earlier).map(|built| built.number).collect();
        earlier.into_iter().for_each(|built| investigation.record(built.trial));
        for case in self.cases(&head.trial, &bases, head.id).await? {
            investigation.open(case);
        }
        let mut experiments = self.experiment(&mut investigation, head.id).await?;

        let last_good =
            investigation.verdicts().into_iter().find_map(|(_, verdict)| match verdict.judgement {
                Judgement::Introduced { last_good, .. } => Some(last_good),
                _ => None,
            });
        let is_whole = |built: &Built| built.trial.steps.iter().all(|step| step.only.is_none());
        let before = experiments
            .iter()
            .position(|built| Some(&built.trial.commit) == last_good.as_ref() && is_whole(built));
        let before = before.map(|place| experiments.swap_remove(place));
        if let Some(before) = &before {
            let known = std::mem::take(&mut self.verdicts);
            for case in self.cases(&before.trial, &bases, head.id).await? {
                if !is_infrastructure(&case.finding) && investigation.is_hidden(&case) {
                    investigation.open(case);
                }
            }
            self.verdicts = known;
            self.experiment(&mut investigation, head.id).await?;
        }
        for (case, verdict) in investigation.verdicts() {
            let verdict = self.qualified(case, verdict).await?;
            if matches!(verdict.judgement, Judgement::Infrastructure { .. }) {
                self.engine.condemn(self.builder, &head.trial.worker).await?;
            }
            // What the head does not show is news only if someone has just caused it.
            if case.head == head.trial.commit || verdict.judgement.culprit().is_some() {
                self.verdicts.entry(case.finding.signature.clone()).or_insert(verdict);
            }
        }
        Ok(before)
    }

    /// The verdict in the light of what the builds cannot know.
    async fn qualified(&mut self, case: &Case, mut verdict: Verdict) -> Result<Verdict> {
        let (signature, means) = (&case.finding.signature, self.engine.means());
        match &mut verdict.judgement {
            Judgement::Undecided { missing, .. } if self.is_cancelled => {
                *missing = if self.engine.config.is_watching {
                    "a rerun that Buildbot did not make"
                } else {
                    "more builds, but its investigation was cancelled"
                }
                .to_owned();
            }
            Judgement::AlreadyBroken { .. } => {
                return Ok(self.fallbacks.remove(signature).unwrap_or(verdict));
            }
            Judgement::Introduced { culprit, .. } => {
                if let Some((by, reason)) = self.engine.state.store.disputed(signature, &culprit.id).await? {
                    let mut withdrawn = disputed(&by, &reason);
                    if means == Means::None && culprit.id != case.head {
                        withdrawn.judgement = Judgement::AlreadyBroken { since: culprit.id.clone() };
                    }
                    return Ok(withdrawn);
                }
                if means == Means::NoCleanBuilds {
                    verdict.evidence += "; Buildbot offers no clean build to confirm it";
                }
            }
            _ => {}
        }
        Ok(verdict)
    }

    /// A case for each of the build's failures, but for those whose verdict is known without one.
    async fn cases(&mut self, trial: &Trial, bases: &Bases, head: BuildId) -> Result<Vec<Case>> {
        let store = &self.engine.state.store;
        let (mut cases, mut seen) = (Vec::new(), HashSet::new());
        let is_hindsight = self.engine.means() == Means::None;
        let blamed =
            if is_hindsight { store.followed_breakages(self.builder.name()).await? } else { Vec::new() };
        let blamed: HashSet<&Signature> = blamed
            .iter()
            .filter(|breakage| breakage.status == Status::Open)
            .flat_map(|breakage| breakage.failure.finding.and_related().map(|found| &found.signature))
            .collect();
        for (step, finding) in trial.findings() {
            let signature = &finding.signature;
            if self.verdicts.contains_key(signature) || !seen.insert(signature) {
                continue;
            }
            let mut earlier = self.carried_forward(bases, signature).await?;
            // Without experiments, each further failure may be the one that settles the blame.
            if let Some(verdict) = earlier.take_if(|_| is_hindsight && !blamed.contains(signature)) {
                self.fallbacks.insert(signature.clone(), verdict);
            }
            let too_many = || Verdict {
                judgement: Judgement::Undecided {
                    missing: "an investigation of its own".to_owned(),
                    suspects: Vec::new(),
                },
                evidence: format!("only the first {MAX_CASES} failures of a build are investigated"),
            };
            if let Some(verdict) = earlier.or_else(|| (cases.len() == MAX_CASES).then(too_many)) {
                self.verdicts.insert(signature.clone(), verdict);
                continue;
            }
            let (failed, passed) = store.flake_record(self.line(), &step.name, finding, Some(head)).await?;
            cases.push(Case {
                step: step.name.clone(),
                finding: Finding { related: Vec::new(), ..finding.clone() },
                head: trial.commit.clone(),
                history: Tally { failed, passed },
                blamed_elsewhere: store.blamed_for(signature).await?,
                suspected_elsewhere: if is_hindsight {
                    self.suspected_elsewhere(signature, &trial.worker).await?
                } else {
                    Vec::new()
                },
            });
        }
        Ok(cases)
    }

    async fn suspected_elsewhere(&self, signature: &Signature, worker: &str) -> Result<Vec<CommitId>> {
        let verdicts = self.engine.state.store.undecided_elsewhere(self.builder.name(), signature).await?;
        let sole = |(other, verdict): (String, Verdict)| match verdict.judgement {
            Judgement::Undecided { mut suspects, .. } if suspects.len() == 1 && other != worker => {
                Some((other, suspects.pop()?))
            }
            _ => None,
        };
        Ok(verdicts
            .into_iter()
            .filter_map(sole)
            .collect::<HashSet<_>>()
            .into_iter()
            .map(|(_, commit)| commit)
            .collect())
    }

    /// A failure that was steady at the previous build, and is still here, needs no experiment. If
    /// its culprit was reverted since, though, someone else may have broken it anew.
    async fn carried_forward(&self, bases: &Bases, signature: &Signature) -> Result<Option<Verdict>> {
        let Some(build) = bases.judged else { return Ok(None) };
        let since =
            match self.engine.state.store.verdict(build, signature).await?.map(|verdict| verdict.judgement) {
                Some(Judgement::Introduced { culprit, rate: None, .. }) => culprit.id,
                Some(Judgement::AlreadyBroken { since }) => since,
                _ => return Ok(None),
            };
        if self
            .engine
            .mirror
            .repository
            .commit(&since)
            .await
            .is_ok_and(|culprit| bases.range.has_revert_of(&culprit))
        {
            return Ok(None);
        }
        let evidence =
            format!("the previous build had the same failure, which goes back to {}", since.short());
        Ok(Some(Verdict { judgement: Judgement::AlreadyBroken { since }, evidence }))
    }

    async fn experiment(&mut self, investigation: &mut Investigation, serves: BuildId) -> Result<Vec<Built>> {
        let mut experiments = Vec::new();
        loop {
            let traces = investigation.traces(&self.numbers, MAX_TRACES);
            if !traces.is_empty() {
                self.engine.state.store.save_traces(serves, &traces).await?;
            }
            let Some(next) = investigation.next().filter(|_| !self.is_cancelled) else { break };
            let commit = printable(self.engine.mirror.repository.commit(&next.commit).await?);
            let purpose = match investigation.trials().iter().any(|trial| trial.commit == commit.id) {
                _ if next.clean => "clean build",
                true => "again",
                false => "bisect",
            };
            let order = Order {
                commit: &commit,
                worker: &next.worker,
                clean: next.clean,
                tests: crate::build::narrowed(next.tests, self.builder, &investigation.trials()[0]),
                serves: Some(serves),
                purpose,
            };
            let built = match self.engine.build(self.builder, &order).await {
                Err(Error::Cancelled) => {
                    self.is_cancelled = true;
                    break;
                }
                built => built?,
            };
            investigation.record(built.trial.clone());
            self.numbers.push(built.number);
            experiments.push(built);
        }
        Ok(experiments)
    }

    /// The build's findings that have verdicts. Related errors stay together while theirs agree.
    /// `page_of` is the number of the build whose page will have those.
    async fn failures(&self, built: &Built, page_of: u32) -> Result<Vec<Failure>> {
        let mut failures: Vec<Failure> = Vec::new();
        let mut seen = HashSet::new();
        let mut projects_of = HashMap::new();
        for ((step, &id), step_number) in built.trial.steps.iter().zip(&built.steps).zip(1..) {
            for leader in &step.explanation.findings {
                let group = failures.len();
                for finding in leader.and_related().filter(|finding| seen.insert(&finding.signature)) {
                    let Some(verdict) = self.verdicts.get(&finding.signature) else { continue };
                    let finding = Finding { related: Vec::new(), ..finding.clone() };
                    if let Some(same) =
                        failures[group..].iter_mut().find(|other| agree(&other.verdict, verdict))
                    {
                        same.finding.related.push(Finding { excerpt: Vec::new(), ..finding });
                        continue;
                    }
                    let commit =
                        verdict.judgement.culprit().map_or(&built.trial.commit, |culprit| &culprit.id);
                    if !projects_of.contains_key(commit) {
                        let changed = self.engine.mirror.repository.commit(commit).await?;
                        projects_of.insert(commit, projects(&changed, &self.engine.config.source.name()));
                    }
                    failures.push(Failure {
                        builder: self.builder.name().to_owned(),
                        worker: built.trial.worker.clone(),
                        build: built.number,
                        step: step.name.clone(),
                        step_number,
                        projects: projects_of[commit].clone(),
                        link: self
                            .engine
                            .log_link(self.builder.name(), built.number, id, step_number)
                            .await?,
                        page: self
                            .engine
                            .page(self.builder.name(), page_of)
                            .map(|page| format!("{page}?failure={}", finding.signature)),
                        finding,
                        verdict: verdict.clone(),
                    });
                }
            }
        }
        Ok(failures)
    }
}

fn add_new(failures: &mut Vec<Failure>, mut more: Vec<Failure>) {
    more.retain(|failure| failures.iter().all(|known| known.finding.signature != failure.finding.signature));
    failures.append(&mut more);
}

fn agree(one: &Verdict, other: &Verdict) -> bool {
    one.judgement.as_str() == other.judgement.as_str() && one.judgement.culprit() == other.judgement.culprit()
}

/// As in LLVM's lab: top-level directories, and the repository's name for files in its root.
pub(crate) fn projects(commit: &Commit, repository: &str) -> Vec<String> {
    let names = commit.paths.iter().map(|path| path.split_once('/').map_or(repository, |(top, _)| top));
    names.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
}
