//! A graph's worktrees, settled before anything runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_broker::Machine;
use hobble_graph::{Start, TARGET, Work, Worktree};
use hobble_workspace::Workspace;

use super::{Lane, LaneError, LaneKind, Source, named};
use crate::prepare::{find_workspace, in_node};
use crate::{EngineError, Prepared};

impl Prepared {
    pub(crate) fn find_lanes(&self, machine: &Machine) -> Result<BTreeMap<String, Lane>, EngineError> {
        let mut lanes = BTreeMap::new();
        for (name, worktree) in self.file.graph.worktrees() {
            let lane = Lane {
                repository: self.repository(machine, worktree)?,
                from: match &worktree.from {
                    Start::Head => Source::Head,
                    Start::Ref(revision) => Source::Revision(revision.render(self)?),
                    Start::Worktree(parent) => Source::Lane(parent.clone()),
                },
                setup: worktree.setup.as_ref().map(|setup| setup.render(self)).transpose()?,
                copy: worktree.copy.clone(),
                is_shared: self
                    .file
                    .graph
                    .nodes()
                    .iter()
                    .filter(|node| node.worktree.as_ref() == Some(name))
                    .count()
                    > 1,
                kind: match (worktree.export, worktree.throwaway) {
                    (true, _) => LaneKind::Export,
                    (false, true) => LaneKind::Throwaway,
                    (false, false) => LaneKind::Branch,
                },
            };
            lanes.insert(name.clone(), lane);
        }
        for node in self.file.graph.nodes() {
            let Work::Merge { lanes: sources, .. } = &node.work else { continue };
            let repository = |name: &String| lanes.get(name).map(|lane| &lane.repository);
            let into = node.worktree.as_ref().and_then(repository);
            if let Some(other) = sources.iter().find(|source| *source != TARGET && repository(source) != into)
            {
                return Err(in_node(node, LaneError::OtherRepository(other.clone())));
            }
        }
        Ok(lanes)
    }

    fn repository(&self, machine: &Machine, worktree: &Worktree) -> Result<Workspace, EngineError> {
        let parent = |child: &&Worktree| match &child.from {
            Start::Worktree(parent) => self.file.graph.worktrees().get(parent),
            Start::Head | Start::Ref(_) => None,
        };
        let repo = std::iter::successors(Some(worktree), parent).last().and_then(|first| first.repo.as_ref());
        let chosen = self.workspace(machine, self.named_folder(repo).as_ref())?;
        let folder = self.folder(repo, self, &chosen).map_err(|error| match error {
            EngineError::OutsideWorkspace { path, .. } => LaneError::NotChosen(named(&[path])).into(),
            error => error,
        })?;
        let repository = find_workspace(machine, &folder)?;
        if !repository.root().join(".git").exists() {
            return Err(LaneError::NoRepository(named(&[folder])).into());
        }
        Ok(repository)
    }

    /// In a lane, no path means its root, and a path in the user's checkout the same place in the lane.
    pub(crate) fn path_in_lane(&self, lane: &Workspace, typed: &Path) -> PathBuf {
        let path = self.directory.join(typed);
        let inside = self.lanes.values().filter_map(|lane| path.strip_prefix(lane.repository.root()).ok());
        let inside = inside.filter(|_| typed != Path::new("")).min_by_key(|rest| rest.as_os_str().len());
        lane.root().join(inside.unwrap_or(typed))
    }
}
