//! One failure, from its first sighting to its verdict.
//!
//! A case keeps no state: it is judged afresh from all the builds so far, so a build that was run
//! for another failure counts for this one too, and may reopen it.

use whobroke_model::{Commit, CommitId, Finding, Judgement, Kind, Verdict};

use crate::follow::is_revert;
use crate::hints::{flakiness, suspicion};
use crate::investigation::{Means, Settings};
use crate::odds::{Prior, Tally};
use crate::range::Range;
use crate::search::{Conclusion, Open, Record, Records, record_of, search, since_last_fix};
use crate::trial::{Observer, Seen, Trial, is_build_error};

const MOST_SUSPECTS: usize = 20;
/// The gain of a build that a verdict cannot do without.
const REQUIRED: f64 = 2.0;
/// Setting results aside, as stale or as a breakage that was fixed, would also hide a flake. So the
/// head must first fail this often in a row.
const BEYOND_DOUBT: u32 = 9;
const CHECKED_FIXES: usize = 3;
/// After this many builds, a search for a steady failure uses only clean ones.
const PATIENCE: usize = 24;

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
    /// For each other worker that has narrowed it down to one commit without experiments, that commit.
    pub suspected_elsewhere: Vec<CommitId>,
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

#[derive(Clone)]
pub(crate) struct Judge<'a> {
    pub case: &'a Case,
    pub range: &'a Range,
    pub settings: &'a Settings,
    pub seen: Vec<(&'a Trial, Seen)>,
    /// The worker on which the failure showed.
    pub worker: &'a str,
    pub needs_whole_step: bool,
}

fn is_narrow(case: &Case, trial: &Trial) -> bool {
    trial.step(&case.step).is_some_and(|step| step.only.is_some())
}

/// A test that passes alone may still fail steadily after the others. Reruns of it alone then prove
/// nothing, until one of them fails or the whole step passes.
fn needs_whole_step(case: &Case, seen: &[(&Trial, Seen)]) -> bool {
    let any = |narrow: bool, result: Seen| {
        let at_head = |trial: &Trial| result == Seen::Fails || trial.commit == case.head;
        seen.iter().any(|&(trial, seen)| seen == result && at_head(trial) && is_narrow(case, trial) == narrow)
    };
    any(true, Seen::Passes) && !any(true, Seen::Fails) && !any(false, Seen::Passes)
}

impl<'a> Judge<'a> {
    pub fn new(case: &'a Case, range: &'a Range, settings: &'a Settings, trials: &'a [Trial]) -> Self {
        let observer = Observer::new(&case.step, &case.finding, trials);
        let mut seen: Vec<_> = trials.iter().map(|trial| (trial, observer.read(trial))).collect();
        let needs_whole_step = needs_whole_step(case, &seen);
        seen.retain(|(trial, _)| !(needs_whole_step && is_narrow(case, trial)));
        let worker =
            seen.iter().find(|(_, seen)| *seen == Seen::Fails).map_or("", |(trial, _)| &trial.worker);
        Self { case, range, settings, seen, worker, needs_whole_step }
    }

