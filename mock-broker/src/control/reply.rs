//! Answers and errors, as JSON.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use ottla_protocol::ErrorCode;
use serde_json::{Value, json};

use crate::Error;

pub type Reply = Result<Json, Problem>;

pub struct Json(pub Value);

impl IntoResponse for Json {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], format!("{}\n", self.0))
            .into_response()
    }
}

/// The answer of a call that has nothing to tell.
pub fn done() -> Reply {
    Ok(Json(json!({})))
}

pub struct Problem {
    status: StatusCode,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// Puts one of serde's phrases in the words of the call.
    pub fn reworded(self, theirs: &str, ours: &str) -> Self {
        Self { message: self.message.replace(theirs, ours), ..self }
    }

    pub fn not_found(kind: &str, name: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format_args!("there is no {kind} `{name}`"))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Refused {
                code:
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                    | ErrorCode::GROUP_ID_NOT_FOUND
                    | ErrorCode::UNKNOWN_MEMBER_ID
                    | ErrorCode::BROKER_ID_NOT_REGISTERED,
                ..
            } => StatusCode::NOT_FOUND,
            Error::Setting { .. } => StatusCode::BAD_REQUEST,
            // HTTP clients take the statuses for timeouts as a reason to try again.
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.message }))).into_response()
    }
}
