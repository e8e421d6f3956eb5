//! SIGINT, SIGTERM and SIGHUP. The first triggers a [`Stop`], so that the work ends in order and is recorded. A
//! later one ends hobble, but never in the middle of a change to the user's repository or files.

use std::path::Path;
use std::sync::Once;
use std::{io, thread};

use hobble_broker::{Stop, StopReason};
use hobble_checkouts::exit;
use hobble_workspace::LongWait;
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::output::{Colour, aside, labelled, note};

/// The stop that ends a wait for a project's restore points.
static ENDS_WAITS: Mutex<Option<Stop>> = Mutex::new(None);

/// Says so when another process holds a project's restore points for long, and lets a signal end that wait.
pub(crate) fn announce_long_waits() {
    let announce = |_: &Path| {
        note("waiting for another hobble, which is using this project's restore points. Ctrl-C stops waiting")
    };
    let is_given_up = || ENDS_WAITS.lock().as_ref().is_some_and(|stop| stop.reason().is_some());
    LongWait { announce, is_given_up }.install();
}

pub(crate) fn give_up_waits_on(stop: Option<&Stop>) {
    *ENDS_WAITS.lock() = stop.cloned();
}

/// Handles the signals from now on, and returns the stop that the first one triggers.
pub(crate) fn stop_on_signals() -> io::Result<Stop> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let stop = Stop::default();
    give_up_waits_on(Some(&stop));
    let theirs = stop.clone();
    thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            if theirs.reason().is_some() {
                end_unless_writing(|| drop(emulate_default_handler(signal)));
            }
            theirs.trigger(StopReason::Cancelled);
        }
    })?;
    Ok(stop)
}

/// Calls `end`, which ends hobble, unless that would leave the user's repository or files half changed.
pub(crate) fn end_unless_writing(end: impl FnOnce()) {
    if let Some(_exit) = exit::try_lock() {
        return end();
    }
    // Said once and on another thread, so that a terminal which takes no output cannot hold up later signals.
    static SAID: Once = Once::new();
    SAID.call_once(|| {
        let note = labelled("note", Colour::Yellow, "a change to your project is being finished first");
        let _ = thread::Builder::new().spawn(move || aside(&note));
    });
}
