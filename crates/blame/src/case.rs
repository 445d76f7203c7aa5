//! One failure, from its first sighting to its verdict.
//!
//! A case keeps no state: it is judged afresh from all the builds so far, so a build that was run
//! for another failure counts for this one too, and may reopen it.

use whobroke_model::{Commit, CommitId, Finding, Judgement, Kind, Verdict};

use crate::investigation::Settings;
use crate::odds::{Prior, Tally};
use crate::range::Range;
use crate::search::{Conclusion, Open, Record, Records, search};
use crate::trial::{Observer, Seen, Trial, is_build_error};

const MOST_SUSPECTS: usize = 20;

#[derive(Clone, Debug)]
pub struct Case {
    pub step: String,
    pub finding: Finding,
    /// The newest commit that shows the failure.
    pub head: CommitId,
    /// Its earlier runs, leaving out those in which it was really broken.
    pub history: Tally,
    /// Commits that other builders have blamed.
    pub blamed_elsewhere: Vec<CommitId>,
}

/// Whether the finding is about the machine, whatever the commit.
pub fn is_infrastructure(finding: &Finding) -> bool {
    matches!(finding.kind, Kind::Disk | Kind::Network)
        || (finding.kind == Kind::Oom && finding.test.is_none())
}

/// A build that would help.
#[derive(Clone, Copy)]
pub(crate) struct Wish<'a> {
    pub commit: &'a CommitId,
    pub worker: &'a str,
    pub clean: bool,
    pub gain: f64,
}

/// The verdict if nothing more is built, and the builds that could change it.
pub(crate) struct Standing<'a> {
    pub verdict: Verdict,
    pub wishes: Vec<Wish<'a>>,
}

pub(crate) struct Judge<'a> {
    case: &'a Case,
    range: &'a Range,
    settings: &'a Settings,
    seen: Vec<(&'a Trial, Seen)>,
    /// The worker on which the failure showed.
    worker: &'a str,
}

impl<'a> Judge<'a> {
    pub fn new(case: &'a Case, range: &'a Range, settings: &'a Settings, trials: &'a [Trial]) -> Self {
        let observer = Observer::new(&case.step, &case.finding, trials);
        let seen: Vec<_> = trials.iter().map(|trial| (trial, observer.read(trial))).collect();
        let worker =
            seen.iter().find(|(_, seen)| *seen == Seen::Fails).map_or("", |(trial, _)| &trial.worker);
        Self { case, range, settings, seen, worker }
    }

