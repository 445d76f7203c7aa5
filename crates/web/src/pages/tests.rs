//! The flakiest tests, and the history of one.

use std::collections::{BTreeSet, HashMap};

use axum::Extension;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;
use whobroke_farm::in_url;
use whobroke_model::Judgement;
use whobroke_report::shorten;
use whobroke_store::{FlakySighting, TestRun, now};

use super::frame::Refresh;
use super::mark::{FAILED, PASSED};
use super::parts::{DAY, ago, count, empty, hash, table, timestamp};
use super::{Reply, Visit, Visiting, failure, to};
use crate::problem::{Asked, Result};

const FLAKIEST: usize = 25;
const DAYS: usize = 30;
/// So many builders get a plot, of so many builds.
const PLOTS: usize = 6;
const RUNS: u32 = 60;
const MATCHES: u32 = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    name: String,
    builder: Option<String>,
}

/// A bar for each day, as tall as its share of the worst day.
fn days_plot(sightings: &[&FlakySighting]) -> Markup {
    let (mut days, today) = ([0_usize; DAYS], now() / DAY);
    for sighting in sightings {
        days.iter_mut()
            .rev()
            .nth((today - sighting.started / DAY).max(0) as usize)
            .into_iter()
            .for_each(|day| *day += 1);
    }
    let (worst, total) = (days.into_iter().max().unwrap_or_default().max(1), days.iter().sum());
    html! {
        svg.plot width=(DAYS * 5) height="24" role="img" aria-label={ (count(total, "failure")) " in the last " (DAYS) " days" } {
            @for (place, failures) in days.into_iter().enumerate() {
                @let height = 2 + failures * 22 / worst;
                rect class=(if failures > 0 { "odd" } else { "none" }) x=(place * 5) y=(24 - height) width="4" height=(height) {
                    title { (timestamp((today + 1 + place as i64 - DAYS as i64) * DAY)[..10]) ": " (failures) }
                }
            }
        }
    }
}

/// Oldest first: a tall bar for a failure, a short one for a pass, and a dash where the test did not run.
fn runs_plot(builder: &str, runs: &[TestRun]) -> Markup {
    html! {
        svg.plot.runs viewBox={ "0 0 " (RUNS * 8) " 28" } role="group" aria-label="Results, oldest first" {
            rect.none y="27" width="100%" height="1" {}
            @for (place, run) in runs.iter().enumerate().rev() {
                @let (tone, height, word) = match run.passed {
                    Some(false) => ("bad", 28, "failed"),
                    Some(true) => ("good", 10, "passed"),
                    None if run.has_build_passed => ("none", 6, "passed, without naming the test"),
                    None => ("none", 2, "did not run the test"),
                };
                a href=(to::build(builder, run.number)) tabindex=[(run.passed != Some(false)).then_some(-1)] {
                    title { "Build " (run.number) " " (word) }
                    rect class=(tone) x=((RUNS as usize - 1 - place) * 8) y=(28 - height) width="6" height=(height) rx="1" {}
                }
            }
        }
    }
}

impl Visit {
    async fn flakiest(&self) -> Result<Markup> {
        let (sightings, mut by_signature) =
            (self.store().flaky_sightings().await?, HashMap::<_, Vec<_>>::new());
        for sighting in sightings.iter().filter(|sighting| sighting.started > now() - DAYS as i64 * DAY) {
            by_signature.entry(&sighting.signature).or_default().push(sighting);
        }
        let mut flakes: Vec<Vec<&FlakySighting>> = by_signature.into_values().collect();
        flakes.sort_by_key(|seen| (std::cmp::Reverse((seen.len(), seen[0].build.0)), &seen[0].signature));
        let mut rows = Vec::new();
        for seen in flakes.iter().take(FLAKIEST) {
            let latest = seen[0];
            let Some(finding) = self.store().finding(latest.build, &latest.signature).await? else {
                continue;
            };
            let verdict = self.store().verdict(latest.build, &finding.signature).await?;
            let (link, builders) = (
                to::failure(&latest.builder, latest.number, &latest.signature),
                seen.iter().map(|it| &it.builder).collect::<BTreeSet<_>>(),
            );
            rows.push(html! {
                tr {
                    td.wide {
                        @if let Some(test) = &finding.test { a href=(to::test(test)) { (test) } }
                        div.muted.headline { (shorten(&finding.headline)) }
                    }
                    td.tight { (count(seen.len(), "build")) }
                    td.tight { @if let Some(Judgement::Flaky { rate }) = verdict.map(|it| it.judgement) { (failure::percent(rate)) " of runs" } }
                    td.tight { (days_plot(seen)) }
                    td.tight { @if builders.len() == 1 { a href=(to::builder(&latest.builder)) { (latest.builder) } } @else { (count(builders.len(), "builder")) } }
                    td.tight { a href=(link) { (ago(latest.started)) } }
                }
            });
        }
        Ok(html! {
            h2 { "The flakiest" }
            @if rows.is_empty() {
                (empty("Nothing has been flaky", html! { "No failure of the last " (DAYS) " days was judged flaky. Search for a test to see its history." }))
            } @else {
                (table(&["Test", "Failed in", "Rate", &format!("Last {DAYS} days"), "On", "Latest"], html! { @for row in rows { (row) } }))
            }
        })
    }

