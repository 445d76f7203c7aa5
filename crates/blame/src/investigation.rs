//! All the failures of one build, sharing one budget of experiments.

use std::collections::BTreeMap;

use whobroke_model::{CommitId, Trace, Verdict};

use crate::case::{Case, Judge, Standing};
use crate::range::Range;
use crate::trial::{Observer, Seen, Trial};

/// Which experiments can be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Means {
    All,
    NoCleanBuilds,
    /// The earlier builds, recorded from old to new, are all that there is.
    None,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub means: Means,
    /// The most builds to spend.
    pub budget: usize,
    /// How probable a commit must be to be blamed.
    pub confidence: f64,
    pub workers: Vec<String>,
    /// The top-level directories that the builder uses; all, if empty.
    pub projects: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { means: Means::All, budget: 40, confidence: 0.999, workers: Vec::new(), projects: Vec::new() }
    }
}

/// A build to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Experiment {
    pub commit: CommitId,
    pub worker: String,
    pub clean: bool,
    /// For each step whose open failures are all tests, those tests. The step may run only them.
    pub tests: BTreeMap<String, Vec<String>>,
}

pub struct Investigation {
    range: Range,
    settings: Settings,
    cases: Vec<Case>,
    trials: Vec<Trial>,
}

impl Investigation {
    /// `first` is the build whose failures are in question.
    pub fn new(range: Range, settings: Settings, first: Trial) -> Self {
        Self { range, settings, cases: Vec::new(), trials: vec![first] }
    }

    pub fn open(&mut self, case: Case) {
        self.cases.push(case);
    }

    pub fn record(&mut self, trial: Trial) {
        self.trials.push(trial);
    }

    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// Whether the first build stopped before it could show this failure.
    pub fn is_hidden(&self, case: &Case) -> bool {
        matches!(
            Observer::new(&case.step, &case.finding, &self.trials).read(&self.trials[0]),
            Seen::Blocked | Seen::Unclear
        )
    }

    /// The build that tells most about all the open cases together, unless none is needed or the
    /// budget is spent.
    pub fn next(&self) -> Option<Experiment> {
        if self.trials.len() > self.settings.budget {
            return None;
        }
        let standings: Vec<(&Case, Standing)> =
            self.standings().filter(|(_, standing)| !standing.wishes.is_empty()).collect();
        let mut gains: BTreeMap<(&CommitId, &str, bool), f64> = BTreeMap::new();
        for wish in standings.iter().flat_map(|(_, standing)| &standing.wishes) {
            *gains.entry((wish.commit, wish.worker, wish.clean)).or_default() += wish.gain;
        }
        let ((commit, worker, clean), _) = gains.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let mut tests: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (case, _) in &standings {
            tests
                .entry(case.step.clone())
                .or_default()
                .extend(case.finding.test_names().iter().take(5).cloned());
        }
        let whole =
            |step: &str| standings.iter().any(|(case, _)| case.step == step && case.finding.test.is_none());
        // A rerun that says nothing, perhaps because the test does not exist there yet, is not repeated.
        let said_nothing = |(case, _): &(&Case, Standing)| {
            let observer = Observer::new(&case.step, &case.finding, &self.trials);
            self.trials.iter().any(|trial| trial.commit == *commit && observer.read(trial) == Seen::Unclear)
        };
        let needs_whole_step = |(case, _): &(&Case, Standing)| self.judge(case).needs_whole_step;
        let narrow = !clean && !standings.iter().any(|open| said_nothing(open) || needs_whole_step(open));
        tests.retain(|step, _| narrow && !whole(step));
        Some(Experiment { commit: commit.clone(), worker: worker.to_owned(), clean, tests })
    }

    /// In the order in which the cases were opened. An error that green builds print too is not a
    /// failure, and gets no verdict unless there is nothing else to say about its step.
    pub fn verdicts(&self) -> Vec<(&Case, Verdict)> {
        self.standings().map(|(case, standing)| (case, standing.verdict)).collect()
    }

    /// Of the first `most` cases. `numbers` are those of the trials' builds.
    pub fn traces(&self, numbers: &[u32], most: usize) -> Vec<Trace> {
        let number = |trial: &Trial| self.trials.element_offset(trial).map_or(0, |place| numbers[place]);
        self.cases.iter().take(most).map(|case| self.judge(case).trace(number)).collect()
    }

    fn standings(&self) -> impl Iterator<Item = (&Case, Standing<'_>)> {
        let tolerated = |case: &Case| {
            self.trials
                .iter()
                .filter_map(|trial| trial.step(&case.step))
                .any(|step| step.tolerates(&case.finding.signature))
        };
        let matters = move |case: &&Case| {
            !tolerated(case) || self.cases.iter().filter(|other| other.step == case.step).all(tolerated)
        };
        self.cases.iter().filter(matters).map(|case| (case, self.judge(case).standing()))
    }

    fn judge<'a>(&'a self, case: &'a Case) -> Judge<'a> {
        Judge::new(case, &self.range, &self.settings, &self.trials)
    }
}