    /// Bisects with incremental builds, and then has a clean build confirm the result.
    pub fn standing(&self) -> Standing<'a> {
        if self.range.bases.is_empty() {
            let missing = "a commit to compare with: pass --since REV, or run once when the build is good";
            let evidence = format!(
                "{}; no earlier build is known",
                self.counted(&self.records(|_| true), &self.case.head)
            );
            return settled(undecided(missing, &[]), evidence);
        }
        let usual = self.bisect(|trial| !trial.clean || self.read(trial) == Seen::Fails, self.worker, false);
        let steady_at = match &usual.verdict.judgement {
            Judgement::Introduced { culprit, rate: None, .. } => {
                self.range.commit(&culprit.id).map(|commit| &commit.id)
            }
            Judgement::AlreadyBroken { .. } => Some(&self.case.head),
            _ => None,
        };
        let Some(commit) = steady_at else { return usual };
        let other = self
            .settings
            .workers
            .iter()
            .find(|worker| *worker != self.worker)
            .map_or(self.worker, String::as_str);
        let check = self.record(commit, |trial| trial.clean && trial.worker == other);
        match check.tally {
            Tally { passed: 1.., .. } => self.doubt_the_machine(other),
            Tally { failed: 1.., .. } => usual,
            _ => self.ask(commit, other, true, check, "a clean build that confirms it"),
        }
    }

    /// A clean build passed where incremental ones keep failing.
    fn doubt_the_machine(&self, other: &'a str) -> Standing<'a> {
        let head = &self.case.head;
        let elsewhere = self.record(head, |trial| trial.clean && trial.worker == other);
        if elsewhere.tally.failed > 0 {
            // The failure is real, but the incremental builds cannot be trusted to place it.
            return self.bisect(|trial| trial.clean && trial.worker == other, other, true);
        }
        if elsewhere.tally.passed < 2 {
            return self.ask(head, other, true, elsewhere, "a second clean build");
        }
        // An outage that has ended since would look the same so far.
        let since_clean =
            self.seen.iter().rposition(|(trial, _)| trial.clean && trial.worker == other).unwrap_or(0);
        let is_recent =
            |trial: &Trial| self.seen[since_clean..].iter().any(|(recent, _)| std::ptr::eq(*recent, trial));
        let again =
            self.record(head, |trial| !trial.clean && trial.worker == self.worker && is_recent(trial));
        let afresh = self.record(head, |trial| trial.clean && trial.worker == self.worker);
        let usual = self.record(head, |trial| !trial.clean && trial.worker == self.worker).tally;
        let counts = format!("failed {} of {} times at {}", usual.failed, usual.runs(), head.short());
        let evidence = if again.tally.runs() == 0 {
            return self.ask(head, self.worker, false, again, "one more incremental build");
        } else if again.tally.passed > 0 {
            return self.flaky(self.record(head, |_| true).tally);
        } else if afresh.tally.runs() == 0 {
            return self.ask(head, self.worker, true, afresh, "a clean build on the first worker");
        } else if afresh.tally.failed > 0 {
            format!(
                "{counts} on this worker, even from a clean build, and passed {} of {0} on another",
                elsewhere.tally.passed
            )
        } else {
            format!(
                "{counts} in the reused build directory, and passed {} of {0} clean builds: the directory was stale",
                afresh.tally.passed
            )
        };
        settled(Judgement::Infrastructure { worker: self.worker.to_owned() }, evidence)
    }

    fn bisect(&self, counts: impl Fn(&Trial) -> bool, worker: &'a str, clean: bool) -> Standing<'a> {
        let records = self.records(counts);
        let (conclusion, merge) = self.descend(self.on_the_branch(&records), &records);
        match conclusion {
            Conclusion::Culprit { commit, parent, confidence, rate } => {
                let passes = records[parent].tally;
                let evidence = format!(
                    "{}, passed {} of {} at its parent",
                    self.counted(&records, commit),
                    passes.passed,
                    passes.runs()
                );
                let culprit =
                    self.range.commit(commit).cloned().expect("only the base of a line is outside the range");
                let merge = merge.filter(|merge| merge.id != culprit.id).cloned();
                settled(
                    Judgement::Introduced { culprit, last_good: parent.clone(), confidence, rate, merge },
                    evidence,
                )
            }
            Conclusion::AtBase(base) => {
                let evidence = format!("{}, before the commits under test", self.counted(&records, base));
                settled(Judgement::AlreadyBroken { since: base.clone() }, evidence)
            }
            Conclusion::Flaky(runs) => self.flaky(runs),
            Conclusion::Open(open) => {
                let wishes =
                    open.wishes.iter().map(|&(commit, gain)| Wish { commit, worker, clean, gain }).collect();
                Standing { wishes, ..self.unfinished(&open, &records) }
            }
        }
    }

    /// Searches the head's first parents, back to the nearest base at which the failure can be tested.
    fn on_the_branch(&self, records: &Records) -> Conclusion<'a> {
        let head = &self.case.head;
        let mut conclusion = None;
        for base in &self.range.bases {
            let line = self.range.line(head, |id| id == base);
            if line[0] != base {
                // The base is on another branch. What fails there is not news, whatever brought it here.
                let there = records.get(base).copied().unwrap_or_default();
                if there.tally.passed == 0 && !there.untestable() {
                    match self.search(&[base, head], records) {
                        Conclusion::Culprit { .. } => {}
                        other => return other,
                    }
                }
            }
            let found = conclusion.insert(self.search(&line, records));
            let blind = records.get(line[0]).is_some_and(|record| record.untestable());
            if !matches!(found, Conclusion::Open(open) if blind && open.reaches_base && open.wishes.iter().all(|wish| wish.1 < 0.01))
            {
                break;
            }
        }
        conclusion.expect("there is a base")
    }

    /// If the culprit is a merge, looks for the failure among the commits that it brought in.
    fn descend(&self, conclusion: Conclusion<'a>, records: &Records) -> (Conclusion<'a>, Option<&'a Commit>) {
        let Conclusion::Culprit { commit, .. } = conclusion else { return (conclusion, None) };
        let merge = self.range.commit(commit);
        for (merge, parent) in
            merge.iter().flat_map(|merge| merge.parents.iter().skip(1).map(move |parent| (*merge, parent)))
        {
            match self.search(&self.range.side(merge, parent), records) {
                // The side is good, or was bad before it forked: then merging it is what went wrong.
                Conclusion::Culprit { commit, .. } if *commit == merge.id => {}
                Conclusion::AtBase(_) => {}
                inner => return (self.descend(inner, records).0, Some(merge)),
            }
        }
        (conclusion, None)
    }

    fn search(&self, line: &[&'a CommitId], records: &Records) -> Conclusion<'a> {
        let finding = &self.case.finding;
        let flakiness = match finding.kind {
            Kind::Timeout | Kind::Oom | Kind::Dependency | Kind::Vcs => 0.5,
            _ if is_build_error(finding) => 0.01,
            _ => 0.2,
        };
        let suspicion: Vec<f64> = line
            .iter()
            .map(|id| self.range.commit(id).map_or(1.0, |commit| self.suspicion(commit)))
            .collect();
        search(
            line,
            records,
            &Prior { flakiness, history: self.case.history, suspicion: &suspicion },
            self.settings.confidence,
        )
    }

    /// These hints only order the experiments: no verdict is given without builds of both sides.
    fn suspicion(&self, commit: &Commit) -> f64 {
        let finding = &self.case.finding;
        let file_name = |path: &'_ str| path.rsplit(['/', '\\', ' ']).next().map(str::to_owned);
        let files: Vec<_> = finding
            .location
            .iter()
            .map(|at| &at.file)
            .chain(&finding.test)
            .map(|path| file_name(path))
            .collect();
        let projects = &self.settings.projects;
        let matters = |path: &String| {
            let project = path.split_once('/').map(|(project, _)| project);
            let is_doc = path.ends_with(".md") || path.ends_with(".rst");
            !is_doc
                && (projects.is_empty()
                    || project.is_none_or(|project| projects.iter().any(|own| own == project)))
        };
        let by_paths = if commit.paths.iter().any(|path| files.contains(&file_name(path))) {
            8.0
        } else if commit.paths.is_empty() || commit.paths.iter().any(matters) {
            1.0
        } else {
            0.25
        };
        if self.case.blamed_elsewhere.contains(&commit.id) { 8.0 * by_paths } else { by_paths }
    }

    fn unfinished(&self, open: &Open, records: &Records) -> Standing<'a> {
        if let Some(runs) = open.flaky {
            return self.flaky(runs);
        }
        let untestable = records.values().filter(|record| record.untestable()).count();
        let stuck = untestable > 0 && open.wishes.iter().all(|wish| wish.1 < 0.01);
        let missing = match (stuck, open.reaches_base) {
            (true, true) => "a good commit: another failure hides this one at the base; try an older --since",
            (true, false) => "a result for the commits in between, at which another failure hides this one",
            (false, _) => "more builds than the budget allows",
        };
        let counts = self.counted(records, &self.case.head);
        let evidence =
            format!("{counts}; {} commits remain, and {untestable} could not be tested", open.suspects.len());
        settled(undecided(missing, if open.reaches_base { &[] } else { &open.suspects }), evidence)
    }

    fn flaky(&self, runs: Tally) -> Standing<'a> {
        let history = self.case.history;
        let all = if history.failed > 0 { runs.plus(history) } else { runs };
        let earlier = match history.runs() {
            0 => String::new(),
            earlier => format!(", and {} of {earlier} times before", history.failed),
        };
        let evidence = format!(
            "both passed and failed at one commit; failed {} of {} times here{earlier}",
            runs.failed,
            runs.runs()
        );
        settled(Judgement::Flaky { rate: f64::from(all.failed) / f64::from(all.runs()) }, evidence)
    }

    fn ask(
        &self,
        commit: &'a CommitId,
        worker: &'a str,
        clean: bool,
        tried: Record,
        missing: &str,
    ) -> Standing<'a> {
        let wishes = (!tried.untestable()).then_some(Wish { commit, worker, clean, gain: 0.0 });
        let evidence = self.counted(&self.records(|_| true), commit);
        Standing { wishes: wishes.into_iter().collect(), ..settled(undecided(missing, &[]), evidence) }
    }

    fn read(&self, trial: &Trial) -> Seen {
        self.seen
            .iter()
            .find(|(other, _)| std::ptr::eq(*other, trial))
            .map_or(Seen::Unclear, |(_, seen)| *seen)
    }

    fn records(&self, counts: impl Fn(&Trial) -> bool) -> Records<'a> {
        let mut records = Records::new();
        for &(trial, seen) in self.seen.iter().filter(|(trial, _)| counts(trial)) {
            records.entry(&trial.commit).or_default().add(seen);
        }
        records
    }

    fn record(&self, commit: &CommitId, counts: impl Fn(&Trial) -> bool) -> Record {
        self.records(counts).get(commit).copied().unwrap_or_default()
    }

    fn counted(&self, records: &Records, commit: &CommitId) -> String {
        let tally = records.get(commit).map(|record| record.tally).unwrap_or_default();
        format!("failed {} of {} times at {}", tally.failed, tally.runs(), commit.short())
    }
}

fn settled<'a>(judgement: Judgement, evidence: String) -> Standing<'a> {
    Standing { verdict: Verdict { judgement, evidence }, wishes: Vec::new() }
}

fn undecided(missing: &str, suspects: &[&CommitId]) -> Judgement {
    let suspects = if suspects.len() <= MOST_SUSPECTS {
        suspects.iter().map(|&id| id.clone()).collect()
    } else {
        Vec::new()
    };
    Judgement::Undecided { missing: missing.to_owned(), suspects }
}
