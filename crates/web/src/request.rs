//! A request that has arrived whole, as the routes read it.

use axum::body::Bytes;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use crate::error::HttpError;

/// The kind of listener that a request came by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Via {
    Port,
    Socket,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
    pub(crate) via: Via,
}

impl Request {
    /// A header's value. One that is not text reads as empty, and never as absent.
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        Some(self.head.headers.get(name)?.to_str().unwrap_or_default())
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<String> {
        let value =
            self.head.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
    }

    pub(crate) fn required(&self, name: &str) -> Result<String, HttpError> {
        self.parameter(name).ok_or_else(|| HttpError(400, format!("this route needs `?{name}=`")))
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, HttpError> {
        serde_json::from_slice(&self.body)
            .map_err(|error| HttpError(400, format!("the body is not what this route takes: {error}")))
    }
}
