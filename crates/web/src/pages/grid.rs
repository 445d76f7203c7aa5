//! Commits by builders.

use std::collections::{BTreeMap, HashMap};

use axum::Extension;
use axum::extract::Query;
use maud::html;
use serde::Deserialize;
use whobroke_farm::in_url;
use whobroke_model::Status;
use whobroke_store::{Changes, RequestState};

use super::frame::Refresh;
use super::mark::{INTRODUCED, Mark, NEWLY_BROKEN, PASSED, QUEUED, RUNNING, VERDICTS};
use super::parts::{ago, empty, failed_builds, hash};
use super::{Reply, Visiting, to};
use crate::problem::Asked;

const COMMITS: u32 = 25;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Part {
    branch: Option<String>,
    /// The id of a change.
    before: Option<i64>,
    /// A tag, or a part of a builder's name.
    builders: String,
}

pub async fn page(Extension(visit): Visiting, part: Asked<Part>) -> Reply {
    let (Query(part), store) = (part?, visit.store());
    let (lines, mut branches) = (store.lines().await?, BTreeMap::<&str, Vec<&str>>::new());
    for (builder, branch) in lines.keys().filter(|(builder, branch)| visit.setup.builds(builder, branch)) {
        branches.entry(branch).or_default().push(builder);
    }
    let busiest = branches.iter().rev().max_by_key(|(_, builders)| builders.len()).map(|(branch, _)| *branch);
    let branch = part.branch.as_deref().or(busiest).unwrap_or_default();
    let changes = store.changes(Changes::Before(branch, part.before.unwrap_or(i64::MAX)), COMMITS).await?;
    let [first, last] = [changes.last(), changes.first()].map(|change| change.map_or(0, |change| change.id));
    let (mut progress, blames) =
        tokio::try_join!(store.progress_of(first, last), store.blames(branch, first, last))?;
    let blames: HashMap<_, _> = blames.into_iter().collect();
    progress.retain(|it| it.branch == branch);
    let kinds = visit.kinds(&failed_builds(&progress)).await?;
    let cells: HashMap<_, _> = progress.iter().map(|it| ((it.builder.as_str(), it.change), it)).collect();

    let wanted = part.builders.trim();
    let tagged: Vec<&str> = visit
        .setup
        .builders()
        .filter(|it| it.tags.iter().any(|tag| tag == wanted))
        .map(|it| it.name)
        .collect();
    let mut builders = branches.get(branch).cloned().unwrap_or_default();
    builders.retain(|name| name.contains(wanted) || tagged.contains(name));
    let has_failed = |builder: &str| {
        let latest = changes.iter().find_map(|change| cells.get(&(builder, change.id))?.result);
        latest.is_some_and(|result| result.failed())
    };
    builders.sort_by_cached_key(|name| (!has_failed(name), *name));
    let addresses: Vec<String> = builders.iter().map(|name| to::builder(name)).collect();
    let older = changes.last().filter(|_| changes.len() == COMMITS as usize);
    let body = html! {
        div.title {
            h1 { "Grid" }
            form.controls action="grid" {
                select name="branch" aria-label="Branch" { @for name in branches.keys() { option selected[*name == branch] { (name) } } }
                input type="search" name="builders" value=(wanted) aria-label="Builders, by name or tag" placeholder="Builder or tag";
                button.quiet { "Show" }
            }
        }
        @if changes.is_empty() {
            (empty("No commits here", html! { "Commits show as they land on a branch that is built. See the " a href="grid" { "newest" } "." }))
        } @else if builders.is_empty() {
            (empty("No builder matches", html! { "Give a tag or a part of a name from the " a href="builders" { "builders" } "." }))
        } @else {
            div.scroll tabindex="0" role="region" aria-label="Commits by builders" {
                table.grid.upright[builders.len() > 6] {
                    thead { tr {
                        th scope="col" { "Commit" }
                        @for (name, address) in builders.iter().zip(&addresses) { th scope="col" { a href=(address) { (name) } } }
                    } }
                    tbody { @for change in &changes { tr {
                        th scope="row" {
                            (hash(&change.commit.id)) " " (change.commit.subject)
                            small {
                                @match blames.get(&change.id) {
                                    Some(Status::Open) => { (INTRODUCED.saying("Culprit")) " " }
                                    Some(Status::Cleared { .. }) | None => {}
                                    Some(status) => { (Mark::of_status(status)) " " }
                                }
                                (change.commit.author) " · " (ago(change.commit.time))
                            }
                        }
                        @for (&name, address) in builders.iter().zip(&addresses) { td {
                            @if let Some(progress) = cells.get(&(name, change.id)) {
                                @let mark = kinds.mark(progress);
                                @match progress.build {
                                    Some((_, number)) => a class={ "icon " (mark.tone) } href={ (address) "/builds/" (number) } aria-label=(mark.word) { (mark.sign) },
                                    None => (mark.icon()),
                                }
                            }
                        } }
                    } } }
                }
            }
            p.legend {
                @for mark in [PASSED, NEWLY_BROKEN].into_iter().chain(VERDICTS[1..].iter().map(|(_, mark)| *mark)).chain([RUNNING, QUEUED, Mark::of_state(RequestState::Merged)]) {
                    span { (mark.icon()) " " (mark.word) } " "
                }
                span { "Empty: not asked for" }
            }
            @if let Some(oldest) = older {
                p.pager { a href={ "grid?branch=" (in_url(branch)) "&builders=" (in_url(wanted)) "&before=" (oldest.id) } { "Older commits" } }
            }
        }
    };
    Ok(visit.page("Grid", Refresh::Slowly, body))
}
