//! SIGINT, SIGTERM and SIGHUP. The first triggers a [`Stop`], so that the work ends in order and is recorded. A
//! later one ends hobble, but never in the middle of a change to the user's repository or files. An
//! unattended command takes no notice of SIGHUP.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::{Arc, Once, OnceLock};
use std::thread;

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

/// Set for an unattended command: whether it began at a terminal.
static UNATTENDED: OnceLock<bool> = OnceLock::new();

/// Makes this command an unattended one, which goes on when its terminal is closed.
pub(crate) fn outlive_terminal() -> io::Result<()> {
    UNATTENDED.get_or_init(has_terminal);
    // A handler, since an ignored signal would stay ignored in every program that hobble starts.
    signal_hook::flag::register(SIGHUP, Arc::default()).map(drop)
}

pub(super) fn is_unattended() -> bool {
    UNATTENDED.get().is_some()
}

/// For an unattended command, this stays so when the terminal is closed.
pub(super) fn has_terminal() -> bool {
    UNATTENDED.get() == Some(&true) || io::stdin().is_terminal() || io::stderr().is_terminal()
}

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
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    if !is_unattended() {
        signals.add_signal(SIGHUP)?;
    }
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
