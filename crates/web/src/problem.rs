//! A request that could not be answered, as `{"error": "…"}`. For a page, `pages` makes a page of that.

use axum::extract::rejection::{BytesRejection, FormRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use whobroke_farm::{Denied, Refusal};

#[derive(Clone)]
pub(crate) struct Problem {
    pub status: StatusCode,
    pub message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Problem>;
/// Parts of a request, whose faults `?` turns into problems.
pub(crate) type Given<T> = std::result::Result<Path<T>, PathRejection>;
pub(crate) type Asked<T> = std::result::Result<Query<T>, QueryRejection>;

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The cause may name hosts and paths, so it goes only to the log.
    fn ours(error: impl std::fmt::Display) -> Self {
        tracing::error!(%error, "cannot answer a request");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server could not do that; its log says why")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let header = match self.status {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(RETRY_AFTER, "60")]),
            _ => None,
        };
        (self.status, header, Extension(self.clone()), Json(serde_json::json!({"error": self.message})))
            .into_response()
    }
}

impl From<whobroke_store::Error> for Problem {
    fn from(error: whobroke_store::Error) -> Self {
        Self::ours(error)
    }
}

impl From<whobroke_farm::Error> for Problem {
    fn from(error: whobroke_farm::Error) -> Self {
        Self::ours(error)
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound(message) => Self::not_found(message),
            Refusal::Invalid(message) => Self::invalid(message),
            Refusal::Conflict(message) => Self::new(StatusCode::CONFLICT, message),
            Refusal::Failed(cause) => Self::ours(cause),
        }
    }
}

impl From<Denied> for Problem {
    fn from(denied: Denied) -> Self {
        let status =
            if denied == Denied::TooOften { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::UNAUTHORIZED };
        Self::new(status, denied.to_string())
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Self {
        Self::not_found(rejection.body_text())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::invalid(rejection.body_text())
    }
}

impl From<FormRejection> for Problem {
    fn from(rejection: FormRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<BytesRejection> for Problem {
    fn from(rejection: BytesRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Self::new(status, format!("the body is larger than {} KiB", crate::MAX_BODY >> 10))
            }
            status => Self::new(status, rejection.body_text()),
        }
    }
}
