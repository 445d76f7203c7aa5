//! Buildbot's read API, for the scripts and dashboards that a lab has built on it.

mod query;
mod records;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use whobroke_farm::Farm;
use whobroke_store::{BuildId, Comparison, Filter, StepId, View};

use self::query::{Fields, MAX_ITEMS, Query};
use self::records::{BUILD, BUILDER, CHANGE, LOG, MASTER, PARTS, STEP, Shown, WORKER};
use crate::Shared;
use crate::problem::{Problem, Result};

/// `raw` has no limit.
const MAX_CONTENTS: usize = 32 << 20;

pub(crate) async fn answer(
    State(farm): Shared,
    path: std::result::Result<Path<String>, PathRejection>,
    RawQuery(query): RawQuery,
) -> Result<Response> {
    let Path(path) = path?;
    let parts: Vec<&str> = path.trim_end_matches('/').split('/').collect();
    Asking { farm: &farm, path: &path, query: query.as_deref().unwrap_or_default() }.route(&parts).await
}

struct Asking<'a> {
    farm: &'a Farm,
    path: &'a str,
    query: &'a str,
}

fn is(field: &str, values: impl IntoIterator<Item = impl Into<whobroke_store::Value>>) -> Filter {
    Filter {
        field: field.to_owned(),
        comparison: Comparison::Equal,
        values: values.into_iter().map(Into::into).collect(),
    }
}

fn wrap(plural: &str, query: &Query, mut items: Vec<Value>, total: Option<u64>) -> Response {
    items.iter_mut().for_each(|item| query.project(item));
    let mut reply = json!({"meta": total.map_or(json!({}), |total| json!({"total": total}))});
    reply[plural] = items.into();
    Json(reply).into_response()
}

