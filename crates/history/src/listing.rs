//! Runs as they are listed: a baseline, a planner, an assessor, an earlier cycle or the check of a merge goes under the
//! run that it served.

use std::collections::{BTreeMap, BTreeSet};

use hobble_journal::Purpose;

use crate::Run;

pub struct Listed {
    pub run: Run,
    /// The runs that only served it, oldest first.
    pub folded: Vec<Run>,
    /// The names of the tasks that it has merged.
    pub merged: Vec<String>,
}

impl Listed {
    /// `runs` are newest first, and stay so. What served several tasks goes under the first of them.
    pub fn fold(runs: Vec<Run>) -> Vec<Self> {
        let tasks = runs.iter().flat_map(|run| &run.tasks);
        let replaced = BTreeSet::from_iter(tasks.filter_map(|task| task.spec.replaces.clone()));
        // A plan that is carried out in place has no task, but it has a file.
        let is_work = |run: &Run| {
            let has_file = matches!(&run.purpose, Purpose::Graph(source) if source.is_on_disk);
            (has_file || !run.tasks.is_empty()) && !replaced.contains(run.id.as_str())
        };
        let heads = runs.iter().filter(|run| is_work(run));
        let heads =
            BTreeMap::from_iter(heads.filter_map(|run| Some((run.batch()?.to_owned(), run.id.clone()))));
        let mut merged = BTreeMap::<_, Vec<_>>::new();
        for task in runs.iter().rev().flat_map(|run| &run.tasks) {
            for by in &task.merged_by {
                merged.entry(by.clone()).or_default().push(task.spec.name.clone());
            }
        }
        let head_of_batch = |run: &Run| heads.get(run.batch()?).filter(|_| !is_work(run));
        let tops = runs.iter().map(|run| (run.id.to_string(), head_of_batch(run).unwrap_or(&run.id).clone()));
        let tops = BTreeMap::from_iter(tops);
        let (mut listed, mut folded) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for run in runs {
            let head = match &run.purpose {
                Purpose::Check { of } => tops.get(of),
                _ => head_of_batch(&run),
            };
            match head {
                Some(head) => folded.entry(head).or_default().insert(0, run),
                None => listed.push(run),
            }
        }
        let complete = |run: Run| Self {
            folded: folded.remove(&run.id).unwrap_or_default(),
            merged: merged.remove(run.id.as_str()).unwrap_or_default(),
            run,
        };
        listed.into_iter().map(complete).collect()
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.folded.iter().chain([&self.run])
    }
}
