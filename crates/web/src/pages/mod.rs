//! The pages. They are whole without script, and `maud` escapes all that is put into them.
//!
//! Every link is relative to the `<base>` that `frame` sets, so the pages work under any path of a proxy.

mod account;
mod actions;
mod badge;
mod build;
mod builders;
mod commit;
mod failure;
mod find;
mod frame;
mod grid;
mod investigation;
mod lines;
mod log;
mod mark;
mod now;
mod parts;
mod queue;
mod sign_in;
mod tests;
mod timeline;
mod to;
mod workers;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::{ACCEPT, LOCATION};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use whobroke_farm::{Farm, Role, Setup};
use whobroke_store::{BuildRow, Builds, Store};

use crate::Shared;
use crate::access::{Peer, credentials};
use crate::problem::{Problem, Result};
use crate::session::Visitor;

type Reply = Result<Response>;
type Visiting = Extension<Visit>;

/// One request for a page.
#[derive(Clone)]
struct Visit {
    farm: Arc<Farm>,
    setup: Arc<Setup>,
    visitor: Option<Visitor>,
    /// The way from the page up to the root, and from there to the page with its query.
    base: String,
    here: String,
}

impl Visit {
    fn store(&self) -> &Store {
        &self.farm.reader
    }

    fn may(&self, role: Role) -> bool {
        self.visitor.as_ref().is_some_and(|visitor| visitor.role >= role)
    }

    /// Whether builds and workers can be steered from here, and not only at a watched Buildbot.
    fn has_own_builds(&self) -> bool {
        self.setup.watched_url().is_none()
    }

    fn redirect(&self, to: &str) -> Response {
        (StatusCode::SEE_OTHER, [(LOCATION, format!("{}{to}", self.base))]).into_response()
    }

    fn builder(&self, key: &str) -> Result<&str> {
        let name = self.setup.find_builder(key).map(|(name, _)| name);
        name.ok_or_else(|| {
            Problem::not_found(format!("there is no builder “{key}”; look for it under Builders"))
        })
    }

    async fn build(&self, (builder, number): (String, u32)) -> Result<BuildRow> {
        let builder = self.builder(&builder)?;
        let found = self.store().build_rows(Builds::UpTo(builder, number), 1).await?.pop();
        found.filter(|build| build.number == number).ok_or_else(|| {
            let message = format!(
                "“{builder}” has no build {number}; it may not have started yet, or be too old to be kept"
            );
            Problem::not_found(message)
        })
    }
}

pub(crate) fn routes(farm: Arc<Farm>) -> Router<Arc<Farm>> {
    let of_build = |rest: &str| format!("/builders/{{builder}}/builds/{{number}}{rest}");
    Router::new()
        .route("/", get(now::page))
        .route("/commits/{hash}", get(commit::page))
        .route("/pulls/{number}", get(commit::pull))
        .route("/builders", get(builders::all))
        .route("/builders/{builder}", get(builders::one))
        .route("/builders/{builder}/force", post(actions::force))
        .route(&of_build(""), get(build::page))
        .route(&of_build("/log"), get(log::page))
        .route(&of_build("/investigation"), get(investigation::page))
        .route(&of_build("/rebuild"), post(actions::rebuild))
        .route(&of_build("/dispute"), post(actions::dispute))
        .route("/grid", get(grid::page))
        .route("/tests", get(tests::page))
        .route("/workers", get(workers::all))
        .route("/workers/{worker}", get(workers::one))
        .route("/workers/{worker}/{action}", post(actions::steer))
        .route("/queue", get(queue::page))
        .route("/queue/{request}/cancel", post(actions::cancel))
        .route("/find", get(find::page))
        .route("/badge.svg", get(badge::of_all))
        .route("/badges/{file}", get(badge::of_builder))
        .route_layer(middleware::from_fn(require_reader))
        .route("/login", get(sign_in::page).post(sign_in::with_token))
        .route("/login/forge", get(sign_in::leave_for_forge))
        .route("/login/callback", get(sign_in::back_from_forge))
        .route("/logout", post(sign_in::out))
        .fallback(nothing_here)
        .layer(DefaultBodyLimit::max(crate::MAX_BODY))
        .layer(middleware::from_fn_with_state(farm, receive))
        .route("/static/{file}", get(frame::asset))
}

/// Finds out who is visiting, and makes a page of any problem.
async fn receive(State(farm): Shared, mut request: Request, next: Next) -> Response {
    let uri = request.uri();
    let base = format!("./{}", "../".repeat(uri.path().matches('/').count().saturating_sub(1)));
    let here = uri.path_and_query().map_or("", |both| both.as_str()).trim_start_matches('/').to_owned();
    let mut visit = Visit { setup: farm.setup(), farm, visitor: None, base, here };
    match Visitor::of(&visit.farm, request.headers()).await {
        Ok(visitor) => visit.visitor = visitor,
        Err(problem) => return visit.problem(&problem),
    }
    if request.method() == Method::POST && visit.is_cross_site(request.headers()) {
        return visit.problem(&Problem::new(
            StatusCode::FORBIDDEN,
            "the form came from another site, so nothing was done",
        ));
    }
    request.extensions_mut().insert(visit.clone());
    let response = next.run(request).await;
    response.extensions().get().map(|problem| visit.problem(problem)).unwrap_or(response)
}

async fn require_reader(
    Extension(visit): Visiting,
    Extension(Peer(peer)): Extension<Peer>,
    request: Request,
    next: Next,
) -> Reply {
    if !visit.setup.is_public() && visit.visitor.is_none() {
        let Some(token) = credentials(request.headers(), "Bearer") else {
            let next = if request.method() == Method::POST { "" } else { &visit.here };
            return Ok(sign_in::form(&visit, next, StatusCode::UNAUTHORIZED, Some("This farm is private.")));
        };
        visit.farm.check_token(peer.ip(), token)?;
    }
    Ok(next.run(request).await)
}

/// A program gets JSON.
async fn nothing_here(headers: HeaderMap) -> Response {
    if headers.get(ACCEPT).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains("text/html")) {
        return Problem::not_found("there is no page at this address").into_response();
    }
    let mut response =
        Problem::not_found("there is nothing here; /api/v1/openapi.json describes the API").into_response();
    response.extensions_mut().clear();
    response
}
