//! What one build says about one failure.
//!
//! That a log lacks a failure does not show that the commit lacks it: the build may have stopped
//! before it got there. Taking such a build for a pass would blame whoever cleared the way.

use std::collections::HashSet;

use whobroke_model::{CommitId, Explanation, Finding, Kind, Outcome, Signature};

use crate::case::is_infrastructure;

/// One build.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub commit: CommitId,
    pub worker: String,
    /// Whether it started from an empty directory.
    pub clean: bool,
    pub steps: Vec<StepTrial>,
}

#[derive(Clone, Debug, Default)]
pub struct StepTrial {
    pub name: String,
    pub result: Outcome,
    /// If it passed, its findings are errors that the build tolerates.
    pub explanation: Explanation,
    /// The sub-steps of an annotated step that passed.
    pub passed_parts: Vec<String>,
    /// The tests to which it was limited, if it was.
    pub only: Option<Vec<String>>,
    /// Its test runner can be limited to some tests, whatever command starts it.
    pub can_narrow: bool,
}

impl Trial {
    pub(crate) fn step(&self, name: &str) -> Option<&StepTrial> {
        self.steps.iter().find(|step| step.name == name)
    }

    /// Each finding of each failed step, related ones included.
    pub fn findings(&self) -> impl Iterator<Item = (&StepTrial, &Finding)> {
        self.steps.iter().flat_map(|step| step.findings().map(move |finding| (step, finding)))
    }
}

impl StepTrial {
    /// Whether the step passed although its log shows this finding.
    pub(crate) fn tolerates(&self, signature: &Signature) -> bool {
        self.result.passed()
            && self
                .explanation
                .findings
                .iter()
                .flat_map(Finding::and_related)
                .any(|found| found.signature == *signature)
    }

    fn lists_its_tests(&self) -> bool {
        self.only.is_none()
            && !self.explanation.stopped_early
            && !self.explanation.passed.digests().is_empty()
    }

    fn has_run(&self, test: &String) -> bool {
        self.explanation.passed.contains(test)
            || self.findings().any(|found| found.test_names().contains(test))
    }

    fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.explanation.findings.iter().filter(|_| self.result.failed()).flat_map(Finding::and_related)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seen {
    Fails,
    Passes,
    /// Another failure stopped the build first, and will again.
    Blocked,
    /// The build did not get there, but another try may.
    Unclear,
}

/// Reads builds for one failure.
pub(crate) struct Observer<'a> {
    step: &'a str,
    finding: &'a Finding,
    /// Failures that have been seen beside this one, and so do not hide it.
    companions: HashSet<&'a Signature>,
    /// Whether it is a build error that stops the step before any test runs.
    precedes_tests: bool,
    /// A whole run that has this failure and names the tests that passed.
    roster: Option<&'a StepTrial>,
}

impl<'a> Observer<'a> {
    pub fn new(step: &'a str, finding: &'a Finding, trials: &'a [Trial]) -> Self {
        let mut observer = Self {
            step,
            finding,
            companions: HashSet::new(),
            precedes_tests: is_build_error(finding),
            roster: None,
        };
        for step in trials.iter().filter_map(|trial| trial.step(step)) {
            if step.findings().any(|other| observer.is_same(other)) {
                observer.precedes_tests &= !step.explanation.ran_tests;
                observer.roster = observer.roster.or(step.lists_its_tests().then_some(step));
                observer.companions.extend(step.findings().map(|other| &other.signature));
            }
        }
        observer
    }

    /// Adds failures that earlier builds showed beside this one.
    pub fn beside(mut self, companions: &'a [Signature]) -> Self {
        self.companions.extend(companions);
        self
    }

    /// A test that goes on failing with other words has not been broken a second time.
    fn is_same(&self, other: &Finding) -> bool {
        let own = self.finding;
        other.signature == own.signature
            || (own.kind == Kind::Test
                && other.kind == Kind::Test
                && own.test.is_some()
                && other.test == own.test)
    }

    pub fn read(&self, trial: &Trial) -> Seen {
        let tests = self.finding.test_names();
        let Some(step) = trial.step(self.step).filter(|step| step.result.passed() || step.result.failed())
        else {
            return obstacle(trial.findings().map(|(_, finding)| finding));
        };
        let faint = step.result.failed() && step.explanation.faint.contains(&self.finding.signature);
        if faint || step.findings().any(|other| self.is_same(other)) {
            return Seen::Fails;
        }
        if step.only.as_ref().is_some_and(|only| !tests.iter().any(|test| only.contains(test))) {
            return Seen::Unclear;
        }
        let named = !tests.is_empty() && tests.iter().all(|test| step.explanation.passed.contains(test));
        if self.may_be_renamed(step) {
            return Seen::Unclear;
        }
        let part_passed = self.finding.step.as_ref().is_some_and(|part| step.passed_parts.contains(part));
        let mut obstacles = step.findings().filter(|other| self.may_be_hidden_by(other)).peekable();
        let is_whole = step.explanation.omitted == 0 && (tests.is_empty() || !step.explanation.stopped_early);
        if step.result.passed()
            || named
            || (part_passed && self.precedes_tests)
            || (obstacles.peek().is_none() && is_whole)
        {
            Seen::Passes
        } else if step.only.is_some() {
            Seen::Unclear
        } else {
            obstacle(obstacles)
        }
    }

    /// Our test does not exist here, and one fails that does not exist beside ours. It may be the same test.
    fn may_be_renamed(&self, step: &StepTrial) -> bool {
        let (tests, mut failed) = (self.finding.test_names(), step.findings().flat_map(Finding::test_names));
        self.roster.is_some_and(|roster| failed.any(|test| !roster.has_run(test)))
            && step.lists_its_tests()
            && !tests.is_empty()
            && !tests.iter().any(|test| step.has_run(test))
    }

    fn may_be_hidden_by(&self, other: &Finding) -> bool {
        let own = self.finding;
        if self.companions.contains(&other.signature) {
            return false;
        }
        match (&own.test, &other.test) {
            (_, Some(_)) if self.precedes_tests && !is_build_error(other) => false,
            // A crash hides what the test would have found; a mismatch shows that it did not crash.
            (Some(_), Some(test)) if own.test_names().contains(test) => other.kind != Kind::Test,
            (Some(one), Some(two)) => {
                suite(one).is_none() || suite(one) != suite(two) || own.step != other.step
            }
            _ => true,
        }
    }
}

/// lit runs all the tests of a suite whatever fails, or else says that it stopped early.
fn suite(test: &str) -> Option<&str> {
    test.split_once(" :: ").map(|(suite, _)| suite)
}

pub(crate) fn is_build_error(finding: &Finding) -> bool {
    // A module that pytest cannot import stops it before any test, as a compile error would.
    let is_collection =
        finding.rule == "pytest" && finding.test.as_ref().is_some_and(|test| test.ends_with(".py"));
    is_collection || matches!(finding.kind, Kind::Compile | Kind::Link | Kind::Configure | Kind::Lint)
}

fn obstacle<'a>(findings: impl Iterator<Item = &'a Finding>) -> Seen {
    let mut lasting = findings.filter(|finding| !is_infrastructure(finding));
    if lasting.any(is_build_error) { Seen::Blocked } else { Seen::Unclear }
}
