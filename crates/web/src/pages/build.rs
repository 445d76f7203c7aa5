//! One build: what failed and how to reproduce it, and then its steps.

use std::collections::HashSet;

use axum::Extension;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;
use whobroke_farm::{Brief, Role};
use whobroke_model::{Finding, Judgement, Outcome, Signature, Verdict};
use whobroke_report::shorten;
use whobroke_store::{BuildRow, Builds, Request, RequestState, StoredStep};

use super::frame::Refresh;
use super::mark::{self, INVESTIGATING, Mark};
use super::parts::{ago, count, duration, elapsed, hash, sentence};
use super::{Reply, Visit, Visiting, failure, timeline, to};
use crate::problem::{Asked, Given, Result};

/// So many failures are shown in full, and so many more by their headlines.
const IN_FULL: usize = 5;
const LISTED: usize = 200;

#[derive(Deserialize)]
pub struct Focus {
    /// The signature of the failure that is to come first.
    pub failure: Option<String>,
}

struct Shown {
    step: String,
    finding: Finding,
    verdict: Option<Verdict>,
    /// Otherwise this build stopped too early to show it, and an experiment did.
    is_in_log: bool,
}

struct Report<'a> {
    visit: &'a Visit,
    build: &'a BuildRow,
    steps: &'a [StoredStep],
    failures: &'a [Shown],
    /// The failures whose investigations have a picture.
    traced: HashSet<Signature>,
    is_judging: bool,
}

impl Report<'_> {
    fn reproduce(&self, shown: &Shown) -> Markup {
        let step = self.steps.iter().find(|stored| stored.step.name == shown.step);
        let command =
            shown.finding.reproduce.as_ref().or(step.and_then(|stored| stored.step.command.as_ref()));
        let culprit = shown.verdict.as_ref().and_then(|verdict| verdict.judgement.culprit());
        let commit = culprit.filter(|_| !shown.is_in_log).map_or(&self.build.commit, |culprit| &culprit.id);
        html! {
            @if let Some(command) = command {
                div.command {
                    span.label { "Reproduce" }
                    pre tabindex="0" { @if !commit.0.is_empty() { "git checkout " (commit.short()) "\n" } (command) }
                    button.quiet.copy type="button" hidden { "Copy" }
                }
            }
        }
    }

    async fn card(&self, shown: &Shown) -> Result<Markup> {
        let (Shown { step, finding, verdict, is_in_log }, BuildRow { builder, number, .. }) =
            (shown, self.build);
        let log = is_in_log.then(|| to::log(builder, *number, step));
        let origin = match verdict.as_ref().map(|verdict| &verdict.judgement) {
            Some(Judgement::AlreadyBroken { since }) => {
                self.visit.store().origin(builder, finding.signature.as_str(), since).await?
            }
            _ => None,
        };
        let culprit = verdict.as_ref().and_then(|verdict| verdict.judgement.culprit());
        let is_alike = |other: &&Shown| {
            culprit.is_some() && other.verdict.as_ref().and_then(|it| it.judgement.culprit()) == culprit
        };
        let tone = verdict.as_ref().map_or("bad", |verdict| Mark::of_judgement(&verdict.judgement).tone);
        Ok(html! {
            article class={ "card failure " (tone) } {
                h2 { span.tag { (finding.kind) } " " span.headline { (shorten(&finding.headline)) } }
                @match verdict {
                    Some(verdict) => (failure::verdict(verdict)),
                    None if self.is_judging => p.verdict { (INVESTIGATING) " The verdict is still to come." },
                    None => {}
                }
                @if let Some((_, first)) = origin.filter(|(_, first)| first.judgement.culprit().is_some()) { (failure::verdict(&first)) }
                (failure::excerpt(finding, log.as_deref()))
                (self.reproduce(shown))
                @if let Some(verdict) = verdict { p.muted { "Evidence: " (verdict.evidence) "." } }
                @if !is_in_log { p.muted { "This build stopped too early to show it; the lines are from one of its experiments." } }
                p.facts {
                    @if let Some(log) = &log {
                        span { a href={ (log) @if let Some(row) = failure::cause(finding) { "&line=" (row.line) } } { "Open the log here" } }
                    }
                    @if self.traced.contains(&finding.signature) {
                        span { a href=(to::investigation(builder, *number, finding.signature.as_str())) { "See the investigation" } }
                    }
                    (failure::facts(finding))
                    span { "Step " (step) @if let Some(part) = finding.step.as_ref().filter(|part| *part != step) { " › " (shorten(part)) } }
                }
                (failure::other_tests(finding))
                @if let Some(verdict) = verdict {
                    (self.visit.objection(&to::build(builder, *number), finding, verdict, self.failures.iter().filter(is_alike).count()))
                }
            }
        })
    }

    async fn render(&self) -> Result<Markup> {
        let rest = self.failures.get(IN_FULL..).unwrap_or_default();
        let BuildRow { builder, number, .. } = self.build;
        Ok(html! {
            @for shown in self.failures.iter().take(IN_FULL) { (self.card(shown).await?) }
            @if !rest.is_empty() {
                h2 { (count(rest.len(), "more failure")) }
                ul.plain {
                    @for Shown { finding, verdict, .. } in rest.iter().take(LISTED) {
                        li {
                            @if let Some(verdict) = verdict { (Mark::of_judgement(&verdict.judgement)) " " }
                            (failure::headline(finding, &to::failure(builder, *number, finding.signature.as_str())))
                        }
                    }
                    @if rest.len() > LISTED { li { a href={ "api/v1/" (to::build(builder, *number)) "/findings" } { "All of them, as JSON" } } }
                }
            }
        })
    }
}

