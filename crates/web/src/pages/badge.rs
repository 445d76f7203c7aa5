//! Status badges for a README.

use axum::Extension;
use axum::extract::{Path, Query};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use maud::html;
use serde::Deserialize;

use super::mark::{FLAKY, INFRASTRUCTURE};
use super::parts::failed_builds;
use super::{Reply, Visit, Visiting};
use crate::problem::{Asked, Given, Problem};

#[derive(Deserialize)]
pub struct Part {
    branch: Option<String>,
}

impl Visit {
    async fn badge(&self, builder: Option<&str>, Query(part): Query<Part>) -> Reply {
        let mut standings = self.standings().await?;
        standings.retain(|it| {
            builder.is_none_or(|name| it.builder == name)
                && part.branch.as_ref().is_none_or(|name| it.branch == *name)
        });
        let kinds = self.kinds(&failed_builds(&standings)).await?;
        let faults: Vec<_> = standings
            .iter()
            .filter(|it| !it.result.is_some_and(|result| result.passed()))
            .map(|it| kinds.mark(it))
            .collect();
        let (word, colour) = match () {
            () if faults.iter().any(|mark| ![FLAKY, INFRASTRUCTURE].contains(mark)) => ("failing", "#c62828"),
            () if standings.is_empty() || !standings.iter().all(|it| kinds.is_clear(it)) => {
                ("unknown", "#666")
            }
            () if !faults.is_empty() => ("flaky", "#7b42bc"),
            () => ("passing", "#1a7f37"),
        };
        let label = builder.map_or_else(|| self.setup.project(), str::to_owned);
        let [left, right] = [label.as_str(), word].map(|text| text.chars().count() * 7 + 12);
        let badge = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(left + right) height="20" role="img" aria-label={ (label) ": " (word) } {
                rect width=(left + right) height="20" rx="3" fill=(colour) {}
                path d={ "M3 0H" (left) "V20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3" } fill="#444" {}
                g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" text-anchor="middle" {
                    text x=(left / 2) y="14" { (label) }
                    text x=(left + right / 2) y="14" { (word) }
                }
            }
        };
        Ok(([(CONTENT_TYPE, "image/svg+xml"), (CACHE_CONTROL, "no-cache")], badge.into_string())
            .into_response())
    }
}

pub async fn of_all(Extension(visit): Visiting, part: Asked<Part>) -> Reply {
    visit.badge(None, part?).await
}

pub async fn of_builder(Extension(visit): Visiting, file: Given<String>, part: Asked<Part>) -> Reply {
    let Path(file) = file?;
    let key = file.strip_suffix(".svg").ok_or_else(|| Problem::not_found("a badge’s name ends in .svg"))?;
    visit.badge(Some(visit.builder(key)?), part?).await
}
