//! Our own API. `openapi.json` describes it, and a field may be added but never renamed or removed.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use whobroke_farm::{Brief, Farm, Force, Role, WorkerAction};
use whobroke_model::Build;
use whobroke_store::{BuildId, Request};

use crate::Shared;
use crate::access::Caller;
use crate::problem::{Asked, Given, Problem, Result};

const MAX_LIMIT: u32 = 1000;

type Reply = Result<Json<Value>>;

pub(crate) fn routes() -> Router<Arc<Farm>> {
    let of_build = |rest: &str| format!("/api/v1/builders/{{builder}}/builds/{{number}}{rest}");
    Router::new()
        .route(
            "/api/v1/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], include_str!("../openapi.json"))),
        )
        .route(&of_build(""), get(build))
        .route(&of_build("/findings"), get(findings))
        .route(&of_build("/verdicts"), get(verdicts))
        .route(&of_build("/log"), get(log))
        .route(&of_build("/rebuild"), post(rebuild))
        .route(&of_build("/cancel"), post(cancel_build))
        .route("/api/v1/builders/{builder}/force", post(force))
        .route("/api/v1/breakages", get(breakages))
        .route("/api/v1/requests", get(requests))
        .route("/api/v1/requests/{id}", get(request))
        .route("/api/v1/requests/{id}/cancel", post(cancel_request))
        .route("/api/v1/workers/{worker}/{action}", post(steer))
        .route("/api/v1/reload", post(reload))
}

fn reply(mut fields: Value) -> Reply {
    fields["schema"] = 1.into();
    Ok(Json(fields))
}

fn builder_name(farm: &Farm, key: &str) -> Result<String> {
    let name = farm.setup().find_builder(key).map(|(name, _)| name.to_owned());
    name.ok_or_else(|| Problem::not_found(format!("there is no builder `{key}`")))
}

/// The build that the path names.
struct Named(BuildId, Build);

impl FromRequestParts<Arc<Farm>> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, farm: &Arc<Farm>) -> Result<Self> {
        let Path((builder, number)) = Path::<(String, u32)>::from_request_parts(parts, farm).await?;
        let builder = builder_name(farm, &builder)?;
        let found = farm.reader.builds(Some(&builder), Some(number), 1).await?.pop();
        found
            .map(|(id, build)| Self(id, build))
            .ok_or_else(|| Problem::not_found(format!("`{builder}` has no build {number}")))
    }
}

fn describe(request: &Request) -> Result<Value> {
    let brief = Brief::of(request)?;
    Ok(json!({
        "id": request.id, "builder": request.builder, "branch": request.branch, "commit": request.commit,
        "scheduler": request.scheduler, "state": request.state.as_str(), "created": request.created,
        "clean": request.clean, "pull": request.pull, "fork": request.fork, "parent": request.parent,
        "merged_into": request.merged_into, "build": request.number, "by": brief.by, "reason": brief.reason,
    }))
}

async fn build(State(farm): Shared, Named(id, build): Named) -> Reply {
    let request = farm.reader.request_of(id).await?.as_ref().map(describe).transpose()?;
    let mut shown = json!(build);
    let steps = farm.reader.steps(id).await?;
    let step = |stored: &whobroke_store::StoredStep| {
        let mut step = json!(stored.step);
        if !stored.is_finished {
            step["result"] = json!(build.result);
        }
        step
    };
    shown["steps"] = steps.iter().map(step).collect();
    reply(json!({"build": shown, "request": request}))
}

async fn findings(State(farm): Shared, Named(id, _): Named) -> Reply {
    let findings = farm
        .reader
        .findings(id)
        .await?
        .into_iter()
        .map(|(step, finding)| json!({"step": step, "finding": finding}));
    reply(json!({"findings": findings.collect::<Value>()}))
}

async fn verdicts(State(farm): Shared, Named(id, _): Named) -> Reply {
    let verdicts = farm.reader.verdicts(id).await?;
    let failures = verdicts
        .iter()
        .flatten()
        .map(|(step, finding, verdict)| json!({"step": step, "finding": finding, "verdict": verdict}));
    reply(json!({"judged": verdicts.is_some(), "failures": failures.collect::<Value>()}))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    step: Option<String>,
    from: Option<u64>,
    lines: Option<u64>,
}