impl Visit {
    /// The build's failures, the weightiest first.
    async fn failures(&self, build: &BuildRow, focus: Option<&str>) -> Result<Vec<Shown>> {
        let mut verdicts = std::collections::HashMap::new();
        let judged = self.store().verdicts(build.id).await?.unwrap_or_default();
        for (place, (step, finding, verdict)) in judged.into_iter().enumerate() {
            verdicts.insert(
                finding.signature.clone(),
                (place, Shown { step, finding, verdict: Some(verdict), is_in_log: false }),
            );
        }
        let (mut failures, mut seen) = (Vec::new(), HashSet::new());
        for (step, finding) in self.store().findings(build.id).await? {
            if seen.insert(finding.signature.clone()) {
                let verdict = verdicts.remove(&finding.signature).and_then(|(_, shown)| shown.verdict);
                failures.push(Shown { step, finding, verdict, is_in_log: true });
            }
        }
        let mut hidden: Vec<_> = verdicts.into_values().collect();
        hidden.sort_by_key(|(place, _)| *place);
        failures.extend(hidden.into_iter().map(|(_, shown)| shown));
        failures.sort_by_key(|shown| {
            (Some(shown.finding.signature.as_str()) != focus, mark::rank(shown.verdict.as_ref()))
        });
        Ok(failures)
    }

    pub(super) fn crumbs(&self, build: &BuildRow) -> Markup {
        html! {
            p.crumbs {
                a href=(to::builder(&build.builder)) { (build.builder) } " › "
                a href=(to::build(&build.builder, build.number)) { "Build " (build.number) }
            }
        }
    }

    fn controls(&self, build: &BuildRow, request: Option<&Request>) -> Markup {
        let Some(request) = request.filter(|_| self.has_own_builds()) else { return html! {} };
        let is_own = request.build == Some(build.id);
        let cancel = match request.state {
            RequestState::Building if is_own => Some("Cancel"),
            RequestState::Judging if is_own && build.result.is_some_and(Outcome::failed) => {
                Some("End the investigation")
            }
            _ => None,
        };
        let rebuild = build.result.is_some() && request.parent.is_none();
        html! {
            div.controls {
                @if self.may(Role::Developer) {
                    @if rebuild { (self.button(&format!("{}/rebuild", to::build(&build.builder, build.number)), "Rebuild")) }
                    @if let Some(words) = cancel { (self.button(&format!("queue/{}/cancel", request.id), words)) }
                } @else if rebuild || cancel.is_some() {
                    span.muted { (self.lacking(Role::Developer, if rebuild { "rebuild" } else { "cancel" })) }
                }
            }
        }
    }

