//! One failure on one line of commits: what the builds so far allow us to conclude, or else which
//! builds would help.

use std::collections::HashMap;

use whobroke_model::CommitId;

use crate::odds::{Odds, Prior, Tally};
use crate::trial::Seen;

/// `flaky` and `already_broken` accuse nobody, so they need less certainty than a blame.
const SURE_ENOUGH: f64 = 0.99;
const FAVOURITE: f64 = 0.9;
/// A commit whose builds say nothing this often is given up.
const TRIES: u32 = 3;
/// Less than this is not worth a build.
const LEAST_GAIN: f64 = 1e-5;
/// Where the commits that are left stop counting as suspects.
const SUSPECT: f64 = 0.002;

/// All the builds of one commit, as read for one failure.
#[derive(Clone, Copy, Default)]
pub(crate) struct Record {
    pub tally: Tally,
    unclear: u32,
}

impl Record {
    pub fn add(&mut self, seen: Seen) {
        match seen {
            Seen::Fails => self.tally.failed += 1,
            Seen::Passes => self.tally.passed += 1,
            Seen::Unclear => self.unclear += 1,
            Seen::Blocked => self.unclear += TRIES,
        }
    }

    pub fn untestable(self) -> bool {
        self.unclear >= TRIES * (1 + self.tally.runs())
    }

    fn untried(self) -> bool {
        self.tally.runs() == 0 && !self.untestable()
    }
}

pub(crate) type Records<'a> = HashMap<&'a CommitId, Record>;

/// A commit that was never built has an empty record.
pub(crate) fn record_of(records: &Records, commit: &CommitId) -> Record {
    records.get(commit).copied().unwrap_or_default()
}

pub(crate) enum Conclusion<'a> {
    Culprit {
        commit: &'a CommitId,
        parent: &'a CommitId,
        confidence: f64,
        rate: Option<f64>,
    },
    /// It fails steadily at the line's first commit.
    AtBase(&'a CommitId),
    Flaky(Tally),
    Open(Open<'a>),
}

#[derive(Default)]
pub(crate) struct Open<'a> {
    /// How much a build of each commit would tell. Empty if none would.
    pub wishes: Vec<(&'a CommitId, f64)>,
    pub suspects: Vec<&'a CommitId>,
    /// The commits on which the verdict will rest, once one answer is well ahead.
    pub favourite: Vec<&'a CommitId>,
    /// Whether it may be older than the line.
    pub reaches_base: bool,
    /// The runs since it first failed, if one commit has both passed and failed and no steady
    /// breakage is likely.
    pub flaky: Option<Tally>,
}

/// If a steady failure went away and came back, only its return is in question.
pub(crate) fn since_last_fix<'l, 'a>(line: &'l [&'a CommitId], records: &Records) -> &'l [&'a CommitId] {
    let tally = |id: &&CommitId| record_of(records, id).tally;
    let broken = line.iter().position(|id| matches!(tally(id), Tally { failed: 2.., passed: 0 }));
    let good = line.iter().rposition(|id| matches!(tally(id), Tally { failed: 0, passed: 1.. }));
    match broken.zip(good) {
        Some((broken, good)) if broken < good && line.last().is_some_and(|head| tally(head).passed == 0) => {
            &line[good..]
        }
        _ => line,
    }
}

pub(crate) fn search<'a>(
    line: &[&'a CommitId],
    records: &Records,
    prior: &Prior,
    confidence: f64,
) -> Conclusion<'a> {
    let known: Vec<Record> = line.iter().map(|id| record_of(records, id)).collect();
    let tallies: Vec<Tally> = known.iter().map(|record| record.tally).collect();
    let odds = Odds::new(prior, &tallies);
    let head = line.len() - 1;
    // Elsewhere, a pass and a failure of one commit may come from what was built in between.
    let wavers = tallies[head].failed > 0 && tallies[head].passed > 0;
    let all_runs = tallies.iter().fold(Tally::default(), |sum, &tally| sum.plus(tally));
    let likeliest = (0..line.len())
        .max_by(|&a, &b| odds.culprits[a].probability.total_cmp(&odds.culprits[b].probability));
    let (likeliest, answer) =
        likeliest.map(|index| (index, odds.culprits[index])).expect("a line is not empty");

    // The odds choose the experiments, but each verdict also rests on what was seen directly.
    let needed = if odds.flaky.probability + odds.untraceable >= SURE_ENOUGH {
        if wavers {
            return Conclusion::Flaky(all_runs);
        }
        Some(head)
    } else if known[0].untried() {
        Some(0)
    } else if likeliest == 0 && answer.probability >= SURE_ENOUGH && tallies[0].failed > 0 {
        return Conclusion::AtBase(line[0]);
    } else if likeliest > 0 && answer.probability >= confidence {
        if tallies[likeliest].failed > 0 && tallies[likeliest - 1].passed > 0 {
            let since = tallies[likeliest..].iter().fold(Tally::default(), |sum, &tally| sum.plus(tally));
            let rate =
                (answer.after < 0.95 && wavers).then(|| f64::from(since.failed) / f64::from(since.runs()));
            return Conclusion::Culprit {
                commit: line[likeliest],
                parent: line[likeliest - 1],
                confidence: answer.probability,
                rate,
            };
        }
        Some(if tallies[likeliest].failed == 0 { likeliest } else { likeliest - 1 })
    } else {
        None
    };
    let mut gains = odds.gains();
    if let Some(index) = needed {
        gains[index] += 1.0;
    }
    let wishes = reachable(&known).zip(gains).map(|(chance, gain)| chance * gain).zip(line);
    let suspects =
        (1..line.len()).filter(|&index| odds.culprits[index].probability >= SUSPECT * answer.probability);
    let steady: f64 =
        odds.culprits.iter().filter(|answer| answer.after > 0.95).map(|answer| answer.probability).sum();
    Conclusion::Open(Open {
        wishes: wishes.filter(|(gain, _)| *gain > LEAST_GAIN).map(|(gain, id)| (*id, gain)).collect(),
        suspects: suspects.map(|index| line[index]).collect(),
        favourite: if answer.probability > FAVOURITE && !wavers {
            line[likeliest.saturating_sub(1)..=likeliest].to_vec()
        } else {
            Vec::new()
        },
        reaches_base: odds.culprits[0].probability >= SUSPECT,
        flaky: (wavers && steady < 1.0 - SURE_ENOUGH).then_some(all_runs),
    })
}

/// For each commit, the chance that a build of it says anything. Broken commits come in runs, so
/// it is small near those that were untestable.
fn reachable(known: &[Record]) -> impl Iterator<Item = f64> {
    let nearest = |records: &mut dyn Iterator<Item = &Record>| -> Vec<Option<(bool, f64)>> {
        let mut last = None;
        let step = |record: &Record| {
            last = if record.untried() {
                last.map(|(good, distance)| (good, distance + 1.0))
            } else {
                Some((!record.untestable(), 0.0))
            };
            last
        };
        records.map(step).collect()
    };
    let (left, right) = (nearest(&mut known.iter()), nearest(&mut known.iter().rev()));
    left.into_iter().zip(right.into_iter().rev()).map(|neighbours| match neighbours {
        (Some((false, 0.0)), _) => 0.0,
        (Some((false, _)), Some((false, _))) => 0.05,
        (Some((false, bad)), Some((true, good))) | (Some((true, good)), Some((false, bad))) => {
            (2.0 * bad / (bad + good)).min(1.0)
        }
        _ => 1.0,
    })
}
