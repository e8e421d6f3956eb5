//! The slots of the [queue](crate::queue) that a run's attempts hold. An attempt gives its slot up while it waits for
//! an answer, so that it holds up no other task, and takes one again before it goes on.

use hobble_journal::Event;
use parking_lot::Mutex;

use crate::{Broker, BrokerError, Place, Queue, Stop};

#[derive(Default)]
pub(crate) struct Slots(Mutex<Vec<SlotHolder>>);

pub struct SlotHolder {
    pub node: String,
    /// The attempt's own, by which its setup, its agent and its check are known.
    pub stop: Stop,
    /// Another node of the run may be waiting for its worktree, with a slot in hand. To wait for that slot would be a
    /// deadlock, so after an answer this one goes on without one if the run holds any.
    pub may_be_awaited: bool,
    pub slot: Option<Place>,
}

/// A slot that has been given up for a question.
pub(crate) struct GivenUp {
    node: String,
    queue: Queue,
    may_be_awaited: bool,
}

impl Broker<'_> {
    /// Runs an attempt, and gives back the slot that it has at its end.
    pub fn with_slot<T>(&self, holder: SlotHolder, attempt: impl FnOnce() -> T) -> (T, Option<Place>) {
        let (holders, stop) = (&self.slots().0, holder.stop.clone());
        holders.lock().push(holder);
        let result = attempt();
        let own = holders.lock().extract_if(.., |holder| holder.stop.is(&stop)).next();
        (result, own.and_then(|holder| holder.slot))
    }

    pub(crate) fn give_up_slot(&self, stop: &Stop) -> Option<GivenUp> {
        let mut holders = self.slots().0.lock();
        let holder = holders.iter_mut().find(|holder| holder.stop.is(stop))?;
        let queue = holder.slot.take()?.queue().clone();
        Some(GivenUp { node: holder.node.clone(), queue, may_be_awaited: holder.may_be_awaited })
    }

    pub(crate) fn take_slot_again(
        &self,
        GivenUp { node, queue, may_be_awaited }: GivenUp,
        stop: &Stop,
    ) -> Result<(), BrokerError> {
        let (holders, mut place) = (&self.slots().0, queue.join()?);
        let mut has_slot = place.has_turn()?;
        if !has_slot && stop.reason().is_none() {
            let why = self.masker().mask(&queue.awaited());
            self.record(Event::NodeQueued { node: node.clone(), why, until: None })?;
            has_slot =
                place.wait(stop, || may_be_awaited && holders.lock().iter().any(|one| one.slot.is_some()))?;
            self.record(Event::NodeContinued { node })?;
        }
        if has_slot && let Some(holder) = holders.lock().iter_mut().find(|holder| holder.stop.is(stop)) {
            holder.slot = Some(place);
        }
        Ok(())
    }
}
