//! "What has happened since I last looked?"

use futures_util::future::try_join3;
use whobroke_model::{EndedCause, Handover, Status};
use whobroke_store::{Builds, EndedBreakage, Progress, Result, Store};

use super::causes::open_causes;
use super::flakes::flakiest;
use crate::flakes::DAY;
use crate::latest::drop_dead_branches;

/// How many entries each list of a handover has.
const MOST: usize = 50;
const SOON: i64 = 7 * DAY;

/// The latest result of each builder, where there is no server to say which builders are in use.
pub async fn latest_without_a_server(store: &Store) -> Result<Vec<Progress>> {
    let mut latest = store.queue().standings().await?;
    drop_dead_branches(&mut latest);
    for run in store.queue().latest_runs().await? {
        if latest.iter().all(|served| served.builder != run.builder) {
            latest.push(run);
        }
    }
    Ok(latest)
}

/// The culprits whose breakages have all ended, at `since` or later. The latest end comes first.
pub async fn ended_causes(store: &Store, since: i64, most: usize) -> Result<Vec<EndedCause>> {
    let mut causes = Vec::new();
    for EndedBreakage { breakage, ended } in store.verdicts().ended_breakages(most as u32).await? {
        let failure = &breakage.failure;
        let first_red =
            store.builds().build_rows(Builds::UpTo(&failure.builder, failure.build), 1).await?.pop();
        let began = first_red.map(|build| build.started);
        if ended.or(began).unwrap_or(0) < since || has_come_back(store, &breakage.status).await? {
            continue;
        }
        causes.push(EndedCause {
            culprit: breakage.culprit().clone(),
            failure: failure.finding.test.clone().unwrap_or_else(|| failure.finding.headline.clone()),
            seconds: ended.zip(began).map(|(ended, began)| ended - began),
            status: breakage.status,
            ended,
        });
    }
    Ok(causes)
}

/// Whether it was re-landed, and that has an open breakage.
async fn has_come_back(store: &Store, status: &Status) -> Result<bool> {
    let Status::Reverted { relanded: Some(again), .. } = status else { return Ok(false) };
    let Some(failure) = store.verdicts().failures_of(&again.id).await?.into_iter().next() else {
        return Ok(false);
    };
    Ok(store
        .verdicts()
        .breakage(failure.breakage)
        .await?
        .is_some_and(|breakage| breakage.status == Status::Open))
}

pub async fn handover(store: &Store, latest: &[Progress], since: i64) -> Result<Handover> {
    let now = store.now();
    let (causes, ended, new_flakes) = try_join3(
        open_causes(store, latest, MOST),
        ended_causes(store, since, MOST),
        flakiest(store, since, MOST / 2),
    )
    .await?;
    let total = causes.broken.total + causes.muted.total + causes.blameless.total;
    let open = [causes.broken.first, causes.muted.first, causes.blameless.first].concat();
    let mutes = store.sheriff().mutes().await?.into_iter().map(|stored| stored.mute);
    Ok(Handover {
        since,
        now,
        more_open: total - open.len(),
        open,
        ended,
        new_flakes,
        expiring_mutes: mutes.filter(|mute| mute.until <= now + SOON).collect(),
        actions: store.sheriff().actions_since(since, MOST as u32).await?,
    })
}
