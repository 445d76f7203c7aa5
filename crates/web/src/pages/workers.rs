//! The workers, and one worker's builds.

use std::collections::HashMap;

use axum::Extension;
use axum::extract::Path;
use maud::{Markup, html};
use whobroke_farm::Role;
use whobroke_store::{Builds, StoredWorker};
use whobroke_triage::safe;
use whobroke_worker::Info;

use super::frame::Refresh;
use super::mark::{Mark, RUNNING, mark};
use super::parts::{build_link, empty, table};
use super::{Reply, Visit, Visiting, to};
use crate::problem::{Given, Problem};

const AWAY: Mark = mark("bad", "✕", "Not connected");
const IDLE: Mark = mark("good", "✓", "Idle");

fn state(worker: &StoredWorker, is_building: bool) -> Markup {
    html! {
        @if worker.server.is_none() { (AWAY) } @else if is_building { (RUNNING.saying("Building")) }
        @else if !worker.paused && !worker.draining { (IDLE) }
        @if worker.paused { " " (mark("warn", "‖", "Paused")) }
        @if worker.draining { " " (mark("warn", "↓", "Draining")) }
    }
}

fn info(worker: &StoredWorker) -> Info {
    serde_json::from_str(&worker.info).unwrap_or_default()
}

impl Visit {
    fn steering(&self, worker: &StoredWorker) -> Markup {
        let button =
            |action: &str, words| self.button(&format!("{}/{action}", to::worker(&worker.name)), words);
        html! {
            @if self.may(Role::Admin) && self.has_own_builds() {
                div.controls {
                    @if worker.paused || worker.draining { (button("resume", "Resume")) } @else { (button("pause", "Pause")) }
                    @if worker.server.is_some() && !worker.draining { (button("drain", "Drain")) }
                }
            }
        }
    }
}

pub async fn all(Extension(visit): Visiting) -> Reply {
    let (mut workers, mut building) = (visit.store().workers(None).await?, HashMap::<_, Vec<_>>::new());
    workers.retain(|worker| !visit.has_own_builds() || visit.setup.has_worker(&worker.name));
    workers.sort_by(|a, b| (a.server.is_some(), &a.name).cmp(&(b.server.is_some(), &b.name)));
    for build in visit.store().build_rows(Builds::Running, u32::MAX).await? {
        building.entry(build.worker.clone()).or_default().push(build);
    }
    let rows = html! {
        @for worker in &workers {
            @let builds = building.get(&worker.name).map_or(&[][..], Vec::as_slice);
            tr {
                td { a href=(to::worker(&worker.name)) { (worker.name) } }
                td.tight { (state(worker, !builds.is_empty())) }
                td { @for build in builds { div { (build_link(&build.builder, build.number)) } } }
                td.wide.muted { (whobroke_report::shorten(&safe(info(worker).host.unwrap_or_default().lines().next().unwrap_or_default()))) }
                td.tight { (visit.steering(worker)) }
            }
        }
    };
    let body = html! {
        div.title {
            h1 { "Workers" }
            @if visit.has_own_builds() && !visit.may(Role::Admin) { span.muted { (visit.lacking(Role::Admin, "pause one")) } }
        }
        @if workers.is_empty() { (empty("There are no workers", html! { "The watched Buildbot lists none. Check the server’s log." })) }
        @else {
            p.muted { (workers.iter().filter(|worker| worker.server.is_some()).count()) " of " (workers.len()) " are connected." }
            (table(&["Worker", "State", "Building", "Host", ""], rows))
        }
    };
    Ok(visit.page("Workers", Refresh::Slowly, body))
}

pub async fn one(Extension(visit): Visiting, name: Given<String>) -> Reply {
    let Path(name) = name?;
    let worker = visit.store().workers(Some(&name)).await?.pop();
    let worker = worker.ok_or_else(|| {
        Problem::not_found(format!("there is no worker “{name}”; look for it under Workers"))
    })?;
    let (builds, info) = (visit.store().build_rows(Builds::OnWorker(&worker.name), 50).await?, info(&worker));
    let facts = [("Host", info.host), ("Admin", info.admin), ("Version", info.version)];
    let body = html! {
        p.crumbs { a href="workers" { "Workers" } }
        div.title { h1 { (worker.name) " " (state(&worker, builds.iter().any(|build| build.result.is_none()))) } (visit.steering(&worker)) }
        dl {
            @for (label, text) in facts {
                @if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
                    dt { (label) } dd { @for line in text.trim().lines() { div { (safe(line)) } } }
                }
            }
        }
        @if builds.is_empty() { (empty("No builds yet", html! { "It takes builds of its builders while it is connected and not paused." })) }
        @else { (visit.build_table(&builds).await?) }
    };
    Ok(visit.page(&worker.name, Refresh::Slowly, body))
}
