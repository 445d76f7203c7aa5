//! Drives the real investigation over seeded histories, beside three rules in use today.
//!
//! usage: cargo bench -p whobroke-blame --bench simulate [-- HISTORIES [SEED]]

mod world;

use fastrand::Rng;
use whobroke_blame::Tally;
use world::{Test, World, index};

/// A test with a history has run this often, once for each earlier commit.
const HISTORY: std::ops::RangeInclusive<u32> = 20..=300;

/// The commits at which each test failed before the range, counting back from the base.
type Past = Vec<Vec<u32>>;

fn generate(rng: &mut Rng) -> (World, Past) {
    let length = 257_f64.powf(rng.f64()) as usize;
    let runs = if rng.bool() { rng.u32(HISTORY) } else { 0 };
    let is_real = rng.f64() >= 0.4;
    let count = if is_real && rng.f64() < 0.1 { 2 } else { 1 };
    let test = |number: usize| {
        let flake_rate = if !is_real || rng.f64() < 0.2 { 0.01 + 0.29 * rng.f64() } else { 0.0 };
        let past: Vec<u32> = (0..runs).filter(|_| rng.f64() < flake_rate).collect();
        let history = Tally { failed: past.len() as u32, passed: runs - past.len() as u32 };
        (
            Test {
                name: format!("test{number}"),
                flake_rate,
                broken: is_real.then(|| (rng.usize(1..=length), 1.0)),
                history,
            },
            past,
        )
    };
    let (tests, past) = (0..count).map(test).unzip();
    (World { length, tests, outages: 0.02, uncompilable: 0..0, rng: rng.fork() }, past)
}

/// LLVM's bot comments if the previous build was green and this one has exactly one commit.
fn comment_rule(world: &mut World) -> Option<usize> {
    let was_green = (0..world.tests.len()).all(|test| !world.fails(test, 0));
    (was_green && world.length == 1).then_some(1)
}

/// The premerge advisor excuses a failure whose earlier matches span over 200 commits, or that
/// matches at the base or the four commits before it. Otherwise the newest change answers for it.
fn advisor_rule(world: &World, past: &[u32]) -> Option<usize> {
    let flaky = past.first().zip(past.last()).is_some_and(|(newest, oldest)| oldest - newest > 200);
    let broken_at_base = past.first().is_some_and(|&newest| newest <= 4);
    (!flaky && !broken_at_base).then_some(world.length)
}

/// Believes every result, as `git bisect run` does, and repeats a lost build.
fn plain_bisection(world: &mut World, test: usize, builds: &mut usize) -> Option<usize> {
    let (mut good, mut bad) = (0, world.length);
    while bad - good > 1 {
        *builds += 1;
        let middle = (good + bad) / 2;
        if !world.is_lost() {
            *(if world.fails(test, middle) { &mut bad } else { &mut good }) = middle;
        }
    }
    Some(bad)
}

#[derive(Default)]
struct Score {
    blames: usize,
    wrong: usize,
    breakages: usize,
    builds: usize,
}

impl Score {
    fn add(&mut self, blamed: Option<usize>, test: &Test) {
        self.blames += usize::from(blamed.is_some());
        self.wrong += usize::from(blamed.is_some() && blamed != test.broken.map(|(commit, _)| commit));
        self.breakages += usize::from(test.broken.is_some());
    }
}

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<u64>().ok());
    let (histories, seed) = (numbers.next().unwrap_or(20_000), numbers.next().unwrap_or(1));
    let mut rng = Rng::with_seed(seed);
    let [mut ours, mut comment, mut advisor, mut plain] = <[Score; 4]>::default();
    let (mut steady, mut excess, mut flakes, mut called_flaky) = (0, 0.0, 0, 0);
    for _ in 0..histories {
        let (mut world, past) = generate(&mut rng);
        let (verdicts, builds) = world.investigate();
        ours.builds += builds;
        let commented = comment_rule(&mut world);
        for (number, test) in world.tests.clone().iter().enumerate() {
            let judgement = &verdicts[number].judgement;
            ours.add(judgement.culprit().map(|culprit| index(&culprit.id)), test);
            comment.add(commented, test);
            advisor.add(advisor_rule(&world, &past[number]), test);
            let bisected = plain_bisection(&mut world, number, &mut plain.builds);
            plain.add(bisected, test);
            flakes += usize::from(test.broken.is_none());
            called_flaky += usize::from(test.broken.is_none() && judgement.as_str() == "flaky");
        }
        if matches!(&world.tests[..], [test] if test.flake_rate == 0.0 && test.history.runs() > 0) {
            steady += 1;
            excess += builds as f64 - (world.length as f64).log2();
        }
    }
    let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole as f64;
    println!(
        "{histories} histories, seed {seed}\n{:18} {:>12} {:>18} {:>12}",
        "", "wrong blames", "breakages traced", "mean builds"
    );
    for (name, score) in [
        ("whobroke", ours),
        ("comment rule", comment),
        ("premerge advisor", advisor),
        ("plain bisection", plain),
    ] {
        let (wrong, traced) =
            (percent(score.wrong, score.blames), percent(score.blames - score.wrong, score.breakages));
        println!("{name:18} {wrong:11.2}% {traced:17.2}% {:12.1}", score.builds as f64 / histories as f64);
    }
    println!(
        "A steady failure with a clean history takes log2(n) + {:.2} builds.",
        excess / f64::from(steady)
    );
    let mut made_flaky = Score::default();
    for _ in 0..histories / 10 {
        let test = Test {
            name: "test".to_owned(),
            flake_rate: 0.0,
            broken: Some((rng.usize(1..=8), 0.5)),
            history: Tally { failed: 0, passed: 200 },
        };
        let mut world = World {
            length: 8,
            tests: vec![test.clone()],
            outages: 0.02,
            uncompilable: 0..0,
            rng: rng.fork(),
        };
        made_flaky.add(world.investigate().0[0].judgement.culprit().map(|culprit| index(&culprit.id)), &test);
    }
    println!(
        "Where one of 8 commits makes a steady test fail half the time, {:.1}% are traced and {:.1}% go to the wrong commit.",
        percent(made_flaky.blames - made_flaky.wrong, made_flaky.breakages),
        percent(made_flaky.wrong, made_flaky.breakages)
    );
    println!("{:.2}% of pure flakes are called flaky.", percent(called_flaky, flakes));
}
