//! Runs as they are listed: a baseline, a planner, an assessor or an earlier cycle goes under the run that it served.

use std::collections::{BTreeMap, BTreeSet};

use hobble_journal::Purpose;

use crate::Run;

pub struct Listed {
    pub run: Run,
    /// The runs of its batch that only served it, oldest first.
    pub folded: Vec<Run>,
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
        let (mut listed, mut folded) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for run in runs {
            match run.batch().and_then(|batch| heads.get(batch)) {
                Some(head) if !is_work(&run) => folded.entry(head).or_default().insert(0, run),
                _ => listed.push(run),
            }
        }
        listed
            .into_iter()
            .map(|run| Self { folded: folded.remove(&run.id).unwrap_or_default(), run })
            .collect()
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.folded.iter().chain([&self.run])
    }
}