    /// Bisects with incremental builds, and has clean builds confirm both sides of the result.
    pub fn standing(&self) -> Standing<'a> {
        if self.settings.means == Means::None {
            return Standing { verdict: self.in_hindsight(), wishes: Vec::new() };
        }
        let head = &self.case.head;
        let all = self.records(|_| true);
        if self.range.bases.is_empty() {
            let missing = "a commit to compare with: pass --since REV, or run once when the build is good";
            return settled(
                undecided(missing, &[]),
                format!("{}; no earlier build is known", self.counted(&all, head)),
            );
        }
        let (reused, clean) = (self.records(|trial| !trial.clean), self.records(|trial| trial.clean));
        let tally = |records: &Records, commit: &CommitId| record_of(records, commit).tally;
        // The cheapest build there is, and the one that most often shows a flake for what it is.
        let rerun = record_of(&reused, head);
        if rerun.tally.runs() < 2 && !rerun.untestable() && !is_build_error(&self.case.finding) {
            return self.ask(head, self.worker, false, rerun, "a second build");
        }
        if self.settings.means == Means::NoCleanBuilds {
            return self.bisect(&all, false).0;
        }
        let steady = rerun.tally.passed == 0;
        let contradicts = |(commit, record): (&&CommitId, &Record)| {
            let (clean, reused) = (record.tally, tally(&reused, commit));
            (clean.failed == 0 && clean.passed > 0 && reused.failed > 0)
                || (clean.passed == 0 && clean.failed > 0 && reused.passed > 0)
        };
        if steady && clean.iter().any(contradicts) {
            return match rerun.tally.failed {
                ..BEYOND_DOUBT => {
                    self.ask(head, self.worker, false, rerun, "more builds, to tell stale state from a flake")
                }
                _ => self.doubt_the_machine(),
            };
        }
        // Stale state can also keep a search from ever settling.
        let dragging = steady && self.seen.len() > PATIENCE;
        let (mut usual, sides) = self.bisect(&all, dragging);
        let unconfirmed = sides.iter().find(|side| tally(&clean, side).runs() == 0);
        match unconfirmed {
            Some(side) if usual.wishes.is_empty() => self.ask(
                side,
                self.other_worker(),
                true,
                record_of(&clean, side),
                "a clean build that confirms it",
            ),
            _ => {
                // A build that is wanted anyway may as well be the clean one.
                let wanted =
                    |wish: &&mut Wish| sides.contains(&wish.commit) && tally(&clean, wish.commit).runs() == 0;
                for wish in usual.wishes.iter_mut().filter(wanted) {
                    (wish.clean, wish.worker) = (true, self.other_worker());
                }
                usual
            }
        }
    }

    /// A second opinion is best had from another machine.
    fn other_worker(&self) -> &'a str {
        self.settings.workers.iter().find(|worker| *worker != self.worker).map_or(self.worker, String::as_str)
    }

    /// A clean build and an incremental one disagree about a failure that is otherwise steady.
    fn doubt_the_machine(&self) -> Standing<'a> {
        let (head, other) = (&self.case.head, self.other_worker());
        let elsewhere = self.record(head, |trial| trial.clean && trial.worker == other);
        if elsewhere.tally.failed > 0 {
            // The failure is real, but the incremental builds cannot be trusted to place it.
            // The head has a directory of its own, in which no other commit was built since.
            return self.bisect(&self.records(|trial| trial.clean || trial.commit == *head), true).0;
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

    /// Also returns the commits on which the verdict rests, or is about to.
    fn bisect(&self, records: &Records, clean: bool) -> (Standing<'a>, Vec<&'a CommitId>) {
        let worker = if clean { self.other_worker() } else { self.worker };
        let (conclusion, merge) = self.descend(self.on_the_branch(records), records);
        match conclusion {
            Conclusion::Culprit { commit, parent, confidence, rate } => {
                let culprit =
                    self.range.commit(commit).expect("only the base of a line is outside the range");
                if let Some(later) = self.possible_fix(merge.unwrap_or(culprit), culprit, records) {
                    return (
                        self.ask(
                            later,
                            worker,
                            clean,
                            Record::default(),
                            "a build of a later commit that may have fixed it",
                        ),
                        Vec::new(),
                    );
                }
                let passes = records[parent].tally;
                let evidence = format!(
                    "{}, passed {} of {} at its parent",
                    self.counted(records, commit),
                    passes.passed,
                    passes.runs()
                );
                let merge = merge.filter(|merge| merge.id != culprit.id).cloned().map(Box::new);
                let judgement = if self.ends_alike(commit) {
                    Judgement::Introduced {
                        culprit: culprit.clone(),
                        last_good: parent.clone(),
                        confidence,
                        rate,
                        merge,
                    }
                } else {
                    undecided(
                        "an error message: the step also fails at an earlier commit, but at another point",
                        &[],
                    )
                };
                (
                    settled(judgement, evidence),
                    if rate.is_some() { vec![parent] } else { vec![commit, parent] },
                )
            }
            Conclusion::AtBase(base) => {
                let later = self.range.line(&self.case.head, |id| id == base).into_iter().skip(1).rev();
                let reverts =
                    later.filter(|id| self.range.commit(id).is_some_and(|commit| is_revert(&commit.subject)));
                if let Some(revert) = reverts.take(CHECKED_FIXES).find(|id| !records.contains_key(id)) {
                    return (
                        self.ask(
                            revert,
                            worker,
                            clean,
                            Record::default(),
                            "a build of a revert that may have fixed it",
                        ),
                        Vec::new(),
                    );
                }
                let evidence = format!("{}, before the commits under test", self.counted(records, base));
                (settled(Judgement::AlreadyBroken { since: base.clone() }, evidence), vec![base])
            }
            Conclusion::Flaky(runs) => (self.flaky(runs), Vec::new()),
            Conclusion::Open(open) => {
                let wishes =
                    open.wishes.iter().map(|&(commit, gain)| Wish { commit, worker, clean, gain }).collect();
                let standing = Standing { wishes, ..self.unfinished(&open, records) };
                let sides = if standing.wishes.is_empty() { Vec::new() } else { open.favourite };
                (standing, sides)
            }
        }
    }

    /// A failure that was fixed and has come back is not the fault of whoever caused it first. Of
    /// the later commits, reverts and then those that touch the same files are likeliest to show that.
    fn possible_fix(&self, landed: &Commit, culprit: &Commit, records: &Records) -> Option<&'a CommitId> {
        let line = self.range.line(&self.case.head, |id| *id == landed.id);
        let later = line.into_iter().skip(1).filter_map(|id| self.range.commit(id));
        let mut fixes: Vec<&Commit> =
            later.filter(|commit| commit.paths.iter().any(|path| culprit.paths.contains(path))).collect();
        fixes.sort_by_key(|commit| {
            !["revert", "fix"].iter().any(|word| commit.subject.to_lowercase().contains(word))
        });
        fixes.into_iter().take(CHECKED_FIXES).map(|commit| &commit.id).find(|id| !records.contains_key(id))
    }

    /// A silent exit or a hang has no message to be known by, so it must at least stop at the same
    /// point as the head's does.
    pub fn ends_alike(&self, commit: &CommitId) -> bool {
        let endings = |commit: &CommitId| -> Vec<&Option<String>> {
            let trials = self.seen.iter().map(|(trial, _)| *trial).filter(|trial| trial.commit == *commit);
            let same = trials
                .flat_map(Trial::findings)
                .filter(|(_, found)| found.signature == self.case.finding.signature);
            same.map(|(_, found)| &found.last_words).collect()
        };
        let (there, here) = (endings(commit), endings(&self.case.head));
        self.case.finding.last_words.is_none() || there.iter().any(|ending| here.contains(ending))
    }

    /// Searches the head's first parents, back to the nearest base at which the failure can be tested.
    fn on_the_branch(&self, records: &Records) -> Conclusion<'a> {
        let head = &self.case.head;
        let mut conclusion = None;
        for base in &self.range.bases {
            let line = self.range.line(head, |id| id == base);
            if line[0] != base {
                // The base is on another branch. What fails there is not news, whatever brought it here.
                let there = record_of(records, base);
                if there.tally.passed == 0 && !there.untestable() {
                    match self.search(&[base, head], records) {
                        Conclusion::Culprit { .. } => {}
                        other => return other,
                    }
                }
            }
            let found = conclusion.insert(self.search(&line, records));
            let blind = record_of(records, line[0]).untestable();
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
            let side = self.range.side(merge, parent);
            // The side's tip comes first: what broke and was mended on the side does not matter.
            let tip = record_of(records, parent);
            if tip.tally.runs() == 0 {
                let wishes = if tip.untestable() { Vec::new() } else { vec![(parent, 1.0)] };
                return (
                    Conclusion::Open(Open { wishes, suspects: side[1..].to_vec(), ..Open::default() }),
                    None,
                );
            }
            match self.search(&side, records) {
                // The side is good, or was bad before it forked: then merging it is what went wrong.
                Conclusion::Culprit { commit, .. } if *commit == merge.id => {}
                Conclusion::AtBase(_) => {}
                inner => return (self.descend(inner, records).0, Some(merge)),
            }
        }
        (conclusion, None)
    }

    pub fn search(&self, line: &[&'a CommitId], records: &Records) -> Conclusion<'a> {
        let (whole, line) = (line, since_last_fix(line, records));
        let head = record_of(records, &self.case.head);
        if line.len() < whole.len() && head.tally.failed < BEYOND_DOUBT && !head.untestable() {
            return Conclusion::Open(Open { wishes: vec![(&self.case.head, REQUIRED)], ..Open::default() });
        }
        search(line, records, &self.prior(&self.suspicion(line)), self.settings.confidence)
    }

    pub fn suspicion(&self, line: &[&CommitId]) -> Vec<f64> {
        let of = |commit| suspicion(self.case, &self.settings.projects, commit);
        line.iter().map(|id| self.range.commit(id).map_or(1.0, of)).collect()
    }

    pub fn prior<'p>(&self, suspicion: &'p [f64]) -> Prior<'p> {
        Prior { flakiness: flakiness(&self.case.finding), history: self.case.history, suspicion }
    }

    fn unfinished(&self, open: &Open, records: &Records) -> Standing<'a> {
        if let Some(runs) = open.flaky {
            return self.flaky(runs);
        }
        let untestable = records.values().filter(|record| record.untestable()).count();
        let stuck = untestable > 0 && open.wishes.iter().all(|wish| wish.1 < 0.01);
        let missing = match (stuck, open.reaches_base) {
            (true, true) => {
                "a good commit: the base could not be checked out, or failed in another way first; try another --since"
            }
            (true, false) => {
                "a result for the commits in between, which could not be checked out or failed in another way first"
            }
            (false, _) => "more builds than the budget allows",
        };
        let counts = self.counted(records, &self.case.head);
        let evidence =
            format!("{counts}; {} commits remain, and {untestable} could not be tested", open.suspects.len());
        settled(undecided(missing, if open.reaches_base { &[] } else { &open.suspects }), evidence)
    }

    pub fn flaky(&self, runs: Tally) -> Standing<'a> {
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
        let wishes = (!tried.untestable()).then_some(Wish { commit, worker, clean, gain: REQUIRED });
        let evidence = self.counted(&self.records(|_| true), commit);
        Standing { wishes: wishes.into_iter().collect(), ..settled(undecided(missing, &[]), evidence) }
    }

    pub fn records(&self, counts: impl Fn(&Trial) -> bool) -> Records<'a> {
        let mut records = Records::new();
        for &(trial, seen) in self.seen.iter().filter(|(trial, _)| counts(trial)) {
            records.entry(&trial.commit).or_default().add(seen);
        }
        records
    }

    fn record(&self, commit: &CommitId, counts: impl Fn(&Trial) -> bool) -> Record {
        record_of(&self.records(counts), commit)
    }

    pub fn counted(&self, records: &Records, commit: &CommitId) -> String {
        let tally = record_of(records, commit).tally;
        format!("failed {} of {} times at {}", tally.failed, tally.runs(), commit.short())
    }
}

fn settled<'a>(judgement: Judgement, evidence: String) -> Standing<'a> {
    Standing { verdict: Verdict { judgement, evidence }, wishes: Vec::new() }
}

pub(crate) fn undecided(missing: &str, suspects: &[&CommitId]) -> Judgement {
    let suspects = if suspects.len() <= MOST_SUSPECTS {
        suspects.iter().map(|&id| id.clone()).collect()
    } else {
        Vec::new()
    };
    Judgement::Undecided { missing: missing.to_owned(), suspects }
}
