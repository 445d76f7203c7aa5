//! The pages of a commit and of a pull request.

use std::collections::HashSet;

use axum::Extension;
use axum::extract::Path;
use maud::{Markup, html};
use whobroke_model::{Commit, CommitId};
use whobroke_store::{Builds, Change, Changes};

use super::account::pull_of;
use super::frame::Refresh;
use super::mark::QUEUED;
use super::parts::{ago, answer, hash};
use super::{Reply, Visit, Visiting};
use crate::problem::{Given, Problem};

impl Visit {
    fn byline(&self, change: &Change) -> Markup {
        let commit = &change.commit;
        html! {
            span { (hash(&commit.id)) } span { (commit.author) } span { (ago(commit.time)) }
            @match pull_of(&change.branch) {
                Some(number) => span { "Head of " a href={ "pulls/" (number) } { "#" (number) } },
                None => {
                    span { "On " (change.branch) }
                    @if let Some(number) = commit.pull() { span { "From " a href={ "pulls/" (number) } { "#" (number) } } }
                }
            }
            @if let Some(link) = self.setup.commit_link(&commit.id.0) { span { a href=(link) { "See the change" } } }
        }
    }

    /// For a commit that no branch was seen at: one inside a merge, or one that only `run` has built.
    async fn stray_commit(&self, start: &str) -> Reply {
        let missing = || {
            Problem::not_found(format!(
                "no commit {start} has been seen; if it has just landed, load this page again in a minute"
            ))
        };
        let id = CommitId::parse(start).ok_or_else(missing)?;
        let account = self.blames_alone(&id).await?;
        let builds = self.store().build_rows(Builds::OfCommit(&id), 200).await?;
        let culprit = account.culprit();
        let title = culprit.map_or_else(|| format!("Commit {}", id.short()), |commit| commit.subject.clone());
        let body = html! {
            h1 { (title) }
            p.facts { span.hash { (id) } @if let Some(link) = self.setup.commit_link(&id.0) { span { a href=(link) { "See the change" } } } }
            @if culprit.is_none() {
                (answer(QUEUED, "No failure is traced to it", html! {
                    "No branch was seen at this commit. If it has just landed, load this page again in a minute."
                }))
            } @else { (account.render(None)) }
            @if !builds.is_empty() { (self.build_table(&builds).await?) }
        };
        Ok(self.page(&title, Refresh::Slowly, body))
    }

    /// The accounts of the changes, under headings if there are several.
    async fn accounts(&self, title: &str, head: Markup, changes: &[Change]) -> Reply {
        let (mut parts, mut is_under_way) = (Vec::new(), false);
        for change in changes {
            let account = self.account_of(change).await?;
            is_under_way |= account.is_under_way();
            parts.push(html! {
                @if changes.len() > 1 {
                    h2 { @if pull_of(&change.branch).is_some() { "Before the merge" } @else { "On " (change.branch) } }
                }
                p.facts { (self.byline(change)) }
                (account.render(Some(change.id)))
            });
        }
        let body = html! { p.crumbs { "Did I break anything?" } (head) @for part in parts { (part) } };
        Ok(self.page(title, if is_under_way { Refresh::Often } else { Refresh::Slowly }, body))
    }
}

pub async fn page(Extension(visit): Visiting, start: Given<String>) -> Reply {
    let start = start?.0.to_ascii_lowercase();
    if start.len() < 4 || !start.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Problem::not_found("that is not a commit; give at least four digits of its hash"));
    }
    let mut changes = visit.store().changes(Changes::Of(&start), 5).await?;
    let Some(commit): Option<Commit> = changes.first().map(|change| change.commit.clone()) else {
        return visit.stray_commit(&start).await;
    };
    if changes.iter().any(|change| change.commit.id != commit.id) {
        return Ok(visit.redirect(&format!("find?q={start}")));
    }
    let mut branches = HashSet::new();
    changes.retain(|change| branches.insert(change.branch.clone()));
    visit.accounts(&commit.subject, html! { h1 { (commit.subject) } }, &changes).await
}

pub async fn pull(Extension(visit): Visiting, number: Given<u32>) -> Reply {
    let (Path(number), store) = (number?, visit.store());
    let mut changes = store.changes(Changes::Merging(number), 10).await?;
    for end in ["head", "merge"] {
        changes
            .extend(store.changes(Changes::Before(&format!("refs/pull/{number}/{end}"), i64::MAX), 1).await?);
    }
    let subject =
        changes.first().map(|change| change.commit.subject.trim_end_matches(&format!(" (#{number})")));
    let title = format!("#{number} {}", subject.ok_or_else(|| {
        Problem::not_found(format!(
            "pull request #{number} has not been built, and no commit is known to come from it; if it is merged, search for that commit’s hash"
        ))
    })?);
    let head = html! {
        h1 { @match visit.setup.pull_link(number) { Some(link) => a href=(link) { (title) }, None => (title) } }
    };
    visit.accounts(&title, head, &changes).await
}
