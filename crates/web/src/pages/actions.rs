//! The forms that change something, and what they do.
//!
//! Each carries a value that only its session knows, and a browser's word that it comes from another
//! site is enough to refuse it.

use axum::extract::Path;
use axum::extract::rejection::FormRejection;
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Form};
use maud::{Markup, html};
use serde::Deserialize;
use whobroke_farm::{Force, Role, WorkerAction};
use whobroke_model::Clean;

use super::{Reply, Visit, Visiting, to};
use crate::problem::{Given, Problem, Result};
use crate::session::{Visitor, is_same};

pub type Sent = std::result::Result<Form<Fields>, FormRejection>;

/// The fields of all forms. One that is left empty is not given.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    csrf: String,
    /// The page to go back to.
    pub next: String,
    pub token: String,
    branch: String,
    commit: String,
    worker: String,
    clean: Clean,
    reason: String,
    failure: String,
    all: Option<String>,
}

/// The address of one of our pages, from the root; or else the root's.
pub fn own_page(next: &str) -> &str {
    let path = next.split(['?', '#']).next().unwrap_or_default();
    let climbs = path.split('/').any(|part| part.to_ascii_lowercase().replace("%2e", ".") == "..");
    let is_plain =
        next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\') && !next.starts_with('/');
    if is_plain && !climbs && !path.starts_with("log") { next } else { "" }
}

impl Visit {
    pub(super) fn form(&self, action: &str, fields: Markup) -> Markup {
        html! {
            form method="post" action=(action) {
                input type="hidden" name="csrf" value=[self.visitor.as_ref().map(Visitor::csrf)];
                input type="hidden" name="next" value=(self.here);
                (fields)
            }
        }
    }

    pub(super) fn button(&self, action: &str, words: &str) -> Markup {
        self.form(action, html! { button.quiet { (words) } })
    }

    /// What stands in the place of a form that the visitor may not use.
    pub(super) fn lacking(&self, role: Role, deed: &str) -> Markup {
        html! {
            @if self.visitor.is_none() { a href=(to::sign_in(&self.here)) { "Sign in" } " to " (deed) "." }
            @else { "Only " (holder(role)) " may " (deed) "." }
        }
    }

    pub(super) fn is_cross_site(&self, headers: &HeaderMap) -> bool {
        if let Some(site) = headers.get("sec-fetch-site") {
            return site != "same-origin" && site != "none";
        }
        // Browsers send that header only to an address that they take for secure.
        let Some(origin) = headers.get(ORIGIN).map(|origin| origin.to_str().unwrap_or_default()) else {
            return false;
        };
        let configured = self.setup.url().and_then(|url| url::Url::parse(url).ok());
        let host = origin.split_once("://").map(|(_, host)| host);
        !(headers.get(HOST).is_some_and(|own| host.is_some_and(|host| own == host))
            || configured.is_some_and(|url| url.origin().ascii_serialization() == origin))
    }

    /// Who sent the form, if they have the role.
    pub(super) fn sender(&self, fields: &Fields, role: Role) -> Result<&Visitor> {
        let refuse = |message: String| Err(Problem::new(StatusCode::FORBIDDEN, message));
        match &self.visitor {
            None => Err(Problem::new(StatusCode::UNAUTHORIZED, "you are not signed in, so nothing was done")),
            Some(visitor) if !is_same(&visitor.csrf(), &fields.csrf) => refuse(
                "the form is not from this session, so nothing was done; load its page again".to_owned(),
            ),
            Some(visitor) if visitor.role < role => refuse(format!("only {} may do that", holder(role))),
            Some(visitor) => Ok(visitor),
        }
    }
}

fn holder(role: Role) -> &'static str {
    if role == Role::Admin { "an admin" } else { "a developer" }
}

pub async fn force(Extension(visit): Visiting, builder: Given<String>, sent: Sent) -> Reply {
    let (builder, Form(fields)) = (visit.builder(&builder?.0)?, sent?);
    let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let [branch, commit, worker, reason] =
        [&fields.branch, &fields.commit, &fields.worker, &fields.reason].map(|text| given(text));
    let force = Force { branch, commit, worker, reason, clean: fields.clean };
    visit.farm.force(builder, force, &visit.sender(&fields, Role::Developer)?.name).await?;
    Ok(visit.redirect(&to::builder(builder)))
}

pub async fn rebuild(Extension(visit): Visiting, path: Given<(String, u32)>, sent: Sent) -> Reply {
    let (build, Form(fields)) = (visit.build(path?.0).await?, sent?);
    visit.farm.rebuild(build.id, &visit.sender(&fields, Role::Developer)?.name).await?;
    Ok(visit.redirect(&to::builder(&build.builder)))
}

pub async fn dispute(Extension(visit): Visiting, path: Given<(String, u32)>, sent: Sent) -> Reply {
    let (build, Form(fields)) = (visit.build(path?.0).await?, sent?);
    let by = &visit.sender(&fields, Role::Developer)?.name;
    visit.farm.dispute(&build, &fields.failure, fields.all.is_some(), &fields.reason, by).await?;
    Ok(visit.redirect(&to::failure(&build.builder, build.number, &fields.failure)))
}

pub async fn cancel(Extension(visit): Visiting, request: Given<i64>, sent: Sent) -> Reply {
    let Form(fields) = sent?;
    visit.farm.cancel(request?.0, &visit.sender(&fields, Role::Developer)?.name).await?;
    Ok(visit.redirect(own_page(&fields.next)))
}

pub async fn steer(Extension(visit): Visiting, path: Given<(String, WorkerAction)>, sent: Sent) -> Reply {
    let (Path((worker, action)), Form(fields)) = (path?, sent?);
    visit.farm.steer(&worker, action, &visit.sender(&fields, Role::Admin)?.name).await?;
    Ok(visit.redirect(own_page(&fields.next)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_leads_only_to_our_own_pages() {
        let root = url::Url::parse("https://ci.test/farm/").unwrap();
        for next in [
            "//other.test",
            "https://other.test",
            "\\\\other.test",
            "../x",
            "a/%2E./../x",
            "a\r\nb: c",
            "login?next=x",
        ] {
            assert!(
                root.join(&format!("./{}", own_page(next))).unwrap().as_str().starts_with(root.as_str()),
                "{next}"
            );
        }
        assert_eq!(own_page("builders/a/builds/1?failure=v1:0"), "builders/a/builds/1?failure=v1:0");
    }
}
