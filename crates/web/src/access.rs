//! Who is asking, and whether they may.

use std::net::SocketAddr;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use whobroke_farm::Role;

use crate::Shared;
use crate::problem::{Problem, Result};
use crate::session::Visitor;

/// The other end of the connection.
#[derive(Clone, Copy)]
pub(crate) struct Peer(pub SocketAddr);

/// The name and role of the request's token.
#[derive(Clone)]
pub(crate) struct Caller(String, Role);

impl Caller {
    /// Its name, if it has the role.
    pub fn as_a(&self, role: Role) -> Result<&str> {
        let lacks = || {
            Problem::new(
                StatusCode::FORBIDDEN,
                format!("this needs a token with the role `{role:?}`").to_lowercase(),
            )
        };
        (self.1 >= role).then_some(self.0.as_str()).ok_or_else(lacks)
    }
}

pub(crate) fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(value.trim())
}

/// Lets through a request with a good token. One without may only read, and only a public farm unless
/// its browser is signed in.
pub(crate) async fn guard(
    State(farm): Shared,
    Extension(Peer(peer)): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    match credentials(request.headers(), "Bearer") {
        Some(token) => {
            let (name, role) = farm.check_token(peer.ip(), token)?;
            request.extensions_mut().insert(Caller(name, role));
        }
        None if [Method::GET, Method::HEAD].contains(request.method())
            && (farm.setup().is_public() || Visitor::of(&farm, request.headers()).await?.is_some()) => {}
        None => {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "this needs a token; send `Authorization: Bearer TOKEN`",
            ));
        }
    }
    Ok(next.run(request).await)
}
