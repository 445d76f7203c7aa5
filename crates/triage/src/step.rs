//! One step of the CI system, and the choice of what explains its failure.
//!
//! Certain clues are all reported. Weak ones stand in where there are none, scored by their
//! wording, the rarity of their template, and how soon after them something failed.

use std::hash::BuildHasher;

use foldhash::HashMap;
use whobroke_model::Kind;

use crate::baseline::Templates;
use crate::clue::{Clue, Row, Strength};
use crate::pool::Pool;
use crate::window::{Cursor, Line};
use crate::{normalise, wording};

const MAX_WEAK: usize = 1000;
const MAX_SYMPTOMS: usize = 10_000;
/// Symptoms this close together are one failure on its way up through the tools.
const CLUSTER: u64 = 12;
const TAIL_LINES: usize = 14;
const MOST_GUESSES: usize = 6;
/// What a weak clue must score in a log that never says it failed.
const UNPROMPTED: f32 = 0.42;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Outcome {
    #[default]
    Unknown,
    Passed,
    Failed,
}

struct Weak {
    clue: Clue,
    weight: f32,
}

#[derive(Default)]
pub(crate) struct Step {
    pub name: Option<String>,
    pub outcome: Outcome,
    start: u64,
    certain: Pool,
    last_certain: u64,
    weak: HashMap<u64, Weak>,
    symptoms: Vec<u64>,
    tail: Option<Tail>,
    /// Tests that passed when their runner tried them again, and where.
    retried: HashMap<String, u64>,
}

/// The first symptom of the latest cluster, and the output before it, nearest first.
struct Tail {
    output: Vec<Row>,
    symptom: Row,
}

/// What a step offers as the causes of the log's failure.
pub(crate) struct Causes {
    pub certain: Vec<Clue>,
    pub guesses: Vec<Clue>,
    /// The identities of all its weak clues, chosen or not.
    pub faint: Vec<(Kind, String)>,
    pub omitted: u64,
}

impl Step {
    pub fn new(name: Option<&str>, start: u64, outcome: Outcome) -> Self {
        Self { name: name.map(str::to_owned), outcome, start, ..Self::default() }
    }

    pub fn add(&mut self, clue: Clue) {
        let Strength::Weak(weight) = clue.strength else {
            self.last_certain = self.last_certain.max(clue.last_seq);
            self.certain.add(clue);
            return;
        };
        if self.weak.len() >= MAX_WEAK {
            self.evict(clue.seq());
        }
        let (template, seq) = (self.template(&clue.rows[0].text), clue.last_seq);
        self.weak.entry(template).and_modify(|known| known.repeat(seq)).or_insert(Weak { clue, weight });
    }

    /// Counts a certain clue that needs no details, or else hands it back.
    pub fn count(&mut self, clue: Clue) -> Option<Clue> {
        let seq = clue.last_seq;
        let fresh = self.certain.count(clue);
        self.last_certain = if fresh.is_none() { seq } else { self.last_certain };
        fresh
    }

    /// Counts the line if its template has been seen.
    pub fn count_repeat(&mut self, line: Line) -> bool {
        let template = self.template(line.text);
        self.weak.get_mut(&template).map(|known| known.repeat(line.seq)).is_some()
    }

    /// The start of a line without its numbers.
    fn template(&self, text: &str) -> u64 {
        let mut letters = [0; 160];
        let mut length = 0;
        let mut in_name = false;
        for &byte in text.as_bytes().iter().take(letters.len()) {
            letters[length] = byte;
            in_name = if byte.is_ascii_digit() {
                in_name || normalise::names_a_case(&letters[..length])
            } else {
                byte.is_ascii_alphabetic() || byte == b'_'
            };
            length += usize::from(in_name || !byte.is_ascii_digit());
        }
        self.weak.hasher().hash_one(&letters[..length])
    }

    fn evict(&mut self, now: u64) {
        let mut ranked: Vec<_> =
            self.weak.iter().map(|(&key, weak)| (self.score(weak, now), weak.clue.seq(), key)).collect();
        ranked.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        for (_, _, key) in &ranked[..MAX_WEAK / 2] {
            self.weak.remove(key);
        }
    }

    pub fn add_symptom(&mut self, at: &Cursor, baseline: &Templates) {
        let previous = self.symptoms.last().copied();
        if previous.is_none_or(|previous| at.line.seq - previous > CLUSTER) {
            let from = previous.unwrap_or(self.start);
            let output = at.before().take_while(|line| line.seq > from);
            let output = output.filter(|line| line.has_content() && !baseline.contains(line.text));
            self.tail = Some(Tail {
                output: output.take(TAIL_LINES).map(Row::from).collect(),
                symptom: at.line.into(),
            });
        }
        if self.symptoms.len() == MAX_SYMPTOMS {
            self.symptoms.drain(..MAX_SYMPTOMS / 2);
        }
        self.symptoms.push(at.line.seq);
    }

