//! Seeded investigations of made-up branches. The `whobroke` crate repeats them with real builds.

#[path = "../benches/simulate/world.rs"]
mod world;

use fastrand::Rng;
use whobroke_blame::Tally;
use whobroke_model::Judgement;
use world::{Test, World, id};

fn world(length: usize, tests: &[(f64, Option<(usize, f64)>)], seed: u64) -> World {
    let test = |(n, &(flake_rate, broken))| Test {
        name: format!("t{n}"),
        flake_rate,
        broken,
        history: Tally::default(),
    };
    World {
        length,
        tests: tests.iter().enumerate().map(test).collect(),
        outages: 0.0,
        uncompilable: 0..0,
        rng: Rng::with_seed(seed),
    }
}

fn culprits(world: &mut World) -> Vec<Option<usize>> {
    world
        .investigate()
        .0
        .iter()
        .map(|verdict| verdict.judgement.culprit().map(|commit| world::index(&commit.id)))
        .collect()
}

#[test]
fn a_steady_breakage_is_found_wherever_it_is() {
    for length in 1..20 {
        for culprit in 1..=length {
            assert_eq!(culprits(&mut world(length, &[(0.0, Some((culprit, 1.0)))], 0)), [Some(culprit)]);
        }
    }
}

#[test]
fn two_breakages_and_an_old_one_each_get_their_own_verdict() {
    let mut world = world(60, &[(0.0, Some((7, 1.0))), (0.0, Some((41, 1.0))), (0.0, Some((0, 1.0)))], 0);
    assert_eq!(culprits(&mut world), [Some(7), Some(41), None]);
    assert_eq!(world.investigate().0[2].judgement, Judgement::AlreadyBroken { since: id(0) });
}

#[test]
fn a_first_seen_flake_is_never_blamed() {
    for seed in 0..300 {
        let mut world = world(1 + seed as usize % 9, &[(0.25, None)], seed);
        world.outages = 0.02;
        assert_eq!(world.investigate().0[0].judgement.as_str(), "flaky", "seed {seed}");
    }
}

#[test]
fn a_commit_that_makes_a_test_flaky_is_mostly_found() {
    let blames: Vec<usize> = (0..100)
        .filter_map(|seed| {
            let mut world = world(8, &[(0.0, Some((5, 0.5)))], seed);
            world.tests[0].history.passed = 200;
            culprits(&mut world)[0]
        })
        .collect();
    // A run of bad luck at a later commit can look like a steady breakage; the simulator measures how often.
    let right = blames.iter().filter(|&&commit| commit == 5).count();
    assert!(right >= 50 && blames.len() - right <= 2, "{blames:?}");
}

#[test]
fn untestable_commits_are_stepped_around_and_never_blamed() {
    for start in 1..15 {
        for culprit in 1..=20 {
            let mut world = world(20, &[(0.0, Some((culprit, 1.0)))], 0);
            world.uncompilable = start..start + 5;
            let judgement = world.investigate().0.remove(0).judgement;
            if (start..=start + 5).contains(&culprit) {
                let all: Vec<_> = (start..=start + 5).map(id).collect();
                assert!(
                    matches!(&judgement, Judgement::Undecided { suspects, .. } if *suspects == all),
                    "{start} {culprit} {judgement:?}"
                );
            } else {
                assert_eq!(
                    judgement.culprit().map(|commit| &commit.id),
                    Some(&id(culprit)),
                    "{start} {judgement:?}"
                );
            }
        }
    }
}
