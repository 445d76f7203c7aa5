//! A verdict from builds that were run anyway, where no experiment can be asked for.
//!
//! A failure that starts at a commit and stays looks just like a machine that changed at that moment.
//! So the odds alone blame nobody here: something else must tie the failure to the commit.

use whobroke_model::{Commit, CommitId, Finding, Judgement, Kind};

use crate::evidence::{counted, undecided};
use crate::follow::is_revert;
use crate::hints::flakiness;
use crate::judge::Judge;
use crate::odds::Prior;
use crate::reading::{Reading, Seen};
use crate::records::Records;
use crate::search::{Conclusion, search};
use crate::standing::Standing;
use crate::tally::Tally;

/// A failure that comes and goes lasts no more builds than this.
const SPELL: u32 = 2;
/// With so many such spells before it, one more is a flake.
const SPELLS: usize = 2;
/// The directories of LLVM that are no projects, and that any build may use.
const SHARED: [&str; 3] = ["cmake", "runtimes", "third-party"];

/// Whether the commit changes the file or the test that fails.
fn touches(commit: &Commit, finding: &Finding) -> bool {
    let test = finding.test.iter().filter_map(|test| Some(test.split_once(" :: ")?.1));
    let ends = |long: &str, short: &str| {
        long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
    };
    finding.location.iter().map(|at| at.file.as_str()).chain(test).any(|file| {
        let file = file.replace('\\', "/");
        let file = file.trim_start_matches("../").trim_start_matches("./");
        commit.paths.iter().any(|path| ends(path, file) || ends(file, path))
    })
}

