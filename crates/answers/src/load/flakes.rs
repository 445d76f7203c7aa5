//! "What is flaky, and how often does it fail?"

use futures_util::future::try_join_all;
use whobroke_model::{CauseFailure, FlakyFailure};
use whobroke_store::{Result, Store};

use crate::flakes::{self, DAY, DAYS, Flake};

/// How many of a builder's latest builds make up a rate.
const RUNS: u32 = 300;

/// The `most` flakes that have failed most builds, of those whose first failure was at `since` or later.
pub async fn flakiest(store: &Store, since: i64, most: usize) -> Result<Vec<FlakyFailure>> {
    let sightings = store.tests().flaky_sightings().await?;
    let mut flakes = flakes::flakiest(&sightings, store.now());
    flakes.retain(|flake| flake.sightings.iter().all(|sighting| sighting.started >= since));
    // A run whose failure would not be among the sightings must not count as a pass.
    let horizon = store.tests().flaky_horizon().await?.unwrap_or(0);
    let rate_since = horizon.max(store.now() - DAYS as i64 * DAY);
    let loading = flakes.iter().take(most).map(|flake| with_figures(store, flake, rate_since));
    Ok(try_join_all(loading).await?.into_iter().flatten().collect())
}

/// `None` if its finding is no longer kept.
async fn with_figures(store: &Store, flake: &Flake<'_>, rate_since: i64) -> Result<Option<FlakyFailure>> {
    let latest = flake.latest();
    let Some(finding) = store.builds().finding(latest.build, &latest.signature).await? else {
        return Ok(None);
    };
    let builders = flake.builders();
    let on_the_worst: Vec<_> =
        flake.sightings.iter().filter(|sighting| sighting.builder == builders[0]).collect();
    let runs = store.tests().step_runs(builders[0], &on_the_worst[0].step, RUNS, rate_since).await?;
    let oldest = runs.first_started.unwrap_or(0);
    Ok(Some(FlakyFailure {
        name: latest.name.clone(),
        latest: CauseFailure { builder: latest.builder.clone(), build: latest.number, finding },
        failed_at: flake.sightings.iter().map(|sighting| sighting.started).collect(),
        builders: builders.iter().map(|builder| (*builder).to_owned()).collect(),
        failures: on_the_worst.iter().filter(|sighting| sighting.started >= oldest).count(),
        runs: runs.count as usize,
    }))
}