    /// Why it was built.
    async fn occasion(&self, build: &BuildRow, request: Option<&Request>) -> Result<Markup> {
        let brief = request.map(Brief::of).transpose()?.unwrap_or_default();
        let served = match build.serves {
            Some(id) => self.store().build_rows(Builds::One(id), 1).await?.pop(),
            None => None,
        };
        Ok(html! {
            @if let Some(served) = served {
                span {
                    "An experiment for " a href={ (to::build(&served.builder, served.number)) "/investigation" } { "build " (served.number) }
                    @if let Some(purpose) = brief.reason { " (" (purpose) ")" }
                }
            } @else if let Some(request) = request {
                @match request.pull {
                    Some(number) => span { "Pull request " a href={ "pulls/" (number) } { "#" (number) } },
                    None => span { "Branch " (request.branch) },
                }
                @if let Some(by) = brief.by { span { "Asked for by " (by) @if let Some(reason) = brief.reason { ": “" (reason) "”" } } }
                @else if ["nightly", "retry"].contains(&request.scheduler.as_str()) { span { "A " (request.scheduler) " build" } }
            }
        })
    }
}

pub async fn page(Extension(visit): Visiting, path: Given<(String, u32)>, focus: Asked<Focus>) -> Reply {
    let (Query(focus), build, store) = (focus?, visit.build(path?.0).await?, visit.store());
    let (request, steps) = (store.request_of(build.id).await?, store.steps(build.id).await?);
    let failures = visit.failures(&build, focus.failure.as_deref()).await?;
    let is_judging = build.serves.is_none()
        && request
            .as_ref()
            .is_some_and(|it| matches!(it.state, RequestState::Building | RequestState::Judging));
    let traced = store.traces(build.id).await?.into_iter().map(|trace| trace.signature).collect();
    let report =
        Report { visit: &visit, build: &build, steps: &steps, failures: &failures, traced, is_judging };
    let subject = build.subject.clone().or_else(|| Some(Brief::of(request.as_ref()?).ok()?.commit.subject));
    let (mark, title) = (Mark::of_result(build.result), format!("{} #{}", build.builder, build.number));
    let note = match build.result {
        Some(Outcome::Retry) => Some("its worker or server was lost, so the commit went back to the queue"),
        Some(result) if result.failed() && failures.is_empty() => {
            Some("no error was found in its logs; open the log of the step that failed")
        }
        _ => None,
    };
    let body = html! {
        div.title {
            h1 { a href=(to::builder(&build.builder)) { (build.builder) } " #" (build.number) " " (mark) }
            (visit.controls(&build, request.as_ref()))
        }
        p.facts { span { (hash(&build.commit)) " " (subject.unwrap_or_default()) } span { (ago(build.started)) } }
        @if let Some(note) = note { p.notice { (sentence(note)) } }
        (report.render().await?)
        h2 { "Steps" }
        p.facts {
            (visit.occasion(&build, request.as_ref()).await?)
            span { "On " a href=(to::worker(&build.worker)) { (build.worker) } }
            @if let Some(seconds) = elapsed(&build).filter(|seconds| *seconds >= 2.0) { span { (duration(seconds)) } }
            @if let Some(link) = visit.setup.buildbot_link(&build.builder, Some(build.number)) { span { a href=(link) { "See it in Buildbot" } } }
        }
        @if !steps.is_empty() { (timeline::table(&build, &steps)) }
        @else if build.result.is_some() { p.muted { "It ended before its first step." } }
        @else if visit.has_own_builds() { p.muted { "Its first step has not started." } }
        @else { p.muted { "Its steps are taken in when it has ended. Buildbot shows them live." } }
    };
    Ok(visit.page(
        &format!("{} {title}", mark.sign),
        Refresh::while_(build.result.is_none() || is_judging),
        body,
    ))
}
