//! The search box, which also takes the links of Buildbot and of forges.

use axum::Extension;
use axum::extract::Query;
use maud::html;
use serde::Deserialize;
use whobroke_store::Changes;

use super::frame::Refresh;
use super::parts::{empty, named};
use super::{Reply, Visit, Visiting, to};
use crate::problem::{Asked, Problem, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    q: String,
}

impl Visit {
    /// Our page for one of Buildbot's, whose address has `route` after its `#`.
    fn for_buildbot(&self, route: &str) -> Result<String> {
        let parts: Vec<&str> =
            route.split('?').next().unwrap_or_default().split('/').filter(|part| !part.is_empty()).collect();
        let builder = |key: &str| {
            let by_id =
                self.setup.builders().find(|facts| key.parse() == Ok(facts.id)).map(|facts| facts.name);
            by_id.map_or_else(|| self.builder(key), Ok)
        };
        Ok(match parts[..] {
            ["builders", key, "builds", number, ref rest @ ..] => {
                let number = number.trim_end_matches(|c: char| !c.is_ascii_digit()).parse();
                let build = to::build(
                    builder(key)?,
                    number.map_err(|_| Problem::not_found("the link names no build"))?,
                );
                if rest.contains(&"logs") { build + "/log" } else { build }
            }
            ["builders", key, ..] => to::builder(builder(key)?),
            ["builders"] => "builders".to_owned(),
            ["workers", ..] => "workers".to_owned(),
            ["grid" | "tgrid" | "console" | "waterfall" | "changes", ..] => "grid".to_owned(),
            ["pendingbuildrequests" | "buildrequests", ..] => "queue".to_owned(),
            _ => String::new(),
        })
    }

    /// The page that the text can only mean.
    fn address_for(&self, text: &str) -> Result<Option<String>> {
        let after = |marks: &[&str]| {
            marks.iter().find_map(|mark| text.split_once(mark)?.1.split(['/', '#', '?']).next())
        };
        let pull = text.strip_prefix('#').or_else(|| after(&["/pull/", "/pulls/"]));
        let commit = after(&["/commit/", "/commits/"])
            .filter(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
        Ok(match text.split_once('#') {
            Some((_, route)) if route.starts_with('/') || route.starts_with("builders") => {
                Some(self.for_buildbot(route)?)
            }
            _ => commit
                .map(|hash| format!("commits/{hash}"))
                .or(pull.and_then(|it| it.parse::<u32>().ok()).map(|it| format!("pulls/{it}"))),
        })
    }
}

pub async fn page(Extension(visit): Visiting, wanted: Asked<Wanted>) -> Reply {
    let (Query(wanted), store) = (wanted?, visit.store());
    let text = wanted.q.trim();
    if let Some(address) = visit.address_for(text)? {
        return Ok(visit.redirect(&address));
    }
    let is_hash = text.len() >= 4 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut commits =
        if is_hash { store.changes(Changes::Of(&text.to_ascii_lowercase()), 20).await? } else { Vec::new() };
    commits.sort_by(|a, b| a.commit.id.cmp(&b.commit.id));
    commits.dedup_by(|a, b| a.commit.id == b.commit.id);
    let mut builders: Vec<&str> = visit
        .setup
        .builders()
        .map(|it| it.name)
        .filter(|name| !text.is_empty() && name.contains(text))
        .collect();
    builders.sort_unstable();
    let pull = text.parse::<u32>().ok();
    match &commits[..] {
        _ if builders.contains(&text) => return Ok(visit.redirect(&to::builder(text))),
        [only] if pull.is_none() || text.len() > 6 => return Ok(visit.redirect(&to::commit(&only.commit.id))),
        [] if is_hash && text.len() >= 40 => return Ok(visit.redirect(&format!("commits/{text}"))),
        _ if store.has_test(text).await? => return Ok(visit.redirect(&to::test(text))),
        _ => {}
    }
    let tests = if text.is_empty() { None } else { visit.tests_like(text).await? };
    let body = html! {
        h1 { "Find “" (text) "”" }
        @if let Some(number) = pull { p { a href={ "pulls/" (number) } { "Pull request #" (number) } } }
        @if !commits.is_empty() { h2 { "Commits" } ul.plain { @for change in &commits { li { (named(&change.commit)) } } } }
        @if !builders.is_empty() { h2 { "Builders" } ul.plain { @for name in &builders { li { a href=(to::builder(name)) { (name) } } } } }
        @if let Some(tests) = &tests { h2 { "Tests" } (tests) }
        @if pull.is_none() && commits.is_empty() && builders.is_empty() && tests.is_none() {
            (empty("Nothing was found", html! {
                "Give a commit’s hash, a pull request as #123, a link to either or to a Buildbot build, or a part of the name of a builder or a test."
            }))
        }
    };
    Ok(visit.page("Find", Refresh::Never, body))
}
