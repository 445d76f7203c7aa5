//! Small pieces that many pages use.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use maud::{Markup, html};
use whobroke_model::{Breakage, Commit, CommitId, Judgement, Outcome};
use whobroke_report::counted;
use whobroke_store::{BuildId, BuildRow, Progress, now};
use whobroke_triage::safe;

use super::mark::{FLAKY, Mark};
use super::{Visit, to};
use crate::problem::Result;

/// The end of the year 9999, after which there is no RFC 3339.
const LAST_SECOND: i64 = 253_402_300_799;
pub const DAY: i64 = 24 * 3600;

pub fn count(number: usize, noun: &str) -> String {
    counted(number as u64, noun)
}

/// One of our messages, with a capital and a full stop.
pub fn sentence(message: &str) -> String {
    let (first, rest) = message.trim_end_matches('.').split_at_checked(1).unwrap_or(("", message));
    format!("{}{rest}.", first.to_uppercase())
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds <= 0.0 => "< 1 s".to_owned(),
        _ if seconds < 1.0 => format!("{seconds:.2} s"),
        0..10 if seconds.fract() > 0.0 => format!("{seconds:.1} s"),
        whole @ ..60 => format!("{whole} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

pub fn timestamp(time: i64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(time.clamp(0, LAST_SECOND) as u64))
        .to_string()
}

pub fn ago(time: i64) -> Markup {
    let words = match now().saturating_sub(time) {
        ..60 => "just now".to_owned(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds if seconds < 2 * DAY => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / DAY),
    };
    let exact = timestamp(time);
    html! { time datetime=(exact) title=(exact) { (words) } }
}

pub fn hash(id: &CommitId) -> Markup {
    html! { @if !id.0.is_empty() { a.hash href=(to::commit(id)) { (id.short()) } } }
}

/// Its hash, subject and author.
pub fn named(commit: &Commit) -> Markup {
    html! { (hash(&commit.id)) " “" (commit.subject) "” (" (commit.author) ")" }
}

/// A link to an address that a build or a worker gave, if it is one of the web.
pub fn outside(address: &str, label: &str) -> Markup {
    let url = url::Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    html! {
        @match url {
            Some(url) => a href=(url) rel="nofollow noreferrer" { (safe(label)) },
            None => (safe(label)),
        }
    }
}

pub fn build_link(builder: &str, number: u32) -> Markup {
    html! { a href=(to::build(builder, number)) { (builder) " #" (number) } }
}

/// A page's answer, in a sentence and a line beneath.
pub fn answer(mark: Mark, words: &str, detail: Markup) -> Markup {
    html! {
        section class={ "answer " (mark.tone) } {
            span.sign aria-hidden="true" { (mark.sign) }
            div { h2 { (words) } p { (detail) } }
        }
    }
}

/// What to do about a list that has nothing.
pub fn empty(words: &str, advice: Markup) -> Markup {
    html! { section.empty { h2 { (words) } p { (advice) } } }
}

/// On a phone its rows wrap and its heads go, so each cell must speak for itself.
pub fn table(heads: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll { table.list { thead { tr { @for head in heads { th scope="col" { (head) } } } } tbody { (rows) } } }
    }
}

/// A bar from `start` for `length`, both as parts of the whole width.
pub fn bar(tone: &str, start: f64, length: f64) -> Markup {
    let width = (length * 100.0).clamp(0.6, 100.0);
    let x = (start * 100.0).clamp(0.0, 100.0 - width);
    html! {
        svg class={ "bar " (tone) } aria-hidden="true" {
            rect x=(format!("{x:.2}%")) width=(format!("{width:.2}%")) height="100%" rx="2" {}
        }
    }
}

/// The kinds of verdict that builds have, and the flaky ones that left out steps.
pub struct Kinds(HashMap<BuildId, Vec<String>>, Vec<BuildId>);

impl Kinds {
    pub fn of(&self, build: BuildId) -> &[String] {
        self.0.get(&build).map_or(&[], Vec::as_slice)
    }

