//! Signing in, with a token or through the forge, and out.

use axum::extract::Query;
use axum::http::header::{LOCATION, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Form};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use maud::html;
use serde::Deserialize;
use whobroke_farm::{Role, in_url};
use whobroke_forge::{OAuth, Standing};

use super::actions::{Sent, own_page};
use super::frame::Refresh;
use super::parts::sentence;
use super::{Reply, Visit, Visiting};
use crate::access::Peer;
use crate::problem::{Asked, Problem, Result};
use crate::session::{Visitor, cookie, digest, is_same, new_secret, set_cookie};

/// The cookie that a browser holds while it is at the forge: a secret, and the page to come back to.
const AWAY: &str = "oauth";
const AWAY_SECONDS: i64 = 1800;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Passage {
    next: String,
    code: Option<String>,
    state: String,
}

pub fn form(visit: &Visit, next: &str, status: StatusCode, notice: Option<&str>) -> Response {
    let (oauth, has_tokens) = (visit.setup.oauth(), visit.setup.has_tokens());
    let body = html! {
        section.narrow {
            h1 { "Sign in" }
            @if let Some(notice) = notice { p.notice role="alert" { (notice) } }
            @if let Some((_, forge)) = oauth { p { a.button href={ "login/forge?next=" (in_url(next)) } { "Sign in with " (forge) } } }
            @if has_tokens {
                div.fields { form method="post" action="login" {
                    input type="hidden" name="next" value=(next);
                    label { @if oauth.is_some() { "Or with a token" } @else { "Token" } input type="password" name="token" required autocomplete="current-password"; }
                    button.quiet[oauth.is_some()] { "Sign in" }
                } }
                p.muted { "Whoever runs this farm gives out its tokens." }
            } @else if oauth.is_none() {
                p { "Nobody can sign in to this farm yet. Its config needs a " code { "[[token]]" } " or a " code { "[forge.oauth]" } " table." }
            }
        }
    };
    (status, visit.page("Sign in", Refresh::Never, body)).into_response()
}

pub async fn page(Extension(visit): Visiting, passage: Asked<Passage>) -> Reply {
    Ok(form(&visit, own_page(&passage?.next), StatusCode::OK, None))
}

pub async fn with_token(
    Extension(visit): Visiting,
    Extension(Peer(peer)): Extension<Peer>,
    sent: Sent,
) -> Reply {
    let Form(fields) = sent?;
    let (token, next) = (fields.token.trim(), own_page(&fields.next));
    match visit.farm.check_token(peer.ip(), token) {
        Ok((name, role)) => {
            let cookie = Visitor::sign_in(&visit.farm, name, role, Some(token)).await?;
            Ok(([(SET_COOKIE, cookie)], visit.redirect(next)).into_response())
        }
        Err(denied) => {
            let Problem { status, message } = denied.into();
            let notice = if status == StatusCode::UNAUTHORIZED {
                "That is not one of this farm’s tokens.".to_owned()
            } else {
                sentence(&message)
            };
            Ok(form(&visit, next, status, Some(&notice)))
        }
    }
}

impl Visit {
    /// The application, and our address that the forge knows.
    fn oauth(&self) -> Result<(&OAuth, &str)> {
        let both = self.setup.oauth().map(|(oauth, _)| oauth).zip(self.setup.url());
        both.ok_or_else(|| Problem::not_found("this farm has no [forge.oauth]; sign in with a token"))
    }
}

#[derive(Deserialize)]
pub struct Leaving {
    #[serde(default)]
    next: String,
    /// It has been sent to the configured address once.
    home: Option<String>,
}

pub async fn leave_for_forge(Extension(visit): Visiting, leaving: Asked<Leaving>) -> Reply {
    let (Query(Leaving { next, home }), (oauth, url), secret) = (leaving?, visit.oauth()?, new_secret());
    if home.is_none() {
        // The cookie must be set under the name of the host that the forge sends the browser back to.
        return Ok((
            StatusCode::SEE_OTHER,
            [(LOCATION, format!("{url}/login/forge?home&next={}", in_url(&next)))],
        )
            .into_response());
    }
    let away = format!(
        "{secret}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(Some(own_page(&next)).filter(|it| it.len() < 2000).unwrap_or_default())
    );
    let forge = oauth.start(
        &format!("{url}/login/callback"),
        &digest(&secret, "state"),
        &digest(&secret, "verifier"),
    );
    Ok((
        StatusCode::SEE_OTHER,
        [(SET_COOKIE, set_cookie(&visit.farm, AWAY, &away, AWAY_SECONDS)), (LOCATION, forge)],
    )
        .into_response())
}

pub async fn back_from_forge(
    Extension(visit): Visiting,
    headers: HeaderMap,
    passage: Asked<Passage>,
) -> Reply {
    let (Query(passage), (oauth, url)) = (passage?, visit.oauth()?);
    let away = cookie(&visit.farm, &headers, AWAY).and_then(|away| away.split_once('.'));
    let Some((secret, next)) = away.filter(|(secret, _)| is_same(&digest(secret, "state"), &passage.state))
    else {
        return Ok(form(
            &visit,
            "",
            StatusCode::FORBIDDEN,
            Some("That sign-in did not start in this browser, or took too long. Try again."),
        ));
    };
    let next = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(next).unwrap_or_default()).unwrap_or_default();
    let refuse = |status, notice: &str| Ok(form(&visit, own_page(&next), status, Some(notice)));
    let Some(code) = passage.code else {
        return refuse(StatusCode::FORBIDDEN, "The forge did not let you in. Try again, and allow it there.");
    };
    let (name, role) =
        match oauth.finish(&format!("{url}/login/callback"), &code, &digest(secret, "verifier")).await {
            Ok((name, Standing::Admin)) => (name, Role::Admin),
            Ok((name, Standing::Committer)) => (name, Role::Developer),
            Ok((_, Standing::Stranger)) if !visit.setup.is_public() => {
                return refuse(
                    StatusCode::FORBIDDEN,
                    "This farm is for members of its repository. Ask to be made one, or for a token.",
                );
            }
            Ok((name, _)) => (name, Role::Reader),
            Err(error) => {
                tracing::error!(%error, "cannot sign someone in through the forge");
                return refuse(
                    StatusCode::BAD_GATEWAY,
                    "The forge did not confirm who you are; the server’s log says why. Try again.",
                );
            }
        };
    let cookies =
        [Visitor::sign_in(&visit.farm, name, role, None).await?, set_cookie(&visit.farm, AWAY, "", 0)];
    Ok((AppendHeaders(cookies.map(|cookie| (SET_COOKIE, cookie))), visit.redirect(own_page(&next)))
        .into_response())
}

pub async fn out(Extension(visit): Visiting, sent: Sent) -> Reply {
    let Form(fields) = sent?;
    let cookie = visit.sender(&fields, Role::Reader)?.sign_out(&visit.farm).await?;
    Ok(([(SET_COOKIE, cookie)], visit.redirect("")).into_response())
}