    /// A tool has reported success, so what only sounded bad before it was not.
    pub fn recovered(&mut self) {
        if self.symptoms.is_empty() {
            self.weak.clear();
        }
    }

    pub fn passed_on_retry(&mut self, test: &str, seq: u64) {
        if self.retried.len() < MAX_SYMPTOMS {
            self.retried.insert(test.to_owned(), seq);
        }
    }

    fn score(&self, weak: &Weak, end: u64) -> f32 {
        let seq = weak.clue.last_seq;
        let next = self.symptoms.get(self.symptoms.partition_point(|&symptom| symptom < seq));
        let soon = |until: u64| 1.0 / (1.0 + until.saturating_sub(seq) as f32 / 25.0);
        let nearness = match (next, self.symptoms.last()) {
            (Some(&next), Some(&last)) => 0.7 * soon(next) + 0.3 * soon(last),
            // What follows the last symptom is mostly tidying up.
            (None, Some(_)) => 0.3 * soon(end),
            _ => soon(end),
        };
        let rarity = 1.0 / (1.0 + 0.12 * (weak.clue.count as f32).ln());
        weak.weight * rarity * (0.45 + 0.55 * nearness)
    }

    pub fn causes(mut self, end: u64) -> Causes {
        let failed = self.outcome == Outcome::Failed || !self.symptoms.is_empty();
        let weak = std::mem::take(&mut self.weak).into_values();
        let mut scored: Vec<(f32, Clue)> = weak.map(|weak| (self.score(&weak, end), weak.clue)).collect();
        scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.seq().cmp(&b.1.seq())));
        let best = scored.first().map_or(0.0, |(score, _)| *score);
        let omitted = self.certain.omitted;
        let mut certain = self.certain.into_clues();
        certain.retain(|clue| {
            let passed = |names: &[String]| {
                names.iter().all(|name| self.retried.get(name).is_some_and(|&seq| seq > clue.last_seq))
            };
            clue.tests.is_empty()
                || !(passed(&clue.tests) || (!clue.aliases.is_empty() && passed(&clue.aliases)))
        });
        let faint = scored.iter().map(|(_, clue)| (clue.kind, clue.identity.clone())).collect();
        scored.retain(|(score, _)| *score >= (0.55 * best).max(if failed { 0.15 } else { UNPROMPTED }));
        scored.truncate(MOST_GUESSES);
        let mut guesses: Vec<Clue> = scored.into_iter().map(|(score, clue)| clue.weak(score)).collect();
        if certain.is_empty() {
            gather(&mut guesses, self.tail, self.start, self.name.as_deref());
        } else {
            if certain.iter().all(|clue| clue.bare) {
                let likeliest = guesses.iter().take(2).flat_map(|guess| guess.rows.iter().take(5).cloned());
                let tail = self.tail.into_iter().flat_map(|tail| tail.output);
                certain[0]
                    .context
                    .extend(likeliest.chain(tail.filter(|row| !wording::is_routine(&row.text))));
            }
            // The build went on long after its last certain error, and then ended in another.
            guesses.retain(|clue| {
                failed && clue.strength > Strength::Weak(0.6) && clue.seq() > self.last_certain + 150
            });
        }
        Causes { omitted, certain, guesses, faint }
    }
}

impl Weak {
    fn repeat(&mut self, seq: u64) {
        self.clue.count += 1;
        self.clue.last_seq = seq;
    }
}

/// Lines that merely sound bad are not failures of their own: they back up the best guess, as does
/// the end of the output, where a tool that we do not know usually says what is wrong.
fn gather(guesses: &mut Vec<Clue>, tail: Option<Tail>, step: u64, name: Option<&str>) {
    if let Some(Tail { output, symptom }) = tail {
        if guesses.first().is_none_or(|best| best.strength < Strength::Weak(0.25)) {
            let mut clue = Clue::new(Kind::Other, "last-output", symptom.clone(), &symptom.text).weak(0.2);
            clue.identity += &normalise::name(name.unwrap_or_default());
            if let Some(last) = output.first() {
                clue.headline =
                    format!("{}, after: {}", clue.headline.trim_end_matches('.'), last.text.trim());
            }
            guesses.insert(0, clue);
        }
        let best = &mut guesses[0];
        let shown = if best.bare || best.rule == "last-output" { TAIL_LINES } else { 5 };
        best.context.splice(0..0, output.iter().skip(shown.min(8)).take(shown.saturating_sub(8)).cloned());
        best.show_rows(output.into_iter().take(shown.min(8)).chain([symptom]));
    }
    let Some((best, others)) = guesses.split_first_mut() else { return };
    let cascade = best.cascade.get_or_insert_with(|| format!("step {step}")).clone();
    for other in others.iter_mut().filter(|other| other.rule == "wording") {
        best.context.extend(other.rows.iter().take(4).cloned());
        other.cascade = Some(cascade.clone());
    }
}