impl<'a> Judge<'a> {
    /// The builds of all workers. Nothing can show that another failure is ours in other words, so such a
    /// build does not count, unless it only ends at another point.
    pub fn watched_records(&self) -> Records<'a> {
        let strictly = |&reading: &Reading<'a>| {
            let is_another =
                reading.obstacle.is_some_and(|other| other.signature != self.case.finding.signature);
            if reading.seen == Seen::FailsOtherwise && is_another {
                Reading { seen: Seen::Blocked, ..reading }
            } else {
                reading
            }
        };
        Records::new(self.readings.iter().map(strictly), self.now)
    }

    pub fn judge_by_history(&self) -> Standing<'a> {
        let head = &self.case.head;
        let records = self.watched_records();
        if records.tally(head).passed > 0 {
            return self.flaky(records.tally(head));
        }
        let mut line = self.range.line(head, |_| false);
        line.retain(|id| records.has(id) || !self.is_unrelated(id));
        let good = line.iter().rposition(|id| records.tally(id).passed > 0);
        let after = good.map_or(0, |good| good + 1);
        let first_failure = line[after..].iter().position(|id| records.tally(id).failed > 0);
        let bad = first_failure.map_or(line.len() - 1, |place| after + place);
        let earlier = records.sum(&line[..after]);
        let streak = records.sum(&line[after..]).failed;
        let spells = self.spells(&line[..after], &records);
        if spells >= SPELLS && streak <= SPELL {
            let all = earlier.plus(Tally { failed: streak, passed: 0 });
            let evidence = format!(
                "it has come and gone {spells} times; failed {} of the last {} builds",
                all.failed,
                all.runs()
            );
            return Standing::settled(Judgement::Flaky { rate: all.rate() }, evidence);
        }
        // It may have been rerun after a machine changed.
        let is_on_the_parent = good.is_some_and(|good| records.tally(line[good]).failed > 0);
        if let Some(good) = good
            && good + 1 == bad
            && !is_on_the_parent
            && let Some(standing) = self.blame_by_history(&line[good..], &records, earlier.failed)
        {
            return standing;
        }
        if line[bad] != head {
            let evidence = format!("failed in {streak} builds in a row since {}", line[bad].short());
            return Standing::settled(Judgement::AlreadyBroken { since: line[bad].clone() }, evidence);
        }
        let counts = counted(&records, head);
        let Some(good) = good else {
            let evidence = format!("{counts}; no earlier result is known");
            return Standing::settled(undecided("an earlier build that got as far", &[]), evidence);
        };
        if is_on_the_parent {
            let evidence = format!("{counts}, and both passed and failed at {}", line[good].short());
            return Standing::settled(
                undecided("an earlier commit at which it does not fail", &[]),
                evidence,
            );
        }
        let missing = if after == bad && streak > 1 {
            "a later pass of the commit before, to tell the commit from a change to the machine"
        } else if after == bad {
            "a rerun, to tell the commit from a flake or a change to the machine"
        } else {
            "builds of the commits in between"
        };
        Standing::settled(
            undecided(missing, &line[after..]),
            format!("{counts}, and last passed at {}", line[good].short()),
        )
    }

    /// Whether the commit changes only projects that the builder does not build, and for which it was not run.
    fn is_unrelated(&self, id: &CommitId) -> bool {
        let projects = &self.settings.projects;
        let is_of_another_project = |path: &String| {
            let project = path.split_once('/').map(|(project, _)| project);
            project.is_some_and(|it| !SHARED.contains(&it) && projects.iter().all(|own| own != it))
        };
        let Some(commit) = self.range.commit(id).filter(|commit| !commit.paths.is_empty()) else {
            return false;
        };
        !projects.is_empty()
            && commit.paths.iter().all(is_of_another_project)
            && !touches(commit, &self.case.finding)
    }

    /// How often the failure has briefly shown and then gone, other than by a revert.
    fn spells(&self, line: &[&CommitId], records: &Records) -> usize {
        let mut spells = 0;
        let mut failures = 0;
        let mut is_reverted = false;
        for id in line {
            let tally = records.tally(id);
            is_reverted |=
                failures > 0 && self.range.commit(id).is_some_and(|commit| is_revert(&commit.subject));
            failures += tally.failed;
            if tally.passed > 0 {
                spells += usize::from((1..=SPELL).contains(&failures) && !is_reverted);
                failures = 0;
                is_reverted = false;
            }
        }
        spells
    }

    /// `line` starts with a commit that passed and the next that concerns the builder, which failed.
    fn blame_by_history(
        &self,
        line: &[&'a CommitId],
        records: &Records<'a>,
        earlier_failures: u32,
    ) -> Option<Standing<'a>> {
        let parent = line[0];
        let finding = &self.case.finding;
        // Only builds of its side could tell a merge from what it brought in.
        let culprit = self.range.commit(line[1]).filter(|commit| commit.parents.len() < 2)?;
        let is_the_codes =
            matches!(finding.kind, Kind::Compile | Kind::Link | Kind::Test | Kind::Crash | Kind::Sanitizer);
        let witnesses =
            self.case.suspected_elsewhere.iter().filter(|id| is_the_codes && **id == culprit.id).count();
        let is_failure = |it: &&Reading| it.build.trial().commit == culprit.id && it.seen.is_this_failure();
        let is_pass = |it: &&Reading| it.commit() == parent && it.seen == Seen::Passes;
        let failure = *records.readings.iter().find(is_failure)?;
        let pass = *records.readings.iter().find(is_pass)?;
        // The head's own build comes first, and then the others from old to new.
        let mut afterwards = records.readings[1..].iter().skip_while(|reading| !is_failure(reading));
        let tie = if afterwards.any(|reading| is_pass(&reading)) {
            "its parent passed afterwards"
        } else if witnesses > 0 {
            "it began at the same commit on another builder"
        } else if touches(culprit, finding) {
            "the commit changes the file that fails"
        } else {
            return None;
        };
        let mut with_witnesses = records.clone();
        for _ in 0..witnesses {
            with_witnesses.add(failure);
            with_witnesses.add(pass);
        }
        let history = Tally { failed: self.case.history.failed.max(earlier_failures), ..self.case.history };
        let prior = Prior::new(flakiness(finding), history);
        let conclusion = search(line, &with_witnesses, &prior, &self.hints(line), self.settings.confidence);
        let Conclusion::Suspect(suspect) = conclusion else { return None };
        if *suspect.commit != culprit.id {
            return None;
        }
        let judgement = Judgement::introduced(culprit.clone(), parent.clone(), suspect.probability);
        let failed = with_witnesses.sum(&line[1..]).failed;
        let before = if culprit.parents.first() == Some(parent) {
            "its parent".to_owned()
        } else {
            format!("{}, after which no other commit touches the builder's projects,", parent.short())
        };
        let mut evidence = format!("passed at {before} and failed in all {failed} builds since, and {tie}");
        if records.tally(&culprit.id).runs() == 1 && records.tally(parent).runs() == 1 {
            evidence += "; nothing was rerun";
        }
        Some(Standing::settled(judgement, evidence))
    }
}

