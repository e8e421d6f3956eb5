//! Which request does what.
//!
//! Every route but those made by [`public`] goes through [`signed_in`], which checks the sign-in before the
//! handler runs. Handlers read files and take locks, so they run on the blocking pool, never on a connection's task.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Extension, Router, extract};
use hobble_broker::Machine;
use hobble_history::Run;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use crate::access::Admitted;
use crate::error::HttpError;
use crate::request::Request;
use crate::response::{json, with_type};
use crate::server::{Host, State};
use crate::{actions, assets, compatible, devices, diff, inbox, storage, streams, task, undo, views};

const GET: MethodFilter = MethodFilter::GET;
const POST: MethodFilter = MethodFilter::POST;

type Route = MethodRouter<Arc<State>>;

pub(crate) fn router(state: Arc<State>) -> Router {
    let page = public(GET, |_, _| assets::find("index.html").ok_or_else(no_route));
    let asset = |_: &_, request: &Request| {
        request.head.uri.path().strip_prefix("/assets/").and_then(assets::find).ok_or_else(no_route)
    };
    let challenge = public(GET, |state, _| Ok(json(json!({"challenge": state.access.challenge}))));
    let session = signed_in(GET, |state, _| Ok(json(json!({"lasts": state.host == Host::Serve}))));
    let cards = signed_in(GET, |state, _| Ok(with_type("application/json", state.cards.as_json()?)));
    Router::new()
        .route("/", page.clone())
        .route("/runs", page.clone())
        .route("/devices", page.clone())
        .route("/run/{run}", page.clone())
        .route("/run/{run}/task/{name}", page.clone())
        .route("/run/{run}/", page)
        .route("/assets/{name}", public(GET, asset))
        .route("/api/challenge", challenge)
        .route("/api/sign-in", public(POST, |state, request| state.access.sign_in(request).map(json)))
        .route("/api/session", session)
        .route("/api/devices", signed_in(GET, |state, request| devices::view(state, request).map(json)))
        .route(
            "/api/devices/sign-out",
            signed_in(POST, |state, request| devices::sign_out(state, request).map(json)),
        )
        .route("/api/storage", signed_in(GET, |state, _| storage::load(state).map(json)))
        .route("/api/storage/save", signed_in(POST, |state, request| storage::save(state, request).map(json)))
        .route("/api/cards", cards)
        .route("/api/cards/events", signed_in(GET, streams::cards))
        .route("/api/inbox", signed_in(GET, |state, _| inbox::tasks(state).map(json)))
        .route("/api/projects", signed_in(GET, |state, _| inbox::choices(state).map(json)))
        .route("/api/do", signed_in(POST, |state, request| inbox::hand_over(state, request).map(json)))
        .nest("/run/{run}/api", run_routes())
        .nest("/api", run_routes())
        .fallback(async || no_route())
        .method_not_allowed_fallback(async || no_route())
        .with_state(state)
}

fn run_routes() -> Router<Arc<State>> {
    let gate = |approves| {
        of_run(POST, move |state, run, request| {
            actions::answer(state, run, &compatible::decision(run, request, approves)?)
        })
    };
    Router::new()
        .route("/run", view(|_, run, _| Ok(views::run(run))))
        .route("/node", view(|machine, run, request| views::node(machine, run, &request.required("node")?)))
        .route("/calls", view(|_, run, request| Ok(views::calls(run, request))))
        .route("/question", view(|_, run, request| views::question(run, request)))
        .route("/diff", of_run(GET, |state, run, request| diff::files(state, run, request).map(json)))
        .route("/diff/lines", signed_in(GET, |state, request| state.diffs.lines(request).map(json)))
        .route("/steps", view(|machine, run, _| views::steps(machine, run)))
        .route("/file", view(views::file))
        .route("/undo/plan", of_run(POST, |state, run, request| undo::plan(state, run, request).map(json)))
        .route("/undo", of_run(POST, |state, run, request| undo::apply(state, run, request).map(json)))
        .route("/cancel", of_run(POST, |state, run, _| actions::cancel(state, run).map(json)))
        .route("/asked", view(|_, run, request| inbox::question(run, request)))
        .route("/answer", of_run(POST, |state, run, request| actions::answer(state, run, &request.json()?)))
        .route(
            "/resume/plan",
            of_run(POST, |state, run, request| actions::plan_resume(state, run, request).map(json)),
        )
        .route("/resume", of_run(POST, actions::resume))
        .route("/reply", view(task::live_reply))
        .route("/task", view(task::view))
        .route("/task/job", view(task::job::view))
        .route("/task/revise", act(task::actions::revise))
        .route("/task/pick", act(task::actions::pick))
        .route("/task/integrate/plan", act(task::actions::plan_integrate))
        .route("/task/integrate", act(task::actions::integrate))
        .route("/task/pr/plan", act(task::actions::plan_pull_request))
        .route("/task/pr", act(task::actions::pull_request))
        .route("/task/discard/plan", act(task::actions::plan_discard))
        .route("/task/discard", act(task::actions::discard))
        .route("/task/restore", act(task::actions::restore))
        // The rest are oh-my-graph's.
        .route("/graph", view(|_, run, _| Ok(compatible::graph(run))))
        .route("/events", of_run(GET, streams::events))
        .route("/result", of_run(GET, |state, run, request| compatible::result(&state.machine, run, request)))
        .route("/transcript", of_run(GET, |_, run, request| compatible::transcript(run, request)))
        .route("/gate/approve", gate(true))
        .route("/gate/reject", gate(false))
}

/// A route that needs no sign-in, and so must show nothing of any run.
fn public<R: IntoResponse>(
    method: MethodFilter,
    handler: impl Fn(&Arc<State>, &Request) -> Result<R, HttpError> + Copy + Send + Sync + 'static,
) -> Route {
    on(method, move |extract::State(state), Extension(request)| async move {
        let handled = spawn_blocking(move || handler(&state, &request).into_response()).await;
        handled.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    })
}

fn signed_in<R: IntoResponse>(
    method: MethodFilter,
    handler: impl Fn(&Arc<State>, &Admitted) -> Result<R, HttpError> + Copy + Send + Sync + 'static,
) -> Route {
    public(method, move |state, request| handler(state, &state.access.admit(request)?))
}

/// A route about the run that its path names, or else about the server's main run.
fn of_run<R: IntoResponse>(
    method: MethodFilter,
    handler: impl Fn(&Arc<State>, &Run, &Admitted) -> Result<R, HttpError> + Copy + Send + Sync + 'static,
) -> Route {
    signed_in(method, move |state, request| {
        // The name is not decoded, so it cannot hold a slash.
        let named = request.head.uri.path().strip_prefix("/run/").and_then(|rest| rest.split('/').next());
        let name = named.or(state.main_run.as_ref().map(|run| run.as_str())).ok_or_else(no_route)?;
        handler(state, &*state.cards.read(name)?, request)
    })
}

/// A route that reads a run, and answers with JSON.
fn view(read: fn(&Machine, &Run, &Request) -> Result<Value, HttpError>) -> Route {
    of_run(GET, move |state, run, request| read(&state.machine, run, request).map(json))
}

/// A route that acts on the task that `?task=` names, and answers with JSON.
fn act(action: fn(&task::actions::Target, &Request) -> Result<Value, HttpError>) -> Route {
    of_run(POST, move |state, run, request| {
        let _working = state.begin_work()?;
        action(&task::actions::Target::find(state, run, request)?, request).map(json)
    })
}

fn no_route() -> HttpError {
    HttpError::new(404, "there is no such route")
}
