//! The bodies of responses. Each names its type, since browsers are told not to guess one.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

pub(crate) fn with_type(kind: &str, body: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], body.into()).into_response()
}

pub(crate) fn json(value: Value) -> Response {
    with_type("application/json", value.to_string())
}