#[cfg(test)]
mod tests {
    use whobroke_model::{Explanation, Location, Outcome, Signature};

    use super::*;
    use crate::{Capacity, Case, Investigation, Range, Settings, Step, StepTrial, Trial, step};

    /// One letter for each commit, oldest first: `.` passed, `x` failed, `-` was not built, `r` is a
    /// revert that passed, and `t` failed and changes the failing file.
    fn verdict(history: &str, witnessed: Option<usize>) -> String {
        let id = |place: usize| CommitId(place.to_string());
        let location = Some(Location { file: "/b/src/a.c".into(), line: 1 });
        let finding = Finding { location, ..Finding::new(Kind::Test, "r", "h".into(), Signature::of(&[])) };
        let commit = |(place, letter): (usize, char)| Commit {
            id: id(place),
            parents: vec![id(place - 1)],
            subject: if letter == 'r' { "Revert \"it\"" } else { "" }.into(),
            paths: vec![if letter == 't' { "src/a.c" } else { "src/data.c" }.into()],
            ..Commit::default()
        };
        let trial = |(place, letter)| {
            let fails = "xt".contains(letter);
            let explanation = Explanation {
                findings: Vec::from_iter(fails.then(|| finding.clone())),
                ..Explanation::default()
            };
            let result = if fails { Outcome::Failure } else { Outcome::Success };
            Trial {
                commit: id(place),
                steps: vec![StepTrial { result, explanation, ..StepTrial::default() }],
                ..Trial::default()
            }
        };
        let mut trials: Vec<Trial> = history.char_indices().filter(|it| it.1 != '-').map(trial).collect();
        let range = Range::new(vec![id(0)], history.char_indices().skip(1).map(commit).collect());
        let mut investigation = Investigation::new(range, Settings::default(), trials.pop().unwrap());
        trials.into_iter().for_each(|trial| investigation.record(trial));
        investigation.open(Case {
            step: String::new(),
            finding,
            head: id(history.len() - 1),
            history: Tally { failed: 0, passed: 100 },
            reverted: Vec::new(),
            file: None,
            blamed_elsewhere: Vec::new(),
            suspected_elsewhere: witnessed.into_iter().map(id).collect(),
            at_base: Default::default(),
            passed_at: None,
        });
        let Step::Conclude(mut verdicts) = step(&investigation, &Capacity::default()) else {
            panic!("nothing can be built");
        };
        match verdicts.remove(0).1.judgement {
            Judgement::Introduced { culprit, .. } => format!("introduced {}", culprit.id),
            Judgement::AlreadyBroken { since } => format!("since {since}"),
            Judgement::Undecided { suspects, .. } => format!("among {}", suspects.len()),
            other => other.as_str().to_owned(),
        }
    }

    #[test]
    fn only_what_the_builds_show_is_said() {
        for (history, witnessed, expected) in [
            ("..x", None, "among 1"),
            ("..t", None, "among 1"),
            (".--x", None, "among 3"),
            (".--xx", Some(3), "since 3"),
            ("xx", None, "since 0"),
            // A machine that has changed looks like this.
            ("..xxxxxxxx", None, "since 2"),
            ("..xxx", Some(3), "since 2"),
            ("..xxx", Some(2), "introduced 2"),
            ("..txx", None, "introduced 2"),
            (".x.x.x", None, "flaky"),
            (".x.x.t", None, "flaky"),
            (".xrxrx", None, "among 1"),
            (".x.x.xxx", None, "since 5"),
        ] {
            assert_eq!(verdict(history, witnessed), expected, "{history}");
        }
    }
}
