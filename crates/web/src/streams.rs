//! Server-sent events. Each stream reads the journals for itself, so a stalled one holds up nothing else.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use hobble_history::{Tail, Watch};
use hobble_journal::RunId;
use serde_json::json;

use crate::compatible::Events;
use crate::error::Failure;
use crate::http::{Request, begin_events};
use crate::routes::Handled;
use crate::server::State;

/// Lets a burst of records become one update.
const SETTLE: Duration = Duration::from_millis(15);

pub(crate) fn cards(state: &State, request: &Request, stream: &TcpStream) -> Handled {
    let (mut sent, mut ready) = (BTreeMap::new(), "event: cards_ready\ndata: {}\n\n");
    follow(state, request, stream, |text| {
        let (listing, mut earlier) = (state.cards.list()?, std::mem::take(&mut sent));
        for (id, card) in listing.cards {
            if earlier.remove(&id) != Some(card.revision) {
                text.extend(["event: card\ndata: ", &card.json, "\n\n"]);
            }
            sent.insert(id, card.revision);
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

pub(crate) fn events(state: &State, request: &Request, run: &RunId, stream: &TcpStream) -> Handled {
    let (mut tail, mut events, mut seen) = (Tail::open(&state.machine.places, run)?, Events::new(run), 0);
    follow(state, request, stream, |text| {
        for record in tail.records()?.iter().skip(seen) {
            text.extend(events.of(record).iter().map(|event| format!("data: {event}\n\n")));
            seen += 1;
        }
        Ok(Some(vec![run.clone()]))
    })
}

/// `news` adds what there is to send, and gives the runs to follow closely, or `None` if it has more already.
fn follow(
    state: &State,
    request: &Request,
    mut stream: &TcpStream,
    mut news: impl FnMut(&mut String) -> Result<Option<Vec<RunId>>, Failure>,
) -> Handled {
    let (mut watch, _counted) = (Watch::new(&state.machine.places)?, state.audience.clone());
    begin_events(stream)?;
    // A sign-out also ends the streams that are open.
    while state.door.admit(request).is_ok() {
        let (began, mut text) = (Instant::now(), String::new());
        let Ok(live) = news(&mut text) else { break };
        // Resting as long as the reading took leaves a busy run at least half of this core.
        let rest = began.elapsed().min(Duration::from_secs(1));
        if stream.write_all(text.as_bytes()).is_err() {
            break;
        }
        if let Some(live) = live {
            thread::sleep(rest);
            if !watch.wait(&live, stream.as_fd()).unwrap_or(false) {
                break;
            }
        }
        thread::sleep(SETTLE);
    }
    Ok(None)
}
