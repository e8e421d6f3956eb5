//! Accepting connections, and the limits and headers that hold for every request.
//!
//! A connection carries one request. That must arrive whole, in time and within its size, and name this server
//! as its host and origin, before any route sees it. The loop is hobble's own because `axum::serve` has no limits.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody, to_bytes};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_io_timeout::TimeoutStream;

use crate::error::HttpError;
use crate::listeners::Listeners;
use crate::request::{Request, Via};
use crate::routes;
use crate::server::{STACK_BYTES, State};

/// For each listener.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_BODY_BYTES: u64 = 256 << 10;
/// The time for a whole request to arrive, and for each write.
const TIMEOUT: Duration = Duration::from_secs(10);

const HEADERS: [(&str, &str); 7] = [
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
         trusted-types 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// Serves on a thread of its own, until the process ends.
pub(crate) fn serve(listeners: Listeners, state: &Arc<State>) -> io::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    let entered = runtime.enter();
    for listener in listeners.ports {
        listener.set_nonblocking(true)?;
        let listener = Arc::new(TcpListener::from_std(listener)?);
        tokio::spawn(accept(Via::Port, state.clone(), move || next_on_port(listener.clone())));
    }
    if let Some(listener) = listeners.socket {
        listener.set_nonblocking(true)?;
        let listener = Arc::new(UnixListener::from_std(listener)?);
        tokio::spawn(accept(Via::Socket, state.clone(), move || next_on_socket(listener.clone())));
    }
    drop(entered);
    thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>())).map(drop)
}

async fn next_on_port(listener: Arc<TcpListener>) -> io::Result<TcpStream> {
    let (stream, _) = listener.accept().await?;
    let _ = stream.set_nodelay(true);
    Ok(stream)
}

async fn next_on_socket(listener: Arc<UnixListener>) -> io::Result<UnixStream> {
    Ok(listener.accept().await?.0)
}

async fn accept<S, F>(via: Via, state: Arc<State>, next: impl Fn() -> F)
where
    S: AsyncRead + AsyncWrite + Send + 'static,
    F: Future<Output = io::Result<S>>,
{
    let router = routes::router(state.clone());
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let Ok(stream) = next().await else {
            // Such as too many open files, which would otherwise be tried again without a pause.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        if let Ok(slot) = slots.clone().try_acquire_owned() {
            let connection = serve_connection(stream, via, state.clone(), router.clone());
            tokio::spawn(async move {
                connection.await;
                drop(slot);
            });
        }
    }
}

async fn serve_connection(stream: impl AsyncRead + AsyncWrite, via: Via, state: Arc<State>, router: Router) {
    let deadline = Instant::now() + TIMEOUT;
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(TIMEOUT));
    let service = service_fn(|request| async {
        let mut response = respond(&state, router.clone(), request, via, deadline).await.into_response();
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        Ok::<_, Infallible>(response)
    });
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .keep_alive(false)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(Box::pin(stream)), service)
        .await;
}

async fn respond(
    state: &State,
    router: Router,
    request: hyper::Request<Incoming>,
    via: Via,
    deadline: Instant,
) -> Result<Response, HttpError> {
    let (mut head, body) = request.into_parts();
    let length =
        body.size_hint().exact().ok_or_else(|| HttpError::new(411, "a body needs a Content-Length"))?;
    if length > MAX_BODY_BYTES {
        return Err(HttpError::new(413, "the request is over 256 KiB"));
    }
    let Ok(Ok(body)) = timeout_at(deadline, to_bytes(Body::new(body), length as usize)).await else {
        return Err(HttpError::new(408, "the request did not arrive whole"));
    };
    let request = Request { head: head.clone(), body, via };
    if let Some(redirect) = state.access.check_origin(&request)? {
        return Ok(redirect.into_response());
    }
    head.extensions.insert(request);
    let Ok(response) =
        TowerToHyperService::new(router).call(hyper::Request::from_parts(head, Body::empty())).await;
    Ok(response)
}
