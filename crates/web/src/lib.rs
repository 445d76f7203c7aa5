//! A server's HTTP side: the pages, our own API, Buildbot's read API, webhooks, and the door for our workers.

mod access;
mod api;
mod buildbot;
mod connect;
mod listen;
mod logs;
mod pages;
mod problem;
mod session;
mod webhook;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use whobroke_farm::Farm;

pub use listen::Web;
pub use session::new_secret;

use crate::problem::{Problem, Result};

const MAX_BODY: usize = 64 << 10;

type Shared = State<Arc<Farm>>;

fn router(farm: Arc<Farm>) -> Router {
    let guarded = api::routes()
        .route("/api/v2/{*path}", get(buildbot::answer))
        .route("/metrics", get(metrics))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .route_layer(middleware::from_fn_with_state(farm.clone(), access::guard));
    // These show nothing of the farm, or have proofs of their own.
    guarded
        .route("/healthz", get(health))
        .route("/api/v1/webhook", post(webhook::receive))
        .route(whobroke_worker::native::PATH, get(connect::upgrade))
        .merge(pages::routes(farm.clone()))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this address takes another method")
        })
        .layer(middleware::map_response(inert))
        .with_state(farm)
}

/// Logs and commit messages are in the replies, and no browser may take them for a page.
async fn inert(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert("x-content-type-options", HeaderValue::from_static("nosniff"));
    headers
        .entry("content-security-policy")
        .or_insert(HeaderValue::from_static("default-src 'none'; frame-ancestors 'none'"));
    response
}

async fn health(State(farm): Shared) -> Result<&'static str> {
    let unwell = |why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why);
    let ping = tokio::time::timeout(std::time::Duration::from_secs(5), farm.reader.ping()).await;
    match ping {
        _ if farm.draining.is_cancelled() => Err(unwell("the server is shutting down")),
        Ok(Ok(())) => Ok("ok\n"),
        _ => Err(unwell("the database does not answer")),
    }
}

async fn metrics(State(farm): Shared) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], farm.metrics().await?))
}
