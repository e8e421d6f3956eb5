//! Shares a recursive walk among a few threads. Unlike in a pool that steals work, a waiting thread takes on
//! nothing else, so a deep tree bounds each thread's stack and open folders.

use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::thread;

const MAX_THREADS: usize = 6;

#[derive(Default)]
pub(crate) struct Threads {
    spare: AtomicIsize,
    are_several: bool,
}

impl Threads {
    pub(crate) fn one_per_core() -> Self {
        Self::new(thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS))
    }

    /// For work that may mostly wait for the disk.
    pub(crate) fn most() -> Self {
        Self::new(MAX_THREADS)
    }

    fn new(count: usize) -> Self {
        Self { spare: AtomicIsize::new(count as isize - 1), are_several: count > 1 }
    }

    /// The results in order, or a failure. Help is called only at an item that `is_worth_help`.
    pub(crate) fn map<T: Sync, R: Send, E: Send>(
        &self,
        items: &[T],
        is_worth_help: impl Fn(&T) -> bool,
        work: impl Fn(usize, &T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        if !self.are_several || !items.iter().any(&is_worth_help) {
            return items.iter().enumerate().map(|(at, item)| work(at, item)).collect();
        }
        let next = AtomicUsize::new(0);
        let share = |before_each: &mut dyn FnMut(usize, &T)| {
            let mut done = Vec::new();
            loop {
                let at = next.fetch_add(1, Relaxed);
                let Some(item) = items.get(at) else { return Ok(done) };
                before_each(at, item);
                done.push((at, work(at, item).inspect_err(|_| next.store(items.len(), Relaxed))?));
            }
        };
        let help = || {
            let done = share(&mut |_, _| {});
            self.spare.fetch_add(1, Relaxed);
            done
        };
        let mut done = thread::scope(|scope| {
            let mut helpers = Vec::new();
            let own = share(&mut |at, item| {
                while at + 1 + helpers.len() < items.len() && is_worth_help(item) && self.take_spare() {
                    // A thread that cannot be started costs only time.
                    helpers.extend(thread::Builder::new().spawn_scoped(scope, help));
                }
            });
            let lent = isize::from(!helpers.is_empty());
            self.spare.fetch_add(lent, Relaxed);
            let joined = helpers.into_iter().map(|helper| helper.join());
            let shares =
                Vec::from_iter(joined.map(|done| done.unwrap_or_else(|p| std::panic::resume_unwind(p))));
            self.spare.fetch_sub(lent, Relaxed);
            shares.into_iter().try_fold(own?, |mut all, share| {
                all.extend(share?);
                Ok(all)
            })
        })?;
        done.sort_by_key(|(at, _)| *at);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    fn take_spare(&self) -> bool {
        self.spare.fetch_update(Relaxed, Relaxed, |spare| (spare > 0).then_some(spare - 1)).is_ok()
    }
}
