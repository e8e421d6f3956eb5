//! Which request does what.

use std::net::TcpStream;

use serde_json::json;

use crate::access::Admitted;
use crate::error::Failure;
use crate::http::{Request, Response};
use crate::server::{Host, State};
use crate::{actions, assets, compatible, streams, undo, views};

/// `None` if the answer has been written to `stream` already.
pub(crate) type Handled = Result<Option<Response>, Failure>;

pub(crate) fn handle(state: &State, request: &Request, stream: &TcpStream) -> Handled {
    state.door.check_origin(request)?;
    let path = Vec::from_iter(request.path.split('/').skip(1));
    match (request.method.as_str(), path.as_slice()) {
        ("GET", [""] | ["run", _] | ["run", _, ""]) => Ok(assets::find("index.html")),
        ("GET", ["assets", name]) => assets::find(name).map(Some).ok_or_else(no_route),
        ("GET", ["api", "challenge"]) => {
            Ok(Some(Response::json(200, &json!({"challenge": state.door.challenge}))))
        }
        ("POST", ["api", "sign-in"]) => state.door.sign_in(request).map(Some),
        _ => signed_in(state, &state.door.admit(request)?, &path, stream),
    }
}

fn signed_in(state: &State, request: &Admitted, path: &[&str], stream: &TcpStream) -> Handled {
    match (request.method.as_str(), path, &state.main_run) {
        ("GET", ["api", "session"], _) => {
            Ok(Some(Response::json(200, &json!({"lasts": state.host == Host::Serve}))))
        }
        ("GET", ["api", "cards"], _) => {
            Ok(Some(Response { status: 200, kind: "application/json", body: state.cards.as_json()? }))
        }
        ("GET", ["api", "cards", "events"], _) => streams::cards(state, request, stream),
        (_, ["run", run, "api", rest @ ..], _) => of_run(state, request, run, rest, stream),
        (_, ["api", rest @ ..], Some(run)) => of_run(state, request, run.as_str(), rest, stream),
        _ => Err(no_route()),
    }
}

fn of_run(state: &State, request: &Admitted, run: &str, path: &[&str], stream: &TcpStream) -> Handled {
    let (machine, run) = (&state.machine, state.cards.read(run)?);
    let value = match (request.method.as_str(), path) {
        ("GET", ["run"]) => views::run(&run),
        ("GET", ["node"]) => views::node(machine, &run, &request.required("node")?)?,
        ("GET", ["calls"]) => views::calls(&run, request),
        ("GET", ["question"]) => views::question(machine, &run, request)?,
        ("GET", ["diff"]) => views::diff(machine, &run, request)?,
        ("GET", ["steps"]) => views::steps(machine, &run)?,
        ("GET", ["file"]) => views::file(machine, &run, request)?,
        ("POST", ["undo", "plan"]) => undo::plan(state, &run, request)?,
        ("POST", ["undo"]) => undo::apply(state, &run, request)?,
        ("POST", ["cancel"]) => actions::cancel(state, &run)?,
        ("POST", ["answer"]) => return actions::answer(state, &run, &request.json()?, stream),
        ("POST", ["resume"]) => return actions::resume(state, &run, request, stream),

        ("GET", ["graph"]) => compatible::graph(&run),
        ("GET", ["events"]) => return streams::events(state, request, &run.id, stream),
        ("GET", ["result"]) => return compatible::result(machine, &run, request).map(Some),
        ("GET", ["transcript"]) => return compatible::transcript(&run, request).map(Some),
        ("POST", ["gate", verb @ ("approve" | "reject")]) => {
            return actions::answer(
                state,
                &run,
                &compatible::decision(&run, request, *verb == "approve")?,
                stream,
            );
        }
        _ => return Err(no_route()),
    };
    Ok(Some(Response::json(200, &value)))
}

fn no_route() -> Failure {
    Failure::new(404, "there is no such route")
}
