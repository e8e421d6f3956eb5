//! As much HTTP as a browser and `curl` need: one request to a connection, and no chunked bodies.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::Failure;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_BODY_BYTES: usize = 256 << 10;
/// For a whole request to arrive, and for each write.
const PATIENCE: Duration = Duration::from_secs(10);

const ALWAYS: &str = "Connection: close\r\n\
    Cache-Control: no-store\r\n\
    Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'\r\n\
    Cross-Origin-Opener-Policy: same-origin\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\n\
    Referrer-Policy: same-origin\r\n\
    X-Content-Type-Options: nosniff\r\n\
    X-Frame-Options: DENY\r\n";

pub(crate) struct Request {
    pub(crate) method: String,
    /// Not decoded. It is only ever compared.
    pub(crate) path: String,
    query: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    pub(crate) fn read(mut stream: &TcpStream) -> Result<Self, Failure> {
        let (began, mut bytes) = (Instant::now(), Vec::new());
        stream.set_write_timeout(Some(PATIENCE))?;
        let mut read_more = |bytes: &mut Vec<u8>| {
            let mut chunk = [0; 16 << 10];
            let count = stream.set_read_timeout(Some(PATIENCE.saturating_sub(began.elapsed())));
            match count.and_then(|()| stream.read(&mut chunk)) {
                Ok(count @ 1..) => {
                    bytes.extend(chunk.iter().take(count));
                    Ok(())
                }
                _ => Err(Failure::new(408, "the request did not arrive whole")),
            }
        };
        let mut request = loop {
            read_more(&mut bytes)?;
            match Self::parse(&bytes)? {
                Some(request) => break request,
                None if bytes.len() > MAX_HEAD_BYTES => {
                    return Err(Failure::new(431, "the headers are over 64 KiB"));
                }
                None => {}
            }
        };
        let length = request.header("content-length").map_or(Some(0), |length| length.parse::<usize>().ok());
        let length = length.filter(|_| request.header("transfer-encoding").is_none());
        let length = length.ok_or_else(|| Failure::new(411, "a body needs a Content-Length"))?;
        if length > MAX_BODY_BYTES {
            return Err(Failure::new(413, "the request is over 256 KiB"));
        }
        while request.body.len() < length {
            read_more(&mut request.body)?;
        }
        request.body.truncate(length);
        Ok(request)
    }

    fn parse(bytes: &[u8]) -> Result<Option<Self>, Failure> {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut head = httparse::Request::new(&mut headers);
        let parsed = head.parse(bytes).map_err(|error| Failure(400, format!("that is not HTTP: {error}")))?;
        let httparse::Status::Complete(end) = parsed else { return Ok(None) };
        let target = head.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = head.headers.iter();
        Ok(Some(Self {
            method: head.method.unwrap_or_default().to_owned(),
            path: path.to_owned(),
            query: query.to_owned(),
            headers: headers
                .map(|header| {
                    (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into())
                })
                .collect(),
            body: bytes.get(end..).unwrap_or_default().to_vec(),
        }))
    }

    /// `name` is in lower case.
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<String> {
        let value = self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
    }

    pub(crate) fn required(&self, name: &str) -> Result<String, Failure> {
        self.parameter(name).ok_or_else(|| Failure(400, format!("this route needs `?{name}=`")))
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Failure(400, format!("the body is not what this route takes: {error}")))
    }
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) kind: &'static str,
    pub(crate) body: String,
}

impl Response {
    pub(crate) fn json(status: u16, value: &Value) -> Self {
        Self { status, kind: "application/json", body: value.to_string() }
    }

    /// With no text, 204.
    pub(crate) fn text(text: Option<String>) -> Self {
        Self {
            status: if text.is_some() { 200 } else { 204 },
            kind: "text/plain",
            body: text.unwrap_or_default(),
        }
    }

    pub(crate) fn send(&self, mut stream: &TcpStream) -> io::Result<()> {
        let Self { status, kind, body } = self;
        let (length, how) = (body.len(), if *status == 401 { "WWW-Authenticate: Bearer\r\n" } else { "" });
        let head = format!("HTTP/1.1 {status} \r\n{ALWAYS}{how}Content-Type: {kind}; charset=utf-8\r\n");
        stream.write_all(format!("{head}Content-Length: {length}\r\n\r\n{body}").as_bytes())
    }
}

impl From<Failure> for Response {
    fn from(Failure(status, text): Failure) -> Self {
        Self::json(status, &json!({"error": text}))
    }
}

pub(crate) fn begin_events(mut stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.write_all(format!("HTTP/1.1 200 \r\n{ALWAYS}Content-Type: text/event-stream\r\n\r\n").as_bytes())
}
