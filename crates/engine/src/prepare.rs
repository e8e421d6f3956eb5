//! Preparing a graph to run. All that can be found wrong with it is found here, before anything is spent.

mod worktrees;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use hobble_broker::Machine;
use hobble_checkouts::WorktreeSpec;
use hobble_graph::{Node, NodeId, Template, Values};
use hobble_workspace::Workspace;

use crate::trust::folder_loosening;
use crate::{EngineError, GraphFile};

/// A graph with all its inputs, and a workspace for each node.
pub struct Prepared {
    pub file: GraphFile,
    pub(crate) inputs: BTreeMap<String, String>,
    /// The inputs as the user gave them, without the defaults.
    pub(crate) given: BTreeMap<String, String>,
    /// Where hobble was started, which relative folders count from.
    pub(crate) directory: PathBuf,
    /// Each node's workspace. For a node in a worktree, this is the repository that the worktree is made
    /// from.
    pub(crate) workspaces: BTreeMap<NodeId, Workspace>,
    pub(crate) worktrees: BTreeMap<String, WorktreeSpec>,
    checkouts_folder: PathBuf,
}

/// A folder that may lie outside the project, by who named it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Named {
    User(String),
    File(String),
}

impl Prepared {
    /// Checks the file's trust and inputs, and settles the workspaces before any agent has had the chance to
    /// plant a link or write a path. `chosen_runtimes` are those that the user named, which need no trust.
    pub fn new(
        machine: &Machine,
        file: GraphFile,
        inputs: BTreeMap<String, String>,
        directory: &Path,
        chosen_runtimes: &[String],
    ) -> Result<Self, EngineError> {
        file.require_trust(machine, chosen_runtimes)?;
        let given = inputs.clone();
        let inputs = file.graph.bind(inputs)?;
        let mut prepared = Self {
            file,
            inputs,
            given,
            directory: directory.to_owned(),
            workspaces: BTreeMap::new(),
            worktrees: BTreeMap::new(),
            checkouts_folder: machine.places.worktrees().to_owned(),
        };
        prepared.worktrees = prepared.find_worktrees(machine)?;
        let mut found: BTreeMap<Option<Named>, Workspace> = BTreeMap::new();
        for (id, node) in prepared.file.graph.ids().zip(prepared.file.graph.nodes()) {
            if let Some(worktree) = node.worktree.as_ref().and_then(|name| prepared.worktrees.get(name)) {
                prepared.workspaces.insert(id, worktree.repository.clone());
                continue;
            }
            let chosen_by = prepared.named_folder(node.cwd.as_ref());
            let workspace = match found.get(&chosen_by) {
                Some(workspace) => workspace.clone(),
                None => prepared.workspace(machine, chosen_by.as_ref())?,
            };
            prepared.check_folders(node, &workspace).map_err(|error| in_node(node, error))?;
            prepared.workspaces.insert(id, found.entry(chosen_by).or_insert(workspace).clone());
        }
        Ok(prepared)
    }

    pub(crate) fn named_folder(&self, template: Option<&Template>) -> Option<Named> {
        let template = template?;
        match template.leading_input().and_then(|name| self.given.get(name)) {
            Some(given) => Some(Named::User(given.clone())),
            None => self.file.graph.folder_named_by(template).map(Named::File),
        }
    }

    pub(crate) fn workspace(
        &self,
        machine: &Machine,
        chosen: Option<&Named>,
    ) -> Result<Workspace, EngineError> {
        let project = || Workspace::find_for_run(&self.directory, &machine.places);
        let Some(Named::User(path) | Named::File(path)) = chosen else { return Ok(project()?) };
        let named = self.directory.join(path);
        // A folder of the project may not exist until an earlier node has made it.
        let existing =
            named.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
        match project() {
            Ok(project) if existing.starts_with(project.root()) => Ok(project),
            _ => {
                if let Some(Named::File(path)) = chosen {
                    self.file.require_trust_for(&machine.places, vec![folder_loosening(path)])?;
                }
                Ok(Workspace::find_for_run(&named, &machine.places)?)
            }
        }
    }

    /// Checks those of a node's folders that exist and are known by now. Each is checked again when it is
    /// used.
    fn check_folders(&self, node: &Node, workspace: &Workspace) -> Result<(), EngineError> {
        for template in node.cwd.iter().chain(node.check.verify.iter().flat_map(|verify| &verify.cwd)) {
            let folder = self.folder(Some(template), &self.inputs, workspace);
            if let Err(error @ EngineError::OutsideWorkspace { .. }) = folder {
                return Err(error);
            }
        }
        Ok(())
    }

    pub(crate) fn folder(
        &self,
        template: Option<&Template>,
        values: &dyn Values,
        workspace: &Workspace,
    ) -> Result<PathBuf, EngineError> {
        let typed = template.map(|template| template.render(values)).transpose()?.unwrap_or_default();
        self.folder_at(&typed, workspace)
    }

    pub(crate) fn folder_at(&self, typed: &str, workspace: &Workspace) -> Result<PathBuf, EngineError> {
        let is_checkout = workspace.root().starts_with(&self.checkouts_folder)
            && !self.directory.starts_with(workspace.root());
        let path = if is_checkout {
            self.path_in_checkout(workspace, typed.as_ref())
        } else {
            self.directory.join(typed)
        };
        let directory =
            |real: PathBuf| real.is_dir().then_some(real).ok_or(io::ErrorKind::NotADirectory.into());
        let path =
            path.canonicalize().and_then(directory).map_err(|cause| EngineError::NoFolder { path, cause })?;
        if path.starts_with(workspace.root()) {
            Ok(path)
        } else {
            Err(EngineError::OutsideWorkspace { path, workspace: workspace.root().to_owned() })
        }
    }

    pub(crate) fn workspace_of(&self, node: NodeId) -> Result<&Workspace, EngineError> {
        let unknown = || EngineError::NoNode(self.file.graph.node(node).id.clone());
        self.workspaces.get(&node).ok_or_else(unknown)
    }

    pub(crate) fn distinct_workspaces(&self) -> Vec<Workspace> {
        let repositories = self.worktrees.values().map(|worktree| &worktree.repository);
        self.workspaces.values().chain(repositories).collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }
}

pub(crate) fn in_node(node: &Node, cause: impl Into<EngineError>) -> EngineError {
    EngineError::Node { node: node.id.clone(), cause: Box::new(cause.into()) }
}