impl Asking<'_> {
    fn missing(&self) -> Problem {
        Problem::not_found(format!("not found: {}", self.path))
    }

    fn invalid(&self) -> Problem {
        Problem::not_found(format!("Invalid path: {}", self.path))
    }

    fn id(&self, text: &str) -> Result<i64> {
        text.parse().map_err(|_| self.invalid())
    }

    fn one(&self, plural: &str, fields: Fields, item: Option<Value>) -> Result<Response> {
        Ok(wrap(plural, &Query::parse(self.query, fields)?, vec![item.ok_or_else(|| self.missing())?], None))
    }

    fn list(&self, plural: &str, fields: Fields, items: Vec<Value>) -> Result<Response> {
        let query = Query::parse(self.query, fields)?;
        let (items, total) = query.apply(items);
        Ok(wrap(plural, &query, items, Some(total)))
    }

    async fn servers(&self) -> Result<Vec<i64>> {
        Ok(self.farm.reader.servers().await?.into_iter().map(|(id, _)| id).collect())
    }

    async fn route(&self, parts: &[&str]) -> Result<Response> {
        let (store, setup) = (&self.farm.reader, self.farm.setup());
        let builder_id = |key| setup.find_builder(key).map(|(_, id)| id);
        match parts {
            ["builders", key @ ..] if key.len() < 2 => {
                let (servers, only) = (self.servers().await?, key.first().map(|key| builder_id(key)));
                let mut builders: Vec<_> =
                    setup.builders().filter(|facts| only.is_none_or(|id| id == Some(facts.id))).collect();
                builders.sort_by_key(|facts| facts.id);
                let mut builders: Vec<_> =
                    builders.iter().map(|facts| records::builder(facts, &servers)).collect();
                if only.is_some() {
                    self.one("builders", BUILDER, builders.pop())
                } else {
                    self.list("builders", BUILDER, builders)
                }
            }
            ["workers", key @ ..] if key.len() < 2 => {
                let (servers, stored) = (self.servers().await?, store.workers(key.first().copied()).await?);
                let mut workers: Vec<_> =
                    stored.iter().map(|stored| records::worker(stored, &setup, &servers)).collect();
                if key.is_empty() {
                    self.list("workers", WORKER, workers)
                } else {
                    self.one("workers", WORKER, workers.pop())
                }
            }
            ["masters", key @ ..] if key.len() < 2 => {
                let master = |id: i64| json!({"masterid": id, "name": format!("server {id}"), "active": true, "last_active": whobroke_store::now()});
                let servers = self.servers().await?.into_iter();
                match key {
                    [key] => self.one(
                        "masters",
                        MASTER,
                        servers.into_iter().find(|id| key.parse() == Ok(*id)).map(master),
                    ),
                    _ => self.list("masters", MASTER, servers.map(master).collect()),
                }
            }
            ["builds"] => self.page(View::Builds, Vec::new()).await,
            ["builders", key, "builds"] => {
                self.page(View::Builds, vec![is("buildername", setup.find_builder(key).map(|it| it.0))]).await
            }
            ["workers", key, "builds"] => {
                let worker = store.workers(Some(key)).await?.pop();
                self.page(View::Builds, vec![is("workername", worker.as_ref().map(|it| &it.name))]).await
            }
            ["builds", id, rest @ ..] => self.build(vec![is("buildid", [self.id(id)?])], rest).await,
            ["builders", key, "builds", number, rest @ ..] => {
                self.build(
                    vec![
                        is("buildername", setup.find_builder(key).map(|it| it.0)),
                        is("number", [self.id(number)?]),
                    ],
                    rest,
                )
                .await
            }
            ["changes"] => self.page(View::Changes, Vec::new()).await,
            ["changes", id] => self.one(
                "changes",
                CHANGE,
                self.find(View::Changes, vec![is("changeid", [self.id(id)?])], Vec::new()).await?,
            ),
            [kind @ ("steps" | "logs"), id, rest @ ..] => {
                let id = self.id(id)?;
                let build = store.build_of(StepId(id / PARTS)).await?.map(|build| build.0);
                let build = self
                    .find(View::Builds, vec![is("buildid", build)], Vec::new())
                    .await?
                    .ok_or_else(|| self.missing())?;
                let step = self
                    .steps(&build)
                    .await?
                    .into_iter()
                    .find(|step| step.record["stepid"] == id)
                    .ok_or_else(|| self.missing())?;
                if *kind == "steps" { self.step(step, rest).await } else { self.log(&step, rest).await }
            }
            _ => Err(self.invalid()),
        }
    }

    async fn select(&self, view: View, query: &Query, scope: Vec<Filter>) -> Result<(Vec<Value>, u64)> {
        let ((rows, total), repository) =
            (self.farm.reader.select(view, &query.selection(scope)).await?, self.farm.setup().repository());
        if rows.len() as u64 > MAX_ITEMS {
            return Err(Problem::invalid(format!(
                "the reply would have more than {MAX_ITEMS} items; use `limit` and `offset`"
            )));
        }
        let record = |row| match view {
            View::Builds => records::build(row, &query.properties, &repository),
            View::Changes => records::change(row, &repository),
        };
        Ok((records::named(view, rows).map(record).collect(), total))
    }

    async fn find(&self, view: View, scope: Vec<Filter>, properties: Vec<String>) -> Result<Option<Value>> {
        let mut query = Query::default();
        query.properties = properties;
        Ok(self.select(view, &query, scope).await?.0.pop())
    }

    async fn page(&self, view: View, scope: Vec<Filter>) -> Result<Response> {
        let (plural, fields) =
            if matches!(view, View::Builds) { ("builds", BUILD) } else { ("changes", CHANGE) };
        let query = Query::parse(self.query, fields)?;
        let (items, total) = self.select(view, &query, scope).await?;
        Ok(wrap(plural, &query, items, Some(total)))
    }

    async fn steps(&self, build: &Value) -> Result<Vec<Shown>> {
        let id = BuildId(build["buildid"].as_i64().unwrap_or_default());
        Ok(records::steps(build, &self.farm.reader.steps(id).await?))
    }

    async fn build(&self, scope: Vec<Filter>, rest: &[&str]) -> Result<Response> {
        let properties =
            if rest.is_empty() { Query::parse(self.query, BUILD)?.properties } else { vec!["*".to_owned()] };
        let build = self.find(View::Builds, scope, properties).await?.ok_or_else(|| self.missing())?;
        match rest {
            [] => self.one("builds", BUILD, Some(build)),
            ["properties"] => self.one("properties", &[], Some(build["properties"].clone())),
            ["changes"] => {
                let ids = self
                    .farm
                    .reader
                    .changes_of(BuildId(build["buildid"].as_i64().unwrap_or_default()))
                    .await?;
                self.page(View::Changes, vec![is("changeid", ids)]).await
            }
            ["steps"] => self.list(
                "steps",
                STEP,
                self.steps(&build).await?.into_iter().map(|step| step.record).collect(),
            ),
            ["steps", key, rest @ ..] => {
                let is_meant = |step: &Shown| {
                    key.parse::<u64>()
                        .map_or(step.record["name"] == *key, |number| step.record["number"] == number)
                };
                let step = self.steps(&build).await?.into_iter().find(is_meant);
                self.step(step.ok_or_else(|| self.missing())?, rest).await
            }
            _ => Err(self.invalid()),
        }
    }

    async fn step(&self, step: Shown, rest: &[&str]) -> Result<Response> {
        match rest {
            [] => self.one("steps", STEP, Some(step.record)),
            ["logs"] => self.list("logs", LOG, vec![self.log_record(&step).await?]),
            ["logs", "stdio", rest @ ..] => self.log(&step, rest).await,
            ["logs", ..] => Err(self.missing()),
            _ => Err(self.invalid()),
        }
    }

    async fn log_record(&self, step: &Shown) -> Result<Value> {
        let rest = (self.farm.reader.log_lines(step.log).await? + 1).saturating_sub(step.first_line);
        Ok(json!({
            "logid": step.record["stepid"], "stepid": step.record["stepid"], "name": "stdio", "slug": "stdio", "type": "s",
            "complete": step.record["complete"], "num_lines": step.lines.unwrap_or(rest).min(rest),
        }))
    }

    async fn log(&self, step: &Shown, rest: &[&str]) -> Result<Response> {
        let store = &self.farm.reader;
        match rest {
            [] => self.one("logs", LOG, Some(self.log_record(step).await?)),
            ["raw" | "raw_inline"] => {
                Ok(crate::logs::text(vec![store.log_reader(step.log, step.first_line, step.lines).await?]))
            }
            ["contents"] => {
                let query = Query::parse(self.query, &[])?;
                let lines = [query.limit, step.lines.map(|lines| lines.saturating_sub(query.offset))]
                    .into_iter()
                    .flatten()
                    .min();
                let (mut reader, mut bytes) =
                    (store.log_reader(step.log, step.first_line + query.offset, lines).await?, Vec::new());
                while let Some(more) = reader.next().await? {
                    bytes.extend_from_slice(&more);
                    if bytes.len() > MAX_CONTENTS {
                        return Err(Problem::invalid(
                            "the reply would be larger than 32 MiB; use `limit` and `offset`, or `raw`",
                        ));
                    }
                }
                // Each line starts with its stream, and ours have only one.
                let content: String = String::from_utf8_lossy(&bytes)
                    .split_terminator('\n')
                    .flat_map(|line| ["o", line, "\n"])
                    .collect();
                let chunk = (!content.is_empty()).then(
                    || json!({"logid": step.record["stepid"], "firstline": query.offset, "content": content}),
                );
                Ok(wrap("logchunks", &query, chunk.into_iter().collect(), None))
            }
            _ => Err(self.invalid()),
        }
    }
}
