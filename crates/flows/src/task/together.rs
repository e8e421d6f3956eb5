//! Running the tasks of a batch side by side, each on a thread of its own. They are put on record in order, and
//! no work starts before the last one is, so a kill loses none. The engine has each wait for its turn.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, ScopedJoinHandle};

use hobble_broker::{Stop, User};
use hobble_engine::EngineError;
use hobble_journal::{Answer, Event, Question, Record, RunId};
use hobble_policy::Places;
use parking_lot::{Mutex, RwLock};

/// An error that ended one task.
pub struct Trouble {
    pub task: String,
    pub error: EngineError,
}

/// A task's run, if it came to have one, and its error.
type Ended = (Option<RunId>, Option<Trouble>);

/// A task's user, which also tells when the task is on record.
struct Starting<'a, U> {
    user: U,
    run: Mutex<Option<RunId>>,
    on_record: Sender<()>,
    /// Held for writing until all the tasks are on record.
    all_on_record: &'a RwLock<()>,
}

impl<U: User> User for Starting<'_, U> {
    fn ask(&self, node: Option<&str>, question: &Question, stop: &Stop) -> Answer {
        self.user.ask(node, question, stop)
    }

    fn can_be_waited_for(&self) -> bool {
        self.user.can_be_waited_for()
    }

    fn meet(&self, run: &RunId) {
        *self.run.lock() = Some(run.clone());
        self.user.meet(run);
    }

    fn begun(&self, places: &Places, run: &RunId) {
        self.user.begun(places, run);
        let _ = self.on_record.send(());
    }

    fn observe(&self, record: &Record) {
        if matches!(record.event, Event::NodeStarted { .. }) {
            drop(self.all_on_record.read());
        }
        self.user.observe(record);
    }
}

/// Runs each task's job, and gives the runs. `stop` ends them all, and nothing else that ends one touches
/// another. If the first cannot even begin, as without a login, that is the error and no other is tried.
pub(super) fn run<U: User + Send>(
    jobs: Vec<(String, impl FnOnce(&dyn User, &Stop) -> Result<RunId, EngineError> + Send)>,
    user_of: impl Fn(&str) -> U,
    stop: &Stop,
) -> Result<(Vec<RunId>, Vec<Trouble>), EngineError> {
    let all_on_record = &RwLock::new(());
    let join =
        |thread: ScopedJoinHandle<'_, Ended>| thread.join().unwrap_or_else(|panic| resume_unwind(panic));
    thread::scope(|scope| {
        let (starting, mut threads, mut ended) = (all_on_record.write(), Vec::new(), Vec::new());
        for (number, (task, job)) in jobs.into_iter().enumerate() {
            let (on_record, is_on_record) = mpsc::channel();
            let user = Starting { user: user_of(&task), run: Mutex::default(), on_record, all_on_record };
            let thread = scope.spawn(move || {
                let trouble =
                    job(&user, &stop.or(&Stop::default())).err().map(|error| Trouble { task, error });
                (user.run.into_inner(), trouble)
            });
            if is_on_record.recv().is_ok() {
                threads.push(thread);
                continue;
            }
            match join(thread) {
                (_, Some(trouble)) if number == 0 => return Err(trouble.error),
                early => ended.push(early),
            }
        }
        drop(starting);
        let (runs, troubles): (Vec<_>, Vec<_>) = threads.into_iter().map(join).chain(ended).unzip();
        Ok((runs.into_iter().flatten().collect(), troubles.into_iter().flatten().collect()))
    })
}