    async fn history(&self, name: &str, chosen: Option<&str>) -> Result<Markup> {
        let (store, standings) = (self.store(), self.standings().await?);
        let latest: HashMap<_, _> =
            standings.iter().filter_map(|it| Some((it.build?.0, &it.builder))).collect();
        let results = store.test_results(name, &latest.keys().copied().collect::<Vec<_>>()).await?;
        let results: std::collections::BTreeMap<_, _> =
            results.iter().map(|(build, passed)| (latest[build].as_str(), *passed)).collect();
        let failing = store.failing_builders(name).await?;
        let mut builders: Vec<&str> = Vec::new();
        for builder in
            chosen.into_iter().chain(failing.iter().map(String::as_str)).chain(results.keys().copied())
        {
            builders.extend((!builders.contains(&builder)).then_some(builder));
        }
        let (plotted, others) = builders.split_at(builders.len().min(PLOTS));
        let mut rows = Vec::new();
        let all = plotted.iter().map(|builder| store.test_runs(name, builder, RUNS));
        for (builder, runs) in plotted.iter().zip(futures_util::future::try_join_all(all).await?) {
            let known = || runs.iter().filter_map(|run| run.passed);
            rows.push(html! {
                tr {
                    td { a href=(to::builder(builder)) { (builder) } }
                    td.tight { @if let Some(passed) = known().next() { (if passed { PASSED } else { FAILED }) } }
                    td.plotted { (runs_plot(builder, &runs)) }
                    td.tight { (known().filter(|passed| !passed).count()) " of " (known().count()) " failed" }
                    td.tight {
                        @if let Some(run) = runs.iter().find(|run| run.passed == Some(false)) {
                            a href=(to::build(builder, run.number)) { "#" (run.number) } " at " (hash(&run.commit)) ", " (ago(run.started))
                        }
                    }
                }
            });
        }
        Ok(html! {
            @if rows.is_empty() {
                (empty("No builder runs it now", html! { "It is in no builder’s latest build, and has not failed in one that is kept. It may have been renamed." }))
            } @else {
                (table(&["Builder", "Latest", &format!("Last {RUNS} builds"), "Rate", "Latest failure"], html! { @for row in rows { (row) } }))
                p.muted { "A tall bar is a failure and a short one a pass; a flat one is a build that did not name the test. Experiments are left out." }
            }
            @if !others.is_empty() {
                h2 { "On " (count(others.len(), "more builder")) }
                p.chips {
                    @for builder in others {
                        a href={ (to::test(name)) "&builder=" (in_url(builder)) } {
                            @if let Some(&passed) = results.get(builder) { (if passed { PASSED } else { FAILED }.icon()) " " } (builder)
                        } " "
                    }
                }
            }
        })
    }

    /// The tests whose names hold the text.
    pub(super) async fn tests_like(&self, text: &str) -> Result<Option<Markup>> {
        let names = self.store().tests_like(text, MATCHES).await?;
        Ok((!names.is_empty()).then(|| html! {
            ul.plain { @for name in &names { li { a href=(to::test(name)) { (name) } } } }
            @if names.len() == MATCHES as usize { p.muted { "These are the first " (MATCHES) ". Give more of the name." } }
        }))
    }
}

pub async fn page(Extension(visit): Visiting, wanted: Asked<Wanted>) -> Reply {
    let Query(Wanted { name, builder }) = wanted?;
    if !name.is_empty() && visit.store().has_test(&name).await? {
        let history = visit.history(&name, builder.map(|key| visit.builder(&key)).transpose()?).await?;
        let body = html! { p.crumbs { a href="tests" { "Tests" } } h1 { (name) } (history) };
        return Ok(visit.page(&name, Refresh::Never, body));
    }
    let body = html! {
        div.title {
            h1 { "Tests" }
            form.controls action="tests" {
                input type="search" name="name" value=(name) aria-label="A part of a test’s name" placeholder="Part of a test’s name";
                button.quiet { "Find" }
            }
        }
        @if name.trim().is_empty() { (visit.flakiest().await?) }
        @else if let Some(list) = visit.tests_like(name.trim()).await? { (list) }
        @else { (empty("No test has that in its name", html! { "Try a shorter part, such as the file’s name. Capitals matter." })) }
    };
    Ok(visit.page("Tests", Refresh::Never, body))
}
