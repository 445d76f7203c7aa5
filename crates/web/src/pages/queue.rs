//! The requests that are not finished.

use axum::Extension;
use axum::extract::Query;
use maud::html;
use serde::Deserialize;
use whobroke_farm::{Brief, Role, in_url};
use whobroke_store::RequestState;

use super::frame::Refresh;
use super::mark::Mark;
use super::parts::{ago, build_link, empty, hash, table};
use super::{Reply, Visiting, to};
use crate::problem::Asked;

const REQUESTS: u32 = 100;

#[derive(Deserialize)]
pub struct Part {
    builder: Option<String>,
    after: Option<i64>,
}

pub async fn page(Extension(visit): Visiting, part: Asked<Part>) -> Reply {
    let (Query(part), store) = (part?, visit.store());
    let builder = part.builder.map(|key| visit.builder(&key)).transpose()?;
    let requests = store.open_requests(builder, part.after.unwrap_or(0), REQUESTS).await?;
    let lengths = store.queue_lengths().await?;
    let length = |state: RequestState| {
        lengths.iter().find(|(name, _)| name == state.as_str()).map(|(_, length)| (state, length))
    };
    let may_cancel = visit.has_own_builds() && visit.may(Role::Developer);
    let rows = html! {
        @for request in &requests {
            @let brief = Brief::of(request)?;
            tr {
                td {
                    @match request.number.filter(|_| request.state != RequestState::Queued) {
                        Some(number) => (build_link(&request.builder, number)),
                        None => a href=(to::builder(&request.builder)) { (request.builder) },
                    }
                }
                td.tight { (Mark::of_state(request.state)) }
                td.wide { (hash(&request.commit)) " " (brief.commit.subject) }
                td.tight {
                    @match request.pull { Some(number) => a href={ "pulls/" (number) } { "#" (number) }, None => (request.branch) }
                    @if !["commit", "pull", "buildbot"].contains(&request.scheduler.as_str()) {
                        " " span.tag { (request.scheduler) @if let Some(by) = brief.by { " by " (by) } }
                    }
                }
                td.tight { (ago(request.created)) }
                td.tight { @if may_cancel { (visit.button(&format!("queue/{}/cancel", request.id), "Cancel")) } }
            }
        }
    };
    let body = html! {
        div.title {
            h1 { "Queue" @if let Some(builder) = builder { " of " (builder) } }
            @if visit.has_own_builds() && !may_cancel && !requests.is_empty() { span.muted { (visit.lacking(Role::Developer, "cancel")) } }
        }
        @if requests.is_empty() {
            (empty("Nothing is waiting", html! {
                "The next commit starts new builds."
                @if visit.has_own_builds() { " To start one now, force it on its " a href="builders" { "builder’s page" } "." }
            }))
        } @else {
            @if builder.is_none() {
                p.legend { @for (state, length) in RequestState::ALL.into_iter().filter_map(length) { span { (Mark::of_state(state)) " " (length) } " " } }
            }
            (table(&["Builder", "State", "Commit", "For", "Asked", ""], rows))
        }
        @if let Some(last) = requests.last().filter(|_| requests.len() == REQUESTS as usize) {
            p.pager { a href={ "queue?after=" (last.id) @if let Some(builder) = builder { "&builder=" (in_url(builder)) } } { "Later requests" } }
        }
    };
    Ok(visit.page("Queue", if requests.is_empty() { Refresh::Slowly } else { Refresh::Often }, body))
}
