//! What every page has: its head, its navigation, its headers and its few files.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::parts::{ago, sentence};
use super::{Reply, Visit, to};
use crate::problem::{Given, Problem};
use crate::session::digest;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'self'; frame-ancestors 'none'";

const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("../../static/style.css")),
    ("script.js", "text/javascript; charset=utf-8", include_str!("../../static/script.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../static/icon.svg")),
];

const SECTIONS: [(&str, &str); 6] = [
    ("", "Now"),
    ("grid", "Grid"),
    ("builders", "Builders"),
    ("tests", "Tests"),
    ("workers", "Workers"),
    ("queue", "Queue"),
];

/// It changes with the files, so that browsers may keep them.
static VERSION: LazyLock<String> =
    LazyLock::new(|| digest("", &ASSETS.map(|(_, _, text)| text).concat())[..12].to_owned());

pub async fn asset(file: Given<String>) -> Reply {
    let Path(file) = file?;
    let (_, kind, text) = ASSETS
        .iter()
        .find(|(name, ..)| *name == file)
        .ok_or_else(|| Problem::not_found("there is no such file"))?;
    Ok(([(CONTENT_TYPE, *kind), (CACHE_CONTROL, "max-age=86400")], *text).into_response())
}

/// Whether a page loads itself again.
#[derive(Clone, Copy, PartialEq)]
pub enum Refresh {
    Never,
    /// It shows what changes from day to day.
    Slowly,
    /// It shows something that is under way.
    Often,
}

impl Refresh {
    pub fn while_(is_under_way: bool) -> Self {
        if is_under_way { Self::Often } else { Self::Never }
    }
}

impl Visit {
    pub(super) fn page(&self, title: &str, refresh: Refresh, body: Markup) -> Response {
        let (project, version) = (self.setup.project(), &*VERSION);
        let section = self.here.split(['/', '?']).next().unwrap_or_default();
        let seconds = match refresh {
            Refresh::Never => None,
            Refresh::Slowly => Some(30),
            Refresh::Often => Some(3),
        };
        let is_shut_out = !self.setup.is_public() && self.visitor.is_none();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="color-scheme" content="light dark";
                    base href=(self.base);
                    title { (title) " · whobroke" }
                    link rel="stylesheet" href={ "static/style.css?" (version) };
                    link rel="icon" href={ "static/icon.svg?" (version) };
                    script defer src={ "static/script.js?" (version) } {}
                }
                body {
                    a.skip href={ "./" (self.here) "#main" } { "Skip to the content" }
                    header.top {
                        a.brand href="./" { "whobroke" @if !is_shut_out { span { (project) } } }
                        @if !is_shut_out {
                            nav aria-label="Sections" {
                                @for (path, name) in SECTIONS {
                                    a href={ "./" (path) } aria-current=[(path == section).then_some("page")] { (name) }
                                }
                            }
                            form role="search" action="find" {
                                input type="search" name="q" aria-label="Find a commit, pull request, builder or test"
                                    placeholder="Commit, #pull or test";
                            }
                        }
                        (self.account(section))
                    }
                    main #main data-refresh=[seconds] {
                        @if let Some((since, why)) = self.setup.trouble().filter(|_| !is_shut_out) {
                            p.notice role="status" {
                                "These pages may be behind: following the Buildbot began to fail " (ago(*since))
                                ", and is still being tried. " (sentence(why))
                            }
                        }
                        (body)
                    }
                }
            }
        };
        let headers = [
            (CONTENT_SECURITY_POLICY, POLICY),
            (CACHE_CONTROL, "no-store"),
            (REFERRER_POLICY, "same-origin"),
        ];
        (headers, Html(page.into_string())).into_response()
    }

    fn account(&self, section: &str) -> Markup {
        html! {
            @if let Some(visitor) = &self.visitor {
                (self.form("logout", html! { span.who { (visitor.name) } button.quiet { "Sign out" } }))
            } @else if section != "login" {
                a.account href=(to::sign_in(&self.here)) { "Sign in" }
            }
        }
    }

    pub(super) fn problem(&self, problem: &Problem) -> Response {
        let title = match problem.status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "Not allowed",
            status if status.is_server_error() => "Something went wrong",
            _ => "That cannot be done",
        };
        let body = html! {
            section.empty {
                h1 { (title) }
                p { (sentence(&problem.message)) }
                p {
                    @if problem.status == StatusCode::UNAUTHORIZED {
                        a href="login" { "Sign in" } ", and try again."
                    } @else if problem.status == StatusCode::NOT_FOUND {
                        "Search for it above, or " a href="./" { "see what is broken now" } "."
                    } @else {
                        "Go back to try again, or " a href="./" { "see what is broken now" } "."
                    }
                }
            }
        };
        (problem.status, self.page(title, Refresh::Never, body)).into_response()
    }
}
