//! The builders, and one builder's builds.

use axum::Extension;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;
use whobroke_farm::{BuilderFacts, Role, in_url};
use whobroke_model::Outcome;
use whobroke_store::Builds;
use whobroke_triage::safe;

use super::frame::Refresh;
use super::parts::{ago, count, empty, failed_builds, table};
use super::{Reply, Visit, Visiting, to};
use crate::problem::{Asked, Given};

const BUILDS: u32 = 50;

fn about(facts: &BuilderFacts) -> Markup {
    html! {
        (safe(facts.description.unwrap_or_default()))
        @for tag in facts.tags { " " a.tag href={ "grid?builders=" (in_url(tag)) } { (tag) } }
        @if !facts.is_configured { " " span.tag { "no longer in use" } }
    }
}

pub async fn all(Extension(visit): Visiting) -> Reply {
    let standings = visit.standings().await?;
    let kinds = visit.kinds(&failed_builds(&standings)).await?;
    let of = |name: &str| standings.iter().filter(|it| it.builder == name).collect::<Vec<_>>();
    let mut builders: Vec<_> = visit.setup.builders().map(|facts| (of(facts.name), facts)).collect();
    builders.sort_by_key(|(own, facts)| {
        (!facts.is_configured, own.iter().all(|it| it.result.is_some_and(Outcome::passed)), facts.name)
    });
    let has_branches = standings.iter().any(|it| it.branch != standings[0].branch);
    let rows = html! {
        @for (own, facts) in &builders {
            tr {
                td { a href=(to::builder(facts.name)) { (facts.name) } }
                td.tight {
                    @for standing in own { div {
                        (kinds.mark(standing)) " "
                        @if let Some((_, number)) = standing.build { a href=(to::build(facts.name, number)) { "#" (number) } " " }
                        span.muted { @if has_branches { "on " (standing.branch) ", " } (ago(standing.started)) }
                    } }
                    @if own.is_empty() && facts.is_configured { span.muted { "None has finished" } }
                }
                td.wide { (about(facts)) }
            }
        }
    };
    let body = html! {
        h1 { "Builders" }
        @if builders.is_empty() { (empty("There are no builders", html! { "Check the server’s log, and any " code { "--builder" } " that it was given." })) }
        @else { (table(&["Builder", "Latest build", "About"], rows)) }
    };
    Ok(visit.page("Builders", Refresh::Slowly, body))
}

impl Visit {
    fn force_form(&self, name: &str) -> Markup {
        let fields = html! {
            label { "Branch" input type="text" name="branch" placeholder="The main one"; }
            label { "Commit" input type="text" name="commit" placeholder="The branch’s head"; }
            label { "Worker" input type="text" name="worker" placeholder="Any"; }
            label { "Remove first" select name="clean" {
                option value="nothing" { "Nothing" } option value="objects" { "Untracked files" } option value="everything" { "Everything" }
            } }
            label { "Reason" input type="text" name="reason" maxlength="250"; }
            button { "Force the build" }
        };
        html! {
            details {
                summary { "Force a build" }
                @if self.may(Role::Developer) { div.fields { (self.form(&format!("{}/force", to::builder(name)), fields)) } }
                @else { p { (self.lacking(Role::Developer, "force one")) } }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Older {
    /// The highest number to show.
    to: Option<u32>,
}

pub async fn one(Extension(visit): Visiting, key: Given<String>, older: Asked<Older>) -> Reply {
    let (name, Query(older), store) = (visit.builder(&key?.0)?, older?, visit.store());
    let facts = visit.setup.builders().find(|facts| facts.name == name);
    let builds = store.build_rows(Builds::UpTo(name, older.to.unwrap_or(u32::MAX)), BUILDS).await?;
    let open = store.open_requests(Some(name), 0, 100).await?.len();
    let badge = format!("badges/{}.svg", in_url(name));
    let body = html! {
        div.title { h1 { (name) } a href=(badge) title="A badge for a README" { img src=(badge) alt="Status badge" height="20"; } }
        p.facts {
            @if let Some(facts) = &facts { span { (about(facts)) } }
            @if open > 0 {
                span { a href={ "queue?builder=" (in_url(name)) } { (count(open, "build")) @if open == 100 { " or more" } " queued or under way" } }
            }
            @if let Some(link) = visit.setup.buildbot_link(name, None) { span { a href=(link) { "See it in Buildbot" } } }
        }
        @if visit.has_own_builds() && facts.is_some_and(|facts| facts.is_configured) { (visit.force_form(name)) }
        @if builds.is_empty() {
            (empty("No builds yet", html! { "It builds when a commit touches its projects and one of its " a href="workers" { "workers" } " is free." }))
        } @else { (visit.build_table(&builds).await?) }
        @if let Some(last) = builds.last().filter(|last| builds.len() == BUILDS as usize && last.number > 1) {
            p.pager { a href={ (to::builder(name)) "?to=" (last.number - 1) } { "Older builds" } }
        }
    };
    Ok(visit.page(name, if open > 0 { Refresh::Often } else { Refresh::Slowly }, body))
}
