//! All that can be found wrong with a run before it starts, and so before anything is spent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hobble_agents::Replay;
use hobble_broker::Machine;
use hobble_graph::{
    Diagnostics, Graph, MAX_FILE_BYTES, Node, NodeId, PermissionMode, Runtime, Template, Values, Work,
};
use hobble_guard::ToolLimit;
use hobble_workspace::Workspace;

use crate::EngineError;

pub struct GraphFile {
    pub graph: Graph,
    pub warnings: Diagnostics,
    pub(crate) path: PathBuf,
    pub(crate) text: String,
    pub(crate) tools: BTreeMap<NodeId, ToolLimit>,
    /// By the path that the graph gives.
    pub(crate) scripts: BTreeMap<PathBuf, Replay>,
}

impl GraphFile {
    pub fn load(path: &Path) -> Result<Self, EngineError> {
        let text =
            read_bounded(path).map_err(|cause| EngineError::GraphFile { file: path.to_owned(), cause })?;
        let loaded = hobble_graph::load(&path.to_string_lossy(), &text)?;
        let (mut tools, mut scripts) = (BTreeMap::new(), BTreeMap::new());
        for id in loaded.graph.ids() {
            let node = loaded.graph.node(id);
            let limit = ToolLimit::parse(&node.allowed_tools).map_err(|error| in_node(node, error))?;
            tools.insert(
                id,
                if node.permission_mode == PermissionMode::Bypass { ToolLimit::default() } else { limit },
            );
            if let Work::Agent { runtime: Runtime::Replay { script }, .. } = &node.work
                && !scripts.contains_key(script)
            {
                let replay = Replay::load(&path.with_file_name("").join(script));
                scripts.insert(script.clone(), replay.map_err(|error| in_node(node, error))?);
            }
        }
        Ok(Self {
            graph: loaded.graph,
            warnings: loaded.warnings,
            path: path.to_owned(),
            text,
            tools,
            scripts,
        })
    }
}

fn read_bounded(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    io::read_to_string(file.take(MAX_FILE_BYTES + 1))
}

/// A graph with all its inputs, and a workspace for each node.
pub struct Prepared {
    pub file: GraphFile,
    pub(crate) inputs: BTreeMap<String, String>,
    /// Where hobble was started, which relative folders count from.
    pub(crate) directory: PathBuf,
    pub(crate) workspaces: BTreeMap<NodeId, Workspace>,
}

impl Prepared {
    /// Workspaces are settled here, before any agent has had the chance to plant a link or write a path.
    pub fn new(
        machine: &Machine,
        file: GraphFile,
        inputs: BTreeMap<String, String>,
        directory: &Path,
    ) -> Result<Self, EngineError> {
        let missing = file.graph.used_inputs().into_iter().filter(|name| !inputs.contains_key(*name));
        let missing: Vec<String> = missing.map(str::to_owned).collect();
        if !missing.is_empty() {
            return Err(EngineError::MissingInputs(missing));
        }
        let mut prepared =
            Self { file, inputs, directory: directory.to_owned(), workspaces: BTreeMap::new() };
        let mut found: BTreeMap<Option<&str>, Workspace> = BTreeMap::new();
        let mut workspaces = BTreeMap::new();
        for id in prepared.file.graph.ids() {
            let node = prepared.file.graph.node(id);
            let chosen_by = node.cwd.as_ref().and_then(Template::leading_input);
            let workspace = match found.get(&chosen_by) {
                Some(workspace) => workspace.clone(),
                None => prepared.workspace(machine, chosen_by)?,
            };
            prepared.check_folders(node, &workspace).map_err(|error| in_node(node, error))?;
            workspaces.insert(id, found.entry(chosen_by).or_insert(workspace).clone());
        }
        prepared.workspaces = workspaces;
        Ok(prepared)
    }

    fn workspace(&self, machine: &Machine, input: Option<&str>) -> Result<Workspace, EngineError> {
        let project = || find_workspace(machine, &self.directory);
        let Some(named) = input.and_then(|name| self.inputs.get(name)).map(|path| self.directory.join(path))
        else {
            return project();
        };
        // A folder of the project may not exist until an earlier node has made it.
        let existing =
            named.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
        match project() {
            Ok(project) if existing.starts_with(project.root()) => Ok(project),
            _ => find_workspace(machine, &named),
        }
    }

    /// Those that exist and are known by now. Each is checked again when it is used.
    fn check_folders(&self, node: &Node, workspace: &Workspace) -> Result<(), EngineError> {
        for template in node.cwd.iter().chain(node.check.verify().and_then(|verify| verify.cwd.as_ref())) {
            if let Err(error @ EngineError::OutsideWorkspace { .. }) =
                self.folder(Some(template), self, workspace)
            {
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
        let path = self
            .directory
            .join(template.map(|template| template.render(values)).transpose()?.unwrap_or_default());
        let real = path
            .canonicalize()
            .and_then(|real| real.is_dir().then_some(real).ok_or(io::ErrorKind::NotADirectory.into()));
        let path = real.map_err(|cause| EngineError::NoFolder { path, cause })?;
        if path.starts_with(workspace.root()) {
            Ok(path)
        } else {
            Err(EngineError::OutsideWorkspace { path, workspace: workspace.root().to_owned() })
        }
    }

    pub(crate) fn distinct_workspaces(&self) -> Vec<Workspace> {
        self.workspaces.values().collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }
}

/// Before the run, only the inputs are known.
impl Values for Prepared {
    fn input(&self, name: &str) -> Option<&str> {
        self.inputs.get(name).map(String::as_str)
    }

    fn artifact_path(&self, _: NodeId) -> Option<String> {
        None
    }

    fn artifact(&self, _: NodeId) -> Option<String> {
        None
    }
}

pub(crate) fn find_workspace(machine: &Machine, directory: &Path) -> Result<Workspace, EngineError> {
    let workspace = Workspace::find(directory, &machine.places)?;
    let unnamable = [directory, workspace.root()].into_iter().find(|path| path.to_str().is_none());
    unnamable.map(|path| EngineError::NotUtf8(path.to_owned())).map_or(Ok(workspace), Err)
}

fn in_node(node: &Node, cause: impl Into<EngineError>) -> EngineError {
    EngineError::Node { node: node.id.clone(), cause: Box::new(cause.into()) }
}