    /// Whether it shows that nothing is broken: it passed, or ran all its steps and failed only by flakes.
    pub fn is_clear(&self, progress: &Progress) -> bool {
        let is_whole = progress.build.is_some_and(|(id, _)| !self.1.contains(&id));
        progress.result.is_some_and(Outcome::passed) || (is_whole && self.mark(progress) == FLAKY)
    }

    pub fn mark(&self, progress: &Progress) -> Mark {
        Mark::of_progress(progress, progress.build.map_or(&[], |(id, _)| self.of(id)))
    }
}

/// Whether an open breakage still shows on one of these builders. Its branch or builder may be gone, or
/// reset to before it. One that only fails at times may well have passed last.
pub fn still_shows(breakage: &Breakage, is_on: impl Fn(&str) -> bool, standings: &[Progress]) -> bool {
    let is_flaky = matches!(breakage.failure.verdict.judgement, Judgement::Introduced { rate: Some(_), .. });
    let mut own = standings.iter().filter(|it| is_on(&it.builder));
    own.any(|it| !it.result.is_some_and(Outcome::passed) || (is_flaky && it.branch == breakage.branch))
}

pub fn failed_builds<'a>(all: impl IntoIterator<Item = &'a Progress>) -> Vec<BuildId> {
    all.into_iter()
        .filter(|it| it.result.is_some_and(Outcome::failed))
        .filter_map(|it| Some(it.build?.0))
        .collect()
}

impl Visit {
    pub(super) async fn kinds(&self, builds: &[BuildId]) -> Result<Kinds> {
        let mut kinds = HashMap::<_, Vec<_>>::new();
        for (build, kind) in self.store().verdict_kinds(builds).await? {
            kinds.entry(build).or_default().push(kind);
        }
        let flaky: Vec<BuildId> =
            kinds.iter().filter(|(_, kinds)| **kinds == ["flaky"]).map(|(build, _)| *build).collect();
        Ok(Kinds(kinds, self.store().cut_short(&flaky).await?))
    }

    /// The latest result of each builder that is in use, on each of its branches, by name.
    pub(super) async fn standings(&self) -> Result<Vec<Progress>> {
        let mut standings = self.store().standings().await?;
        standings.retain(|it| self.setup.builds(&it.builder, &it.branch));
        if !self.has_own_builds() {
            // Buildbot does not say when a branch is gone.
            let newest = standings.iter().map(|it| it.started).max().unwrap_or_default();
            let is_fresh = |it: &&Progress| it.started > newest - 14 * DAY;
            let alive: std::collections::HashSet<String> =
                standings.iter().filter(is_fresh).map(|it| it.branch.clone()).collect();
            standings.retain(|it| alive.contains(&it.branch));
        }
        standings.sort_by(|a, b| (&a.builder, &a.branch).cmp(&(&b.builder, &b.branch)));
        Ok(standings)
    }

    pub(super) async fn build_table(&self, builds: &[BuildRow]) -> Result<Markup> {
        let kinds = self.kinds(&builds.iter().map(|build| build.id).collect::<Vec<_>>()).await?;
        let rows = html! {
            @for build in builds {
                tr {
                    td.tight { (build_link(&build.builder, build.number)) }
                    td.tight {
                        (Mark::of_build(build.result, kinds.of(build.id)))
                        @if build.serves.is_some() { " " span.tag { "experiment" } }
                    }
                    td.wide { (hash(&build.commit)) " " (build.subject.as_deref().unwrap_or_default()) }
                    td.tight { a href=(to::worker(&build.worker)) { (build.worker) } }
                    td.tight { (ago(build.started)) }
                    td.tight { @if let Some(seconds) = elapsed(build) { (duration(seconds)) } }
                }
            }
        };
        Ok(table(&["Build", "Result", "Commit", "Worker", "Started", "Time"], rows))
    }
}

pub fn elapsed(build: &BuildRow) -> Option<f64> {
    build.finished.or(build.result.is_none().then(now)).map(|end| (end - build.started) as f64)
}
