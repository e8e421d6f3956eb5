//! Following the records of another process's runs as they are written.

use std::collections::BTreeSet;

use hobble_history::{Catalog, HistoryError, Question, Run, Status, Tail};
use hobble_journal::{Asked, Record, RunId, Runs};
use hobble_policy::Places;

use super::{Batch, is_handed_over, task_name};
use crate::FlowError;

pub struct Follower<'a> {
    places: &'a Places,
    /// Set if the later runs of this batch are followed too.
    batch: Option<String>,
    /// The runs that are followed, or known not to be wanted.
    known: BTreeSet<RunId>,
    followed: Vec<Followed>,
}

pub struct Followed {
    /// As far as its records have been given out.
    pub run: Run,
    /// Its task's name, if `hobble do` began it.
    pub task: Option<String>,
    tail: Tail,
    is_live: bool,
}

impl Followed {
    /// That of its records, unless they say that it runs and no process holds it.
    pub fn status(&self) -> Status {
        if self.run.status == Status::Running && !self.is_live { Status::Abandoned } else { self.run.status }
    }
}

impl<'a> Follower<'a> {
    pub fn of_run(places: &'a Places, run: &Run) -> Result<Self, FlowError> {
        let mut follower = Self { places, batch: None, known: BTreeSet::new(), followed: Vec::new() };
        follower.add(run)?;
        Ok(follower)
    }

    /// Follows `run`, all the tasks that were handed over with it, and whatever its command begins from there on.
    pub fn of_batch(places: &'a Places, run: &Run) -> Result<Self, FlowError> {
        let mut known = BTreeSet::from_iter(Runs::new(places).list()?);
        known.retain(|id| *id <= run.id);
        let mut follower =
            Self { places, batch: run.batch().map(str::to_owned), known, followed: Vec::new() };
        let batch = Batch::of(&Catalog::open(places)?, run.clone());
        for run in batch.handed_over().filter(|other| other.id < run.id).chain([run]) {
            if is_unnamed(run) {
                follower.known.remove(&run.id);
            } else {
                follower.add(run)?;
            }
        }
        Ok(follower)
    }

    fn add(&mut self, run: &Run) -> Result<(), FlowError> {
        let (tail, task) =
            (Tail::open(self.places, &run.id)?, is_handed_over(run).then(|| task_name(run).to_owned()));
        self.followed.push(Followed { run: Run::new(run.id.clone()), task, tail, is_live: false });
        Ok(())
    }

    /// In the order in which they were found.
    pub fn followed(&self) -> &[Followed] {
        &self.followed
    }

    /// Gives `take` the records since the last call in the order of their times, each with its run's index in
    /// [`Self::followed`]. Returns whether more may come.
    pub fn poll<E: From<FlowError>>(
        &mut self,
        mut take: impl FnMut(usize, &Followed, &Record) -> Result<(), E>,
    ) -> Result<bool, E> {
        let runs = Runs::new(self.places);
        // Each lock is looked at before the records that it stands for, so that the last ones are not missed.
        let is_open = self.batch.as_ref().is_some_and(|name| runs.is_batch_open(name));
        self.find_later_runs()?;
        let mut new = Vec::new();
        for (index, one) in self.followed.iter_mut().enumerate() {
            one.is_live = runs.is_live(&one.run.id);
            // A clock that was set back must not change the order within a run.
            let mut time = one.run.updated;
            for record in one.tail.read_new().map_err(FlowError::from)? {
                time = time.max(record.time);
                new.push((time, index, record));
            }
        }
        new.sort_by_key(|(time, ..)| *time);
        for (_, index, record) in new {
            let Some(one) = self.followed.get_mut(index) else { continue };
            take(index, one, &record)?;
            one.run.apply(record);
        }
        Ok(is_open || self.followed.iter().any(|one| one.is_live))
    }

    fn find_later_runs(&mut self) -> Result<(), FlowError> {
        if self.batch.is_none() {
            return Ok(());
        }
        let mut ids = Runs::new(self.places).list()?;
        ids.retain(|id| !self.known.contains(id));
        for id in ids.into_iter().rev() {
            match Catalog::open(self.places)?.read(&id) {
                // It has no record yet.
                Err(HistoryError::NoSuchRun(_)) => continue,
                Ok(run) if is_unnamed(&run) => continue,
                Ok(run) if run.batch() == self.batch.as_deref() => self.add(&run)?,
                Ok(_) | Err(_) => {}
            }
            self.known.insert(id);
        }
        Ok(())
    }

    /// The questions that can be answered now, each with its run's index in [`Self::followed`].
    pub fn questions(&self) -> impl Iterator<Item = (usize, &Followed, &Question)> {
        let is_open = |run: &Run| run.tasks.is_empty() || run.tasks.iter().any(|task| task.closed.is_none());
        let open = self.followed.iter().enumerate().filter(move |(_, one)| is_open(&one.run));
        let all = open
            .flat_map(|(index, one)| one.run.questions.open().map(move |question| (index, one, question)));
        all.filter(|(_, one, question)| one.is_live || !matches!(question.asked, Asked::Call(_)))
    }
}

/// Whether the record that names its task is still to come.
fn is_unnamed(run: &Run) -> bool {
    is_handed_over(run) && run.tasks.is_empty() && run.status == Status::Running
}
