//! A graph's worktrees, settled before anything runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_broker::Machine;
use hobble_graph::{Start, TARGET, Work, Worktree};
use hobble_workspace::Workspace;

use crate::prepare::in_node;
use crate::{EngineError, Prepared};
use hobble_checkouts::{CheckoutError, Source, WorktreeKind, WorktreeSpec, named};

impl Prepared {
    pub(crate) fn find_worktrees(
        &self,
        machine: &Machine,
    ) -> Result<BTreeMap<String, WorktreeSpec>, EngineError> {
        let mut worktrees = BTreeMap::new();
        for (name, worktree) in &self.file.graph.worktrees {
            let workers = self.file.graph.nodes().iter().filter(|node| node.worktree.as_ref() == Some(name));
            let spec = WorktreeSpec {
                repository: self.repository(machine, worktree)?,
                from: match &worktree.from {
                    Start::Head => Source::Head,
                    Start::Ref(revision) => Source::Revision(revision.render(&self.inputs)?),
                    Start::Worktree(parent) => Source::Worktree(parent.clone()),
                },
                setup: worktree.setup.as_ref().map(|setup| setup.render(&self.inputs)).transpose()?,
                copy: worktree.copy.clone(),
                is_shared: workers.count() > 1,
                kind: match (worktree.export, worktree.throwaway) {
                    (true, _) => WorktreeKind::Export,
                    (false, true) => WorktreeKind::Throwaway,
                    (false, false) => WorktreeKind::Branch,
                },
            };
            worktrees.insert(name.clone(), spec);
        }
        for node in self.file.graph.nodes() {
            let Work::Merge { sources, .. } = &node.work else { continue };
            let repository = |name: &String| worktrees.get(name).map(|spec| &spec.repository);
            let into = node.worktree.as_ref().and_then(repository);
            if let Some(other) = sources.iter().find(|source| *source != TARGET && repository(source) != into)
            {
                return Err(in_node(node, CheckoutError::OtherRepository(other.clone())));
            }
        }
        Ok(worktrees)
    }

    /// Whether one node can have to wait for another's worktree.
    pub(crate) fn shares_worktrees(&self) -> bool {
        self.worktrees.values().any(|spec| spec.is_shared || matches!(spec.from, Source::Worktree(_)))
            || self.file.graph.nodes().iter().any(|node| matches!(node.work, Work::Merge { .. }))
    }

    fn repository(&self, machine: &Machine, worktree: &Worktree) -> Result<Workspace, EngineError> {
        let repo = self.file.graph.repo_of(worktree);
        let chosen = self.workspace(machine, self.named_folder(repo).as_ref())?;
        let folder = self.folder(repo, &self.inputs, &chosen).map_err(|error| match error {
            EngineError::OutsideWorkspace { path, .. } => CheckoutError::NotChosen(named(&[path])).into(),
            error => error,
        })?;
        let repository = Workspace::find_for_run(&folder, &machine.places)?;
        if !repository.root().join(".git").exists() {
            return Err(CheckoutError::NoRepository(named(&[folder])).into());
        }
        Ok(repository)
    }

    /// Where a typed path leads in a worktree. No path means its root, and a path in the user's checkout the
    /// same place in the worktree.
    pub(crate) fn path_in_checkout(&self, spec: &Workspace, typed: &Path) -> PathBuf {
        let path = self.directory.join(typed);
        let inside =
            self.worktrees.values().filter_map(|spec| path.strip_prefix(spec.repository.root()).ok());
        let inside = inside.filter(|_| typed != Path::new("")).min_by_key(|rest| rest.as_os_str().len());
        spec.root().join(inside.unwrap_or(typed))
    }
}
