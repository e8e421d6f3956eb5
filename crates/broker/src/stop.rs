//! Cancellation and time limits. Stopping ends the sandboxes, which wakes all that waits on them.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use parking_lot::{Condvar, Mutex, MutexGuard};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Cancelled,
    TimedOut(Duration),
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("stopped before it had finished"),
            Self::TimedOut(limit) => write!(f, "timed out after {limit:?}"),
        }
    }
}

#[derive(Clone, Default)]
pub struct Stop(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    reason: Option<StopReason>,
    hooks: Vec<Box<dyn FnOnce() + Send>>,
    open_questions: usize,
    limit_running: bool,
}

impl Stop {
    pub fn trigger(&self, reason: StopReason) {
        let mut state = self.state();
        state.reason.get_or_insert(reason);
        let hooks = mem::take(&mut state.hooks);
        drop(state);
        hooks.into_iter().for_each(|hook| hook());
    }

    pub fn reason(&self) -> Option<StopReason> {
        self.state().reason
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Calls `hook` when this is triggered, or now if it has been.
    pub fn on_trigger(&self, hook: impl FnOnce() + Send + 'static) {
        let mut state = self.state();
        if state.reason.is_none() {
            return state.hooks.push(Box::new(hook));
        }
        drop(state);
        hook();
    }

    /// One that is triggered by either.
    pub fn or(&self, other: &Self) -> Self {
        let either = Self::default();
        for (cause, either) in [self, other].map(|cause| (cause, either.clone())) {
            cause.on_trigger(move || either.trigger(StopReason::Cancelled));
        }
        either
    }

    /// Triggers if `work` takes longer than `limit`, not counting time spent waiting for the user.
    pub fn within<T>(&self, limit: Duration, work: impl FnOnce() -> T) -> T {
        self.change(|state| state.limit_running = true);
        thread::scope(|scope| {
            scope.spawn(|| self.count_down(limit));
            let result = work();
            self.change(|state| state.limit_running = false);
            result
        })
    }

    pub(crate) fn with_clock_paused<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.change(|state| state.open_questions += 1);
        let result = wait();
        self.change(|state| state.open_questions -= 1);
        result
    }

    fn count_down(&self, limit: Duration) {
        let changed = &self.0.1;
        let (mut state, mut left) = (self.state(), limit);
        while state.limit_running {
            if state.open_questions > 0 {
                changed.wait(&mut state);
            } else if left.is_zero() {
                drop(state);
                return self.trigger(StopReason::TimedOut(limit));
            } else {
                let began = Instant::now();
                changed.wait_for(&mut state, left);
                left = left.saturating_sub(began.elapsed());
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.0.1.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_limit_wakes_what_waits() {
        let (stop, (wake, woken)) = (Stop::default(), mpsc::channel());
        stop.on_trigger(move || wake.send(()).unwrap());
        stop.within(Duration::ZERO, || woken.recv().unwrap());
        assert_eq!(stop.reason(), Some(StopReason::TimedOut(Duration::ZERO)));
    }

    #[test]
    fn the_clock_stands_still_during_a_question() {
        let (stop, (wake, woken)) = (Stop::default(), mpsc::channel());
        stop.on_trigger(move || wake.send(()).unwrap());
        let waited = stop.with_clock_paused(|| {
            stop.within(Duration::ZERO, || woken.recv_timeout(Duration::from_millis(20)))
        });
        assert!(waited.is_err() && stop.reason().is_none());
    }
}
