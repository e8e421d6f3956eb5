//! Runtimes that cannot serve for now. Nothing starts on one until its wait is over.

use std::collections::BTreeMap;
use std::time::Duration;

use hobble_policy::RuntimeName;

use super::{Time, Unit};

/// A clock that runs a little ahead of the provider's must not meet the limit again.
const MAX_MARGIN: Duration = Duration::from_secs(60);
/// The first wait and the longest, with each twice the one before.
const AFTER_LIMIT: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(15 * 60));
const AFTER_OUTAGE: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(5 * 60));
/// About half an hour. By then it may as well be a wrong address.
const MAX_OUTAGES_IN_A_ROW: u32 = 12;

/// The nodes that share one usage limit.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pool {
    Cli(RuntimeName),
    Replay,
}

#[derive(Default)]
pub(super) struct Holds(BTreeMap<Pool, Hold>);

#[derive(Default)]
pub(super) struct Hold {
    /// [`Time::MAX`] is the rest of the invocation.
    until: Option<Time>,
    kept: Vec<Unit>,
    waited: Duration,
    in_a_row: u32,
}

impl Hold {
    /// When to go on after a usage limit. `None` if that would be more than `max_wait` in all.
    pub(super) fn after_limit(&self, resets: Option<Time>, now: Time, max_wait: Duration) -> Option<Time> {
        let stated = resets.filter(|at| *at > now).map(|at| at + ((at - now) / 20).min(MAX_MARGIN));
        self.within(stated.unwrap_or(now + self.backoff(AFTER_LIMIT)), now, max_wait)
    }

    pub(super) fn after_outage(&self, now: Time, max_wait: Duration) -> Option<Time> {
        let until = self.within(now + self.backoff(AFTER_OUTAGE), now, max_wait);
        until.filter(|_| self.in_a_row < MAX_OUTAGES_IN_A_ROW)
    }

    fn backoff(&self, (first, longest): (Duration, Duration)) -> Duration {
        // Nodes that were running side by side met the same outage, and share its wait.
        match self.until {
            Some(_) => Duration::ZERO,
            None => first.saturating_mul(2_u32.saturating_pow(self.in_a_row)).min(longest),
        }
    }

    fn within(&self, until: Time, now: Time, max_wait: Duration) -> Option<Time> {
        let from = self.until.unwrap_or(now).max(now);
        (from != Time::MAX && self.waited + until.saturating_sub(from) <= max_wait).then(|| until.max(from))
    }
}

impl Holds {
    pub(super) fn of(&self, pool: &Pool) -> &Hold {
        static NONE: Hold = Hold { until: None, kept: Vec::new(), waited: Duration::ZERO, in_a_row: 0 };
        self.0.get(pool).unwrap_or(&NONE)
    }

    pub(super) fn hold(&mut self, pool: &Pool, unit: Unit, until: Option<Time>, now: Time) {
        let hold = self.0.entry(pool.clone()).or_default();
        hold.in_a_row += u32::from(hold.until.is_none());
        hold.waited += until.unwrap_or(now).saturating_sub(hold.until.unwrap_or(now).max(now));
        hold.until = hold.until.max(Some(until.unwrap_or(Time::MAX)));
        hold.kept.push(unit);
    }

    pub(super) fn note_service(&mut self, pool: &Pool) {
        self.0.entry(pool.clone()).or_default().in_a_row = 0;
    }

    /// Takes `unit` if its runtime is held.
    pub(super) fn keeps(&mut self, pool: &Pool, unit: Unit) -> bool {
        self.0.get_mut(pool).filter(|hold| hold.until.is_some()).map(|hold| hold.kept.push(unit)).is_some()
    }

    pub(super) fn release(&mut self, now: Time) -> Vec<Unit> {
        let over =
            self.0.values_mut().filter_map(|hold| hold.until.take_if(|until| *until <= now).map(|_| hold));
        over.flat_map(|hold| std::mem::take(&mut hold.kept)).collect()
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(&Unit) -> bool) {
        self.0.values_mut().for_each(|hold| hold.kept.retain(&is_kept));
    }

    pub(super) fn keeps_any(&self) -> bool {
        self.0.values().any(|hold| !hold.kept.is_empty())
    }

    pub(super) fn next_end(&self) -> Option<Time> {
        let ends = self.0.values().filter(|hold| !hold.kept.is_empty()).filter_map(|hold| hold.until);
        ends.filter(|until| *until != Time::MAX).min()
    }
}
