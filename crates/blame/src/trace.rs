//! The course of an investigation: where each build was, and what the odds were after it.

use whobroke_model::{Commit, CommitId, Probe, Stretch, Trace};

use crate::case::Judge;
use crate::odds::Odds;
use crate::search::{Records, record_of, since_last_fix};
use crate::trial::{Seen, Trial};

/// Up to so many commits in a row that were not built are each shown.
const SHOWN: usize = 12;
/// On a longer line the odds are worked out only after the last build.
const LONG: usize = 3000;

impl Judge<'_> {
    /// `number` gives a trial's build number.
    pub fn trace(&self, number: impl Fn(&Trial) -> u32) -> Trace {
        let (head, all) = (&self.case.head, self.records(|_| true));
        let base = self.range.bases.iter().rfind(|base| all.contains_key(base)).or(self.range.bases.first());
        let line = self.range.line(head, |id| Some(id) == base);
        let mut spans = Vec::new();
        let is_built = |place: usize| place == 0 || all.contains_key(line[place]);
        for run in Vec::from_iter(0..line.len()).chunk_by(|&a, &b| !is_built(a) && !is_built(b)) {
            spans.extend(
                run.chunks(if run.len() > SHOWN { run.len() } else { 1 })
                    .map(|run| run[0]..run[0] + run.len()),
            );
        }
        let stretch = |span: &std::ops::Range<usize>| {
            let id = line[span.end - 1];
            let newest = self
                .range
                .commit(id)
                .cloned()
                .unwrap_or_else(|| Commit { id: id.clone(), ..Commit::default() });
            Stretch { newest, count: span.len() as u32, odds: Vec::new() }
        };
        let (mut commits, mut flaky): (Vec<Stretch>, _) = (spans.iter().map(stretch).collect(), Vec::new());
        let mut records = Records::new();
        for (place, (trial, seen)) in self.seen.iter().enumerate() {
            records.entry(&trial.commit).or_default().add(*seen);
            let (odds, is_flaky) = if line.len() <= LONG || place + 1 == self.seen.len() {
                self.odds(&line, &records)
            } else {
                (vec![0.0; line.len()], 0.0)
            };
            for (stretch, span) in commits.iter_mut().zip(&spans) {
                stretch.odds.push(rounded(odds[span.clone()].iter().sum()));
            }
            flaky.push(rounded(is_flaky));
        }
        commits.reverse();
        let probe = |&(trial, seen): &(&Trial, Seen)| Probe {
            number: number(trial),
            commit: trial.commit.clone(),
            worker: trial.worker.clone(),
            clean: trial.clean,
            fails: matches!(seen, Seen::Fails | Seen::Passes).then_some(seen == Seen::Fails),
        };
        let finding = &self.case.finding;
        Trace {
            signature: finding.signature.clone(),
            headline: finding.headline.clone(),
            test: finding.test.clone(),
            commits,
            builds: self.seen.iter().map(probe).collect(),
            flaky,
        }
    }

    /// For each commit of the line, and for a flake.
    fn odds(&self, whole: &[&CommitId], records: &Records) -> (Vec<f64>, f64) {
        let line = since_last_fix(whole, records);
        let tallies: Vec<_> = line.iter().map(|id| record_of(records, id).tally).collect();
        let odds = Odds::new(&self.prior(&self.suspicion(line)), &tallies);
        let before = std::iter::repeat_n(0.0, whole.len() - line.len());
        (
            before.chain(odds.culprits.iter().map(|answer| answer.probability)).collect(),
            odds.flaky.probability,
        )
    }
}

/// Down, as a verdict's confidence is shown.
fn rounded(odds: f64) -> f32 {
    ((odds * 1e4).floor() / 1e4) as f32
}
