//! A made-up branch whose truth is known, and builds of it.

use fastrand::Rng;
use whobroke_blame::{Case, Investigation, Range, Settings, StepTrial, Tally, Trial};
use whobroke_model::{Commit, CommitId, Explanation, Finding, Kind, Outcome, Signature, Verdict};

pub const STEP: &str = "check";

#[derive(Clone, Debug)]
pub struct Test {
    pub name: String,
    /// How often it fails when nothing is wrong.
    pub flake_rate: f64,
    /// The commit from which it fails at the given rate.
    pub broken: Option<(usize, f64)>,
    pub history: Tally,
}

/// Commit 0 is the base, and commit `length` the head.
pub struct World {
    pub length: usize,
    pub tests: Vec<Test>,
    /// The share of builds that are lost to outages.
    pub outages: f64,
    /// Commits that do not compile.
    pub uncompilable: std::ops::Range<usize>,
    pub rng: Rng,
}

pub fn id(commit: usize) -> CommitId {
    CommitId(commit.to_string())
}

pub fn index(id: &CommitId) -> usize {
    id.0.parse().expect("made by `id`")
}

fn finding(kind: Kind, name: &str, test: bool) -> Finding {
    Finding {
        test: test.then(|| format!("Suite :: {name}")),
        ..Finding::new(kind, "lit", name.to_owned(), Signature::of(&[name]))
    }
}

impl World {
    pub fn fails(&mut self, test: usize, commit: usize) -> bool {
        let test = &self.tests[test];
        self.rng.f64()
            < test.broken.filter(|(from, _)| commit >= *from).map_or(test.flake_rate, |(_, rate)| rate)
    }

    pub fn is_lost(&mut self) -> bool {
        self.rng.f64() < self.outages
    }

    fn build(&mut self, commit: usize) -> Vec<Finding> {
        if self.is_lost() {
            return vec![finding(Kind::Network, "outage", false)];
        }
        if self.uncompilable.contains(&commit) {
            return vec![finding(Kind::Compile, "syntax error", false)];
        }
        let failed: Vec<usize> = (0..self.tests.len()).filter(|&test| self.fails(test, commit)).collect();
        failed.into_iter().map(|test| finding(Kind::Test, &self.tests[test].name, true)).collect()
    }

    /// Investigates a head at which every test failed. Returns their verdicts, and the builds spent.
    pub fn investigate(&mut self) -> (Vec<Verdict>, usize) {
        let trial = |commit: usize, clean: bool, findings: Vec<Finding>| {
            let result = if findings.is_empty() { Outcome::Success } else { Outcome::Failure };
            let step = StepTrial {
                name: STEP.to_owned(),
                result,
                explanation: Explanation { findings, ..Explanation::default() },
                ..StepTrial::default()
            };
            Trial { commit: id(commit), worker: String::new(), clean, steps: vec![step] }
        };
        let commits = (1..=self.length).map(|commit| Commit {
            id: id(commit),
            parents: vec![id(commit - 1)],
            ..Commit::default()
        });
        let findings: Vec<Finding> =
            self.tests.iter().map(|test| finding(Kind::Test, &test.name, true)).collect();
        let range = Range::new(vec![id(0)], commits.collect());
        let mut investigation =
            Investigation::new(range, Settings::default(), trial(self.length, false, findings.clone()));
        for (test, finding) in self.tests.iter().zip(findings) {
            let (step, head) = (STEP.to_owned(), id(self.length));
            investigation.open(Case {
                step,
                finding,
                head,
                history: test.history,
                suspected_elsewhere: Vec::new(),
                blamed_elsewhere: Vec::new(),
            });
        }
        while let Some(experiment) = investigation.next() {
            let commit = index(&experiment.commit);
            investigation.record(trial(commit, experiment.clean, self.build(commit)));
        }
        (
            investigation.verdicts().into_iter().map(|(_, verdict)| verdict).collect(),
            investigation.trials().len() - 1,
        )
    }
}
