//! A Bayesian bisection for failures that may be flaky, in the manner of Google's "Flake Aware
//! Culprit Finding".
//!
//! The commits stand in a line, the base at 0 and the failing head last. A hypothesis gives the
//! failure one rate before some commit and another from it on; the two are equal if nothing in the
//! line changed. The answers that we want, such as "commit 7" or "flaky", are sums of hypotheses.

/// Nothing is quite certain, so that one freak result can be outweighed.
const NEVER: f64 = 1e-4;
const ALWAYS: f64 = 1.0 - 1e-4;

/// The rates at which flaky things fail, and how common each is.
const FLAKE_RATES: [(f64, f64); 9] = [
    (0.003, 0.1),
    (0.015, 0.14),
    (0.05, 0.19),
    (0.11, 0.19),
    (0.19, 0.17),
    (0.28, 0.14),
    (0.45, 0.05),
    (0.62, 0.015),
    (0.8, 0.005),
];
/// A commit that makes a test fail less often than this cannot be found in a few dozen builds.
const TRACEABLE_RATE: f64 = 0.25;
/// The prior odds that something in the line broke a given test, and that it was broken before.
const BREAKAGE: f64 = 0.045;
const OLD_BREAKAGE: f64 = 0.01;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub failed: u32,
    pub passed: u32,
}

impl Tally {
    pub fn runs(self) -> u32 {
        self.failed + self.passed
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { failed: self.failed + other.failed, passed: self.passed + other.passed }
    }

    fn log_likelihood(self, rate: Rate) -> f64 {
        f64::from(self.failed) * rate.log_fail + f64::from(self.passed) * rate.log_pass
    }
}

#[derive(Clone, Copy)]
struct Rate {
    value: f64,
    log_fail: f64,
    log_pass: f64,
}

impl Rate {
    fn new(value: f64) -> Self {
        Self { value, log_fail: value.ln(), log_pass: (1.0 - value).ln() }
    }
}

/// What is believed before any experiment.
pub(crate) struct Prior<'a> {
    /// The share of failures of this kind that are flaky at some rate.
    pub flakiness: f64,
    /// Earlier runs, leaving out those in which it was really broken.
    pub history: Tally,
    /// How suspect each commit is, relative to the others. The base's entry is not used.
    pub suspicion: &'a [f64],
}

/// One answer's probability, and how often it expects the failure before and after its commit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Answer {
    pub probability: f64,
    before: f64,
    pub after: f64,
}

impl Answer {
    fn add(&mut self, weight: f64, before: f64, after: f64) {
        self.probability += weight;
        self.before += weight * before;
        self.after += weight * after;
    }

    fn normalise(&mut self, total: f64) {
        let weight = self.probability.max(f64::MIN_POSITIVE);
        *self = Self {
            probability: self.probability / total,
            before: self.before / weight,
            after: self.after / weight,
        };
    }
}

pub(crate) struct Odds {
    /// Entry 0 is "it fails steadily at the base already"; entry i is "commit i introduced it".
    pub culprits: Vec<Answer>,
    /// It is flaky throughout.
    pub flaky: Answer,
    /// Some commit made it flaky, but so slightly that "flaky" is all we can hope to say.
    pub untraceable: f64,
}

impl Odds {
    pub fn new(prior: &Prior, tallies: &[Tally]) -> Self {
        let total = tallies.iter().fold(Tally::default(), |sum, &tally| sum.plus(tally));
        let (never, always) = (Rate::new(NEVER), Rate::new(ALWAYS));
        // The natural rate of the failure, when nothing is broken, given its history.
        let rates = FLAKE_RATES.iter().map(|&(rate, share)| (Rate::new(rate), share * prior.flakiness));
        let rates = rates.chain([(never, 1.0 - prior.flakiness)]);
        let mut natural: Vec<(Rate, f64)> =
            rates.map(|(rate, share)| (rate, share.ln() + prior.history.log_likelihood(rate))).collect();
        let scale = log_sum(natural.iter().map(|(_, weight)| *weight));
        natural.iter_mut().for_each(|(_, weight)| *weight -= scale);
        let steady = natural[natural.len() - 1].1;

        let broken = natural.iter().map(|&(rate, weight)| (rate, always, weight + BREAKAGE.ln()));
        let made_flaky = FLAKE_RATES[2..]
            .iter()
            .map(|&(rate, _)| (never, Rate::new(rate), steady + (BREAKAGE * prior.flakiness / 10.0).ln()));
        let changes: Vec<(Rate, Rate, f64)> = broken.chain(made_flaky).collect();
        let all_suspicion: f64 = prior.suspicion[1..].iter().sum();

        let mut odds = Self {
            culprits: vec![Answer::default(); tallies.len()],
            flaky: Answer::default(),
            untraceable: 0.0,
        };
        // Dividing by the best fit of a constant rate keeps the weights within range.
        let unit = log_sum(natural.iter().map(|&(rate, _)| total.log_likelihood(rate)));
        let weigh = |log: f64| (log - unit).min(600.0).exp();
        odds.culprits[0].add(weigh(OLD_BREAKAGE.ln() + total.log_likelihood(always)), ALWAYS, ALWAYS);
        for &(rate, weight) in &natural {
            odds.flaky.add(weigh(weight + total.log_likelihood(rate)), rate.value, rate.value);
        }
        let mut before = Tally::default();
        for commit in 1..tallies.len() {
            before = before.plus(tallies[commit - 1]);
            let after = Tally { failed: total.failed - before.failed, passed: total.passed - before.passed };
            let place = (prior.suspicion[commit] / all_suspicion).ln();
            for &(old, new, weight) in &changes {
                let weight = weigh(weight + place + before.log_likelihood(old) + after.log_likelihood(new));
                odds.culprits[commit].add(weight, old.value, new.value);
                odds.untraceable += if new.value < TRACEABLE_RATE { weight } else { 0.0 };
            }
        }
        let sum = odds.culprits.iter().chain([&odds.flaky]).map(|answer| answer.probability).sum();
        odds.culprits.iter_mut().chain([&mut odds.flaky]).for_each(|answer| answer.normalise(sum));
        odds.untraceable /= sum;
        odds
    }

    /// For each commit, how much one more build of it is expected to tell about the answer, in nats.
    pub fn gains(&self) -> Vec<f64> {
        let weighted =
            |answer: &Answer, rate: f64| (answer.probability * rate, answer.probability * entropy(rate));
        let answers = self.culprits.iter().chain([&self.flaky]);
        let (mut fails, mut noise) = answers
            .map(|answer| weighted(answer, answer.before))
            .fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        let gain = |answer: &Answer| {
            let (before, after) = (weighted(answer, answer.before), weighted(answer, answer.after));
            fails += after.0 - before.0;
            noise += after.1 - before.1;
            (entropy(fails) - noise).max(0.0)
        };
        self.culprits.iter().map(gain).collect()
    }
}

fn entropy(rate: f64) -> f64 {
    if rate <= 0.0 || rate >= 1.0 { 0.0 } else { -rate * rate.ln() - (1.0 - rate) * (1.0 - rate).ln() }
}

fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = logs.clone().fold(f64::NEG_INFINITY, f64::max);
    largest + logs.map(|log| (log - largest).exp()).sum::<f64>().ln()
}