async fn log(State(farm): Shared, Named(id, _): Named, part: Asked<Part>) -> Result<Response> {
    let (Query(part), mut steps) = (part?, farm.reader.steps(id).await?);
    match &part.step {
        Some(name) => steps.retain(|stored| stored.step.name == *name),
        None if part.from.or(part.lines).is_some() => {
            return Err(Problem::invalid("lines count within a step; give `step` too"));
        }
        None => {}
    }
    if let Some(name) = part.step.filter(|_| steps.is_empty()) {
        return Err(Problem::not_found(format!("the build has no step `{name}`")));
    }
    let mut readers = Vec::new();
    for stored in steps {
        readers.push(farm.reader.log_reader(stored.id, part.from.unwrap_or(1), part.lines).await?);
    }
    Ok(crate::logs::text(readers))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listing {
    builder: Option<String>,
    limit: Option<u32>,
    after: Option<i64>,
}

impl Listing {
    fn limit(&self) -> Result<u32> {
        let limit = Some(self.limit.unwrap_or(100)).filter(|&limit| limit <= MAX_LIMIT);
        limit.ok_or_else(|| Problem::invalid(format!("`limit` can be at most {MAX_LIMIT}")))
    }
}

async fn breakages(State(farm): Shared, listing: Asked<Listing>) -> Reply {
    let Query(listing) = listing?;
    if listing.after.is_some() {
        return Err(Problem::invalid("breakages take no `after`"));
    }
    reply(json!({"breakages": farm.reader.breakages(listing.builder.as_deref(), listing.limit()?).await?}))
}

async fn requests(State(farm): Shared, listing: Asked<Listing>) -> Reply {
    let Query(listing) = listing?;
    let open = farm
        .reader
        .open_requests(listing.builder.as_deref(), listing.after.unwrap_or(0), listing.limit()?)
        .await?;
    reply(json!({"requests": open.iter().map(describe).collect::<Result<Value>>()?}))
}

async fn shown(farm: &Farm, id: i64) -> Reply {
    let request = farm
        .reader
        .request(id)
        .await?
        .ok_or_else(|| Problem::not_found(format!("there is no request {id}")))?;
    reply(json!({"request": describe(&request)?}))
}

async fn request(State(farm): Shared, id: Given<i64>) -> Reply {
    shown(&farm, id?.0).await
}

async fn force(
    State(farm): Shared,
    Extension(caller): Extension<Caller>,
    builder: Given<String>,
    body: std::result::Result<Bytes, BytesRejection>,
) -> Reply {
    let (by, body) = (caller.as_a(Role::Developer)?, body?);
    let force =
        if body.trim_ascii().is_empty() { Ok(Force::default()) } else { serde_json::from_slice(&body) };
    let force = force
        .map_err(|problem| Problem::invalid(format!("the body is not what `force` takes: {problem}")))?;
    shown(&farm, farm.force(&builder_name(&farm, &builder?.0)?, force, by).await?).await
}

async fn rebuild(State(farm): Shared, Extension(caller): Extension<Caller>, Named(id, _): Named) -> Reply {
    shown(&farm, farm.rebuild(id, caller.as_a(Role::Developer)?).await?).await
}

async fn cancel_build(
    State(farm): Shared,
    Extension(caller): Extension<Caller>,
    Named(id, _): Named,
) -> Reply {
    let by = caller.as_a(Role::Developer)?;
    let request = farm.reader.request_of(id).await?.filter(|request| request.build == Some(id));
    let request = request.ok_or_else(|| Problem::new(StatusCode::CONFLICT, "the build is over"))?;
    farm.cancel(request.id, by).await?;
    shown(&farm, request.id).await
}

async fn cancel_request(State(farm): Shared, Extension(caller): Extension<Caller>, id: Given<i64>) -> Reply {
    let Path(id) = id?;
    farm.cancel(id, caller.as_a(Role::Developer)?).await?;
    shown(&farm, id).await
}

async fn steer(
    State(farm): Shared,
    Extension(caller): Extension<Caller>,
    path: Given<(String, WorkerAction)>,
) -> Reply {
    let Path((worker, action)) = path?;
    farm.steer(&worker, action, caller.as_a(Role::Admin)?).await?;
    reply(json!({}))
}

async fn reload(State(farm): Shared, Extension(caller): Extension<Caller>) -> Reply {
    caller.as_a(Role::Admin)?;
    farm.reload().await.map_err(|error| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, error.to_string()))?;
    reply(json!({}))
}
