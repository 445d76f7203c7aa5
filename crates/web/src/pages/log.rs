//! A screenful of one step's log: at its cause, at a line, at its live end, or what a search finds.

use std::collections::HashSet;

use anstyle::Style;
use axum::Extension;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;
use whobroke_farm::in_url;
use whobroke_model::Outcome;
use whobroke_report::shorten;
use whobroke_store::StoredStep;

use super::frame::Refresh;
use super::lines::{self, Line};
use super::mark::Mark;
use super::parts::{count, empty};
use super::{Reply, Visiting, failure, to};
use crate::problem::{Asked, Given, Problem};

const WINDOW: u64 = 500;
/// How many lines stand before the one that the page opens at.
const BEFORE: u64 = 150;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    step: Option<String>,
    /// The line to open at; a form may send it empty.
    line: String,
    /// The first line to show, or to search.
    from: Option<u64>,
    q: String,
}

/// The step that someone who opens a build's log most likely wants.
fn likeliest(steps: &[StoredStep]) -> Option<&StoredStep> {
    let is_wanted = |stored: &&StoredStep| !stored.is_finished || stored.step.result.failed();
    steps.iter().find(is_wanted).or(steps.iter().rfind(|stored| stored.step.result != Outcome::Skipped))
}

fn rows(log: &str, lines: &[Line], focus: Option<u64>, quoted: &HashSet<u64>) -> Markup {
    let (mut style, mut next) = (Style::new(), 0);
    html! {
        @for line in lines {
            @let is_focus = Some(line.number) == focus;
            @let _ = (std::mem::replace(&mut next, line.number + 1) != line.number).then(|| style = Style::new());
            div.line.quoted[quoted.contains(&line.number)].cause[is_focus] id={ "L" (line.number) } tabindex=[is_focus.then_some(-1)] autofocus[is_focus] {
                a href={ (log) "&line=" (line.number) } tabindex="-1" { (line.number) }
                span { (line.render(&mut style)) }
            }
        }
    }
}

pub async fn page(Extension(visit): Visiting, path: Given<(String, u32)>, place: Asked<Place>) -> Reply {
    let (Query(place), build, store) = (place?, visit.build(path?.0).await?, visit.store());
    let steps = store.steps(build.id).await?;
    let stored = match &place.step {
        Some(name) => steps
            .iter()
            .find(|stored| stored.step.name == *name)
            .ok_or("the build has no such step; its page lists them"),
        None => likeliest(&steps).ok_or("the build has no log yet; its page says how far it has got"),
    };
    let stored = stored.map_err(Problem::not_found)?;
    let line = Some(place.line.trim()).filter(|line| !line.is_empty()).map(str::parse::<u64>).transpose();
    let line = line.map_err(|_| Problem::invalid("give the line as a number"))?;
    let (name, total) = (&stored.step.name, store.log_lines(stored.id).await?);
    let (log, is_live) =
        (to::log(&build.builder, build.number, name), !stored.is_finished && build.result.is_none());
    let findings = store.first_findings(stored.id, 20).await?;
    let cause = findings.first().and_then(|finding| Some((finding, failure::cause(finding)?.line)));
    let quoted = findings.iter().flat_map(|finding| &finding.excerpt).map(|row| row.line).collect();
    let last_page = total.saturating_sub(WINDOW) + 1;

    let content = if total == 0 && !is_live {
        empty(
            "This log is empty",
            html! { "The step printed nothing, or its log is no longer kept. The build’s page has its findings." },
        )
    } else if !place.q.is_empty() && line.is_none() {
        let first = place.from.unwrap_or(1).clamp(1, total + 1);
        let (hits, next) = lines::search(store, stored.id, first, &place.q).await?;
        html! {
            p role="status" {
                (count(hits.len(), "line")) " with “" (place.q) "”"
                @if first > 1 || next.is_some() { " in lines " (first) " to " (next.map_or(total, |next| next - 1)) } ". "
                @if hits.is_empty() && next.is_none() { "Try fewer words, or another step." } @else if !hits.is_empty() { "A line’s number opens the log there." }
            }
            @if !hits.is_empty() { div.log.hits { (rows(&log, &hits, None, &quoted)) } }
            @if let Some(next) = next { p.pager { a href={ (log) "&q=" (in_url(&place.q)) "&from=" (next) } { "Search on from line " (next) } } }
        }
    } else {
        let is_failed = stored.step.result.failed();
        let focus = match (line, place.from) {
            (None, Some(_)) => None,
            (None, None) => cause.map(|(_, line)| line).or((is_live || is_failed).then_some(total)),
            (line, _) => line,
        };
        let focus = focus.map(|line| line.clamp(1, total.max(1)));
        let first =
            focus.map_or(place.from.unwrap_or(1), |line| line.saturating_sub(BEFORE)).clamp(1, total.max(1));
        let mut lines = lines::read(store, stored.id, first, WINDOW).await?;
        if let Some(focus) = focus.filter(|focus| lines.last().is_some_and(|last| last.number < *focus)) {
            lines = lines::read(store, stored.id, focus, WINDOW).await?;
        }
        let (first, last) =
            (lines.first().map_or(1, |line| line.number), lines.last().map_or(0, |line| line.number));
        let is_tailing = is_live && line.is_none() && place.from.is_none();
        html! {
            @if first > 1 { p.pager { a href={ (log) "&line=" (first - 1) } { "↑ Earlier lines" } a href={ (log) "&from=1" } { "Start" } } }
            div #log .log data-live=[is_live.then_some(&log)] data-tail[is_live && last >= total] data-follow[is_tailing] {
                (rows(&log, &lines, focus.filter(|_| !is_tailing), &quoted))
            }
            p #after .pager {
                @if last < total { a href={ (log) "&from=" (last + 1) } { "↓ Later lines" } a href={ (log) "&from=" (last_page) } { "End" } }
                @else if is_live { span role="status" { (Mark::of_result(None)) " New lines show as they come." } }
                @else { span { (Mark::of_result(if stored.is_finished { Some(stored.step.result) } else { build.result })) " The log ends here." } }
            }
        }
    };
    let body = html! {
        (visit.crumbs(&build))
        h1 { "Log of " (name) }
        nav.chips aria-label="Steps" {
            @for other in steps.iter().filter(|other| other.step.result != Outcome::Skipped) {
                a href=(to::log(&build.builder, build.number, &other.step.name)) aria-current=[(other.id == stored.id).then_some("page")] {
                    (Mark::of_result(if other.is_finished { Some(other.step.result) } else { build.result }).icon()) " " (other.step.name)
                } " "
            }
        }
        div.toolbar {
            form action={ (to::build(&build.builder, build.number)) "/log" } {
                input type="hidden" name="step" value=(name);
                input type="search" name="q" value=(place.q) aria-label="Search this log" placeholder="Search this log";
                input.short type="text" inputmode="numeric" name="line" aria-label="Go to line" placeholder="Line";
                button.quiet { "Go" }
            }
            @if let Some((finding, line)) = cause { a href={ (log) "&line=" (line) } title=(shorten(&finding.headline)) { "Cause" } }
            a href=(to::build(&build.builder, build.number)) { "Build " (build.number) }
            a href={ "api/v1/" (log) } { "Raw" }
            @if !is_live { span.muted { (whobroke_report::counted(total, "line")) } }
        }
        (content)
    };
    Ok(visit.page(&format!("Log of {name} · {} #{}", build.builder, build.number), Refresh::Never, body))
}
