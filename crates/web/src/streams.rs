//! Server-sent events. Each stream reads the journals for itself, so a stalled one holds up nothing else.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use hobble_history::{Run, Tail, Watch};
use hobble_journal::RunId;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::access::Admitted;
use crate::compatible;
use crate::error::HttpError;
use crate::request::Request;
use crate::response::with_type;
use crate::server::{STACK_BYTES, State};

/// Lets a burst of records become one update.
const SETTLE: Duration = Duration::from_millis(15);
/// A quiet stream gets a comment this often, since proxies close one that is silent.
const HEARTBEAT: Duration = Duration::from_secs(20);

pub(crate) fn cards(state: &Arc<State>, request: &Admitted) -> Result<Response, HttpError> {
    let (mut sent, mut ready) = (BTreeMap::new(), "event: cards_ready\ndata: {}\n\n");
    follow(state.clone(), request, move |state, text| {
        let (listing, mut earlier) = (state.cards.list()?, std::mem::take(&mut sent));
        for (id, card) in listing.cards {
            // A card is made anew after each change.
            if earlier.remove(&id).is_none_or(|before| !Arc::ptr_eq(&before, &card)) {
                text.extend(["event: card\ndata: ", &card, "\n\n"]);
            }
            sent.insert(id, card);
        }
        text.extend(
            earlier.keys().map(|id| format!("event: card_removed\ndata: {}\n\n", json!({"run_id": id}))),
        );
        if listing.is_whole {
            text.push_str(std::mem::take(&mut ready));
        }
        Ok(listing.is_whole.then_some(listing.live))
    })
}

pub(crate) fn events(state: &Arc<State>, run: &Run, request: &Admitted) -> Result<Response, HttpError> {
    let (mut tail, mut run) = (Tail::open(&state.machine.places, &run.id)?, Run::new(run.id.clone()));
    follow(state.clone(), request, move |_, text| {
        for record in tail.read_new()? {
            text.extend(
                compatible::events(&mut run, record).iter().map(|event| format!("data: {event}\n\n")),
            );
        }
        Ok(Some(vec![run.id.clone()]))
    })
}

/// Streams from a thread of its own, until the client leaves or is signed out. `news` adds what there is to send,
/// and gives the runs to follow closely, or `None` if it has more already.
fn follow(
    state: Arc<State>,
    request: &Request,
    mut news: impl FnMut(&State, &mut String) -> Result<Option<Vec<RunId>>, HttpError> + Send + 'static,
) -> Result<Response, HttpError> {
    let request = request.clone();
    let mut watch = Watch::new(&state.machine.places)?;
    // A sign-out deletes a file in one of these.
    watch.add_deletions(&state.access.keys.folder)?;
    watch.add_deletions(&state.access.devices.folder)?;
    let (sender, receiver) = mpsc::channel(1);
    // The body holds one end, so the other wakes the thread when the connection closes.
    let (connected, disconnected) = UnixStream::pair()?;
    thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let _counted = state.streams.clone();
        while state.access.admit(&request).is_ok() {
            let (began, mut text) = (Instant::now(), String::new());
            let Ok(live) = news(&state, &mut text) else { break };
            // Resting as long as the reading took leaves a busy run at least half of this core.
            let rest = began.elapsed().min(Duration::from_secs(1));
            if sender.blocking_send(io::Result::Ok(text)).is_err() {
                break;
            }
            if let Some(live) = live {
                thread::sleep(rest);
                if !watch.wait(&live, disconnected.as_fd()).unwrap_or(false) {
                    break;
                }
            }
            thread::sleep(SETTLE);
        }
    })?;
    let texts = futures::stream::unfold((receiver, connected), |(mut receiver, connected)| async move {
        let text =
            timeout(HEARTBEAT, receiver.recv()).await.unwrap_or_else(|_| Some(Ok(":\n\n".to_owned())))?;
        Some((text, (receiver, connected)))
    });
    // Without this header, nginx holds events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], with_type("text/event-stream", Body::from_stream(texts)))
        .into_response())
}
